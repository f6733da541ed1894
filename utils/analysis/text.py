"""Numbers, grids and names as text, for a terminal or for Markdown."""

import re
import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from ..messages import visible

TERMINAL_WIDTH = 100
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def figure(value: object, sign: str = "") -> str:
    return f"{value:{sign}.4f}" if isinstance(value, int | float) else "N/A"


def grid(
    rows: list[list[str]], headers: Sequence[str], text_columns: int, markdown: bool = False
) -> str:
    """The first `text_columns` are aligned left, and the rest right."""
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    style = "pipe" if markdown else "simple"
    return tabulate(rows, headers, tablefmt=style, colalign=alignment, disable_numparse=True)


def wrapped(text: str, bullet: str = "") -> str:
    """A paragraph for the terminal."""
    return textwrap.fill(
        one_line(text),
        TERMINAL_WIDTH,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
    )


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def as_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))
