"""Fit text into a figure."""

import textwrap
from collections.abc import Sequence
from typing import Any

from ...wording import one_line

# Of the figure's text, in inches.
LINE_HEIGHT = 0.15
CHARACTER_WIDTH = 0.062

MANY_TICKS = 7  # An axis with more needs smaller labels and a wider panel.


def folded(text: str, characters: int) -> str:
    """The text in lines of at most this many characters."""
    return textwrap.fill(one_line(text), characters)


def width_of(labels: Sequence[str]) -> float:
    """The width of the widest label, in inches."""
    return CHARACTER_WIDTH * max(len(line) for label in labels for line in label.split("\n"))


def height_of(labels: Sequence[str]) -> float:
    """The height of the tallest label, in inches."""
    return LINE_HEIGHT * max(len(label.split("\n")) for label in labels)


def write_marks(axes: Any, marks: list[str], point: tuple[float, float], transform: Any) -> None:
    """Write the letters of footnotes beside a point."""
    if marks:
        axes.annotate(
            ",".join(marks),
            point,
            xytext=(2, 2),
            xycoords=transform,
            textcoords="offset points",
            fontsize=6,
            annotation_clip=True,
        )
