"""`seekqa run`. It has no `output`, since lm-eval reads its flags and prints its results."""

import argparse

from .arguments import help_text

SUMMARY = "Score a model, given by its name, its folder or its server's address, and save the run."
EXAMPLE = "seekqa run HuggingFaceTB/SmolLM2-135M-Instruct --tasks qasper_full,quac_instructed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command's arguments are lm-eval's, which has its own parser."""


def hand_over(words: list[str]) -> None:
    """Run lm-eval's command with these words."""
    if not words or {"-h", "--help"} & set(words):
        print(f"{help_text(SUMMARY, EXAMPLE)}\n\nAny of lm-eval's flags may follow:\n", flush=True)
    from ..harness.command import run

    run(words)
