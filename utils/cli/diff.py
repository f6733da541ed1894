"""`seekqa diff`."""

import argparse
import json
from collections.abc import Iterator

from ..data.files import full_path
from .arguments import add_formats, add_two_runs, refuse_third_run

SUMMARY = "Compare two runs, or the tasks of one run, on the questions that they share."
EXAMPLE = "seekqa diff runs/ --tasks qasper_full,qaspercut"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_two_runs(parser)
    parser.add_argument("--tasks", metavar="X,Y", help="compare only this pair")
    parser.add_argument("--metric", metavar="M", help="in place of the main metric")
    parser.add_argument("--baselines", action="store_true", help="add rows for trivial answers")
    parser.add_argument("--html", metavar="FILE", help="also write a page for error analysis")
    add_formats(parser, "markdown", "json")


def output(arguments: argparse.Namespace) -> Iterator[str]:
    from ..analysis.diff import diff_sides
    from ..analysis.diff_text import diff_text
    from ..analysis.sides import read_sides

    refuse_third_run(arguments)
    sides = read_sides(
        arguments.a, arguments.b, arguments.tasks, arguments.where, keeps_text=bool(arguments.html)
    )
    result = diff_sides(sides, arguments.tasks, arguments.metric)
    if arguments.html:
        from ..analysis.report.page import write_report

        write_report(result, full_path(arguments.html), alone=[])
    if arguments.json:
        yield json.dumps(result.to_dict(arguments.baselines), indent=2)
    else:
        yield diff_text(result, arguments.markdown, arguments.baselines)
