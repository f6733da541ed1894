"""`seekqa table`."""

import argparse
from collections.abc import Iterator

from .arguments import A_RUN, add_where
from .table_output import add_output_flags, table_output

SUMMARY = "Put any number of runs into one table or figure, with intervals and paired tests."
EXAMPLE = "seekqa table runs/ --tasks qasper_full --baselines --percent --latex"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help=f"{A_RUN}, or a folder of them")
    parser.add_argument("--tasks", metavar="X,Y", help="only these tasks, in this order")
    parser.add_argument("--metric", metavar="M,N", help="in place of each task's main metric")
    add_where(parser)
    parser.add_argument(
        "--by",
        metavar="NAME",
        help="split by a setting such as budget, or by answer_type, turn, length, "
        "evidence_position or answer_visible",
    )
    parser.add_argument(
        "--rows",
        choices=["model", "setup"],
        default="model",
        help="a row for each model (the default), or for each setup of a model",
    )
    parser.add_argument("--shared", action="store_true", help="only questions that all runs have")
    parser.add_argument(
        "--baselines", action="store_true", help="add rows for trivial answers and for humans"
    )
    parser.add_argument("--against", metavar="NAME=A", help="test each score against this control")
    add_output_flags(parser)


def output(arguments: argparse.Namespace) -> Iterator[str]:
    from ..analysis.table.compute import TableChoices, read_table

    choices = TableChoices(
        tasks=arguments.tasks,
        metric=arguments.metric,
        by=arguments.by,
        rows=arguments.rows,
        shared=arguments.shared,
        baselines=arguments.baselines,
        against=arguments.against,
    )
    return table_output(read_table(arguments.runs, arguments.where, choices), arguments)
