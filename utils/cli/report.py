"""`seekqa report`."""

import argparse
from collections.abc import Iterator

from ..data.files import full_path
from ..messages import printable
from .arguments import add_two_runs, refuse_third_run

SUMMARY = "Write a page on which to read one run's errors, or two runs' side by side."
EXAMPLE = "seekqa report runs/ --where model=small,large --html report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_two_runs(parser)
    parser.add_argument("--tasks", metavar="X[,Y]", help="only this task, or this pair")
    parser.add_argument("--html", metavar="FILE", required=True, help="the page to write")


def output(arguments: argparse.Namespace) -> Iterator[str]:
    from ..analysis.report.page import report_runs
    from ..analysis.sides import read_sides

    refuse_third_run(arguments)
    path = full_path(arguments.html)
    sides = read_sides(arguments.a, arguments.b, arguments.tasks, arguments.where, keeps_text=True)
    report_runs(sides, arguments.tasks, path)
    yield printable(str(path))
