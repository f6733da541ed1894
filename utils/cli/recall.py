"""`seekqa recall`."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from .arguments import SETTING_HELP, add_settings, settings_of
from .table_output import add_output_flags, table_output

SUMMARY = "Measure how much of QASPER's evidence each retriever finds. It needs no model."
EXAMPLE = "seekqa recall bm25 mine.trec --top_passages 1,3,5 --metric evidence_recall,evidence_f1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "contexts",
        metavar="CONTEXT",
        nargs="+",
        help="a file of rankings, or one of bm25, paper, abstract, title and evidence",
    )
    parser.add_argument(
        "--metric", metavar="M,N", help="evidence_recall (the default), evidence_f1 or both"
    )
    for name in ("budget", "top_passages"):
        parser.add_argument(f"--{name}", metavar="N,M", help=SETTING_HELP[name])
    add_settings(parser, ["data", "split", "clusters", "questions", "tokenizer"])
    add_output_flags(parser)


def output(arguments: argparse.Namespace) -> Iterator[str]:
    from ..outside.recall import recall_table

    table = recall_table(arguments.contexts, settings_of(arguments), arguments.metric)
    return table_output(table, arguments)


def tune_process() -> None:
    """Save seconds, in ways that are fit only for a process that runs nothing else."""
    # It counts one line at a time, so more threads would only spin.
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    # transformers would import any torch that is installed, which no tokenizer needs.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    sys.modules["torch"] = None  # type: ignore[assignment]
    with suppress(ImportError):
        import transformers  # noqa: F401
    del sys.modules["torch"]
