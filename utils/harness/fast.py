"""Importing this module registers `hf-fast` with lm-eval."""

from ..fast.model import FastHFLM

__all__ = ["FastHFLM"]
