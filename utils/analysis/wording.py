"""Names, numbers and grids as text, which every command's output shares."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import PurePath
from typing import Any

from tabulate import tabulate

from ..messages import printable
from ..records.setting import Content, as_word
from ..records.setup import SETTINGS

Names = str | Sequence[str] | None  # one name or several, as a user may give them

TERMINAL_WIDTH = 100
# An underscore is syntax only at the edge of a word.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_SHORT_HASH = 4  # digits


def listed(given: str | Sequence[str]) -> list[str]:
    """The names in an option such as `--tasks X,Y`."""
    names = given.split(",") if isinstance(given, str) else given
    return [name.strip() for name in names]


def public_fields(result: Any) -> dict[str, Any]:
    """A dataclass's fields as JSON and CSV have them: all but those with `repr=False`."""
    names = [declared.name for declared in fields(result) if declared.repr]
    return {name: getattr(result, name) for name in names}


def phrases(values: Mapping[str, object]) -> list[str]:
    """Each setting with its value, as in "budget 256"."""
    return [f"{name} {as_word(value)}" for name, value in values.items()]


def spellings(factor: str, value: object) -> list[str]:
    """The ways to write a factor's value, from the shortest to the fullest."""
    if value is None and factor in SETTINGS:
        return [SETTINGS[factor].unset, "none"]
    if isinstance(value, bool):
        return [as_word(value), str(value).lower(), str(value)]
    if isinstance(value, Content) and value.name.endswith(f"@{value.identity}"):
        file_name = value.name.rpartition("@")[0]
        with_short_hash = f"{file_name}@{value.identity[:_SHORT_HASH]}"
        return [PurePath(file_name).stem, file_name, with_short_hash, value.name]
    if factor == "model":
        return _spellings_of_model(str(value))
    return [as_word(value)]


def _spellings_of_model(full_name: str) -> list[str]:
    """The name with ever more of its path: for "a/b (step=3)", "b (step=3)" and then all of it."""
    name, bracket, traits = full_name.partition(" (")
    folders = name.rstrip("/").split("/")
    ends = ["/".join(folders[start:]) for start in reversed(range(len(folders)))]
    return [*(end + bracket + traits for end in ends), full_name]


def natural_order(value: object) -> tuple[bool, list[tuple[str, float]]]:
    """A sort key under which 50 precedes 200, also inside a name, and an unset value comes last."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", as_word(value))
    return value is None, [(words, float(number or -1)) for words, number in parts]


def figure(value: object, sign: str = "") -> str:
    """A score with four decimals. With the `sign` "+", a positive one has a sign too."""
    return f"{value:{sign}.4f}" if isinstance(value, int | float) else "N/A"


def grid(
    rows: list[list[str]],
    headers: Sequence[str],
    text_columns: int,
    markdown: bool = False,
    widths: list[int] | None = None,
) -> str:
    """A table whose first `text_columns` are aligned left, and the rest right.

    `widths` are those to which the first columns are wrapped.
    """
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    style = "pipe" if markdown else "simple"
    return tabulate(
        rows, headers, style, colalign=alignment, disable_numparse=True, maxcolwidths=widths
    )


def wrapped(text: str, indent: str = "") -> str:
    """A paragraph for the terminal. `indent` is for all its lines but the first."""
    return textwrap.fill(
        one_line(text), TERMINAL_WIDTH, subsequent_indent=indent, break_on_hyphens=False
    )


def bullets(lines: Sequence[str], markdown: bool) -> str:
    if markdown:
        return "\n".join(f"- {as_markdown(line)}" for line in lines)
    return "\n".join(wrapped(f"- {line}", indent="  ") for line in lines)


def one_line(text: str) -> str:
    """The text with its line feeds and control codes spelled out."""
    return printable(text).replace("\n", "\\n")


def as_markdown(text: str) -> str:
    """The text on one line, escaped so that Markdown shows it as it is."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))
