"""The flags and the output that `seekqa table` and `seekqa recall` share."""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..data.files import full_path
from ..messages import note
from .arguments import add_formats, parsed_pairs

if TYPE_CHECKING:
    from ..analysis.table.cells import Table


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="also draw it, as .pdf, .svg or .png")
    parser.add_argument(
        "--names",
        metavar="OLD=NEW,...",
        action="append",
        help="rename models and other values, and list them in this order",
    )
    parser.add_argument("--percent", action="store_true", help="print scores times 100")
    add_formats(parser, "markdown", "latex", "csv", "json")


def table_output(table: "Table", arguments: argparse.Namespace) -> Iterator[str]:
    """Draw any figure, and yield the table in the format that the flags ask for."""
    from ..analysis.table.latex import latex_table
    from ..analysis.table.study import Study
    from ..analysis.table.text import csv_table, text_table

    study = Study(table, _names_of(arguments), arguments.percent)
    figure_caption = None
    if arguments.plot:
        from ..analysis.table.figure.frame import write_figure

        latex = write_figure(study, full_path(arguments.plot))
        figure_caption = f"% The caption of {arguments.plot!r}:\n{latex}"

    if arguments.json or arguments.csv:
        # Any other text would spoil these, so it goes to standard error.
        for text in table.notes if arguments.csv else []:
            note(text)
        if figure_caption:
            print(figure_caption, file=sys.stderr)
        yield json.dumps(table.to_dict(), indent=2) if arguments.json else csv_table(table)
    elif arguments.latex:
        yield latex_table(study)
        if figure_caption:
            yield figure_caption.replace("\n", "\n% ")  # as a comment
    else:
        yield text_table(study, arguments.markdown)
        if figure_caption:
            yield f"\n{figure_caption}"


def _names_of(arguments: argparse.Namespace) -> dict[str, str]:
    """The user's new name for each value, from `--names`.

    `OLD=NEW` renames a value, and `OLD` alone only places it. JSON allows commas in a name.
    """
    names: dict[str, str] = {}
    for text in arguments.names or []:
        if text.startswith("{"):
            names |= {old: str(new) for old, new in parsed_pairs("--names", text).items()}
            continue
        for pair in text.split(","):
            old, _, new = pair.partition("=")
            names[old.strip()] = new.strip()
    return names
