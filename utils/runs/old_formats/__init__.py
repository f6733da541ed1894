"""Readers of runs that earlier releases, or lm-eval without the pack, have saved."""
