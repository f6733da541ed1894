"""`seekqa path`."""

import argparse
from collections.abc import Iterator

from .. import tasks_path

SUMMARY = "Print the folder of the tasks, for lm-eval's own command."
EXAMPLE = 'lm_eval --model dummy --tasks qaspercut --include_path "$(seekqa path)"'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments."""


def output(arguments: argparse.Namespace) -> Iterator[str]:
    yield str(tasks_path())
