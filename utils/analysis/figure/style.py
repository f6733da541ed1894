"""The style that figures share, made for print, and how one is saved."""

import io
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text

from ...data.output import write_output
from ...messages import SeekqaError, log
from ..text import one_line

# In inches: a column and a page of the ACL style, and a line and a character of the figure's text.
COLUMN_WIDTH, PAGE_WIDTH, LINE_HEIGHT, CHARACTER_WIDTH = 3.0, 6.25, 0.15, 0.062

_FONT = "DejaVu Sans"
_STYLE: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "text.parse_math": False,  # a name may hold a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "seekqa",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9"]
# By format, the metadata that would make two files of one figure differ.
_UNDATED = {"pdf": ["CreationDate"], "svg": ["Creator", "Date", "Format", "Type"], "png": []}


def colours(count: int) -> list[Any]:
    """No two are the same."""
    if count <= len(_COLOURS):
        return _COLOURS
    return [matplotlib.colormaps["turbo"](place / (count - 1)) for place in range(count)]


def folded(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width)


def size_of(labels: list[str]) -> tuple[float, float]:
    """The width and the height of the largest, in inches."""
    lines = [label.split("\n") for label in labels]
    longest = max(len(line) for own in lines for line in own)
    return longest * CHARACTER_WIDTH, max(map(len, lines)) * LINE_HEIGHT


def write_figure(draw: Callable[[], Figure], path: Path) -> None:
    kind, output = path.suffix.lower().removeprefix("."), io.BytesIO()
    if kind not in _UNDATED:
        raise SeekqaError(f"--plot {path}: the name must end in one of .{', .'.join(_UNDATED)}.")
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw()
        _find_fonts(figure)
        figure.savefig(output, format=kind, dpi=300, metadata=dict.fromkeys(_UNDATED[kind]))
    write_output(path, [output.getvalue()])


def _find_fonts(figure: Figure) -> None:
    """For names in a script that the usual font lacks."""
    texts = figure.findobj(Text)
    missing, families = {ord(char) for text in texts for char in text.get_text()} - {ord("\n")}, []
    for font in sorted(fontManager.ttflist, key=lambda font: (font.name != _FONT, font.name)):
        # The last-resort font has a placeholder for every character.
        if (
            missing
            and "Last Resort" not in font.name
            and (has := missing & get_font(font.fname).get_charmap().keys())
        ):
            missing -= has
            families.append(font.name)
    for text in texts:
        text.set_fontfamily(list(dict.fromkeys(families)))
    if missing:
        log.warning(
            f"No installed font has {''.join(map(chr, sorted(missing)))!r}, so the figure shows "
            "boxes. Install one that does, such as Noto Sans CJK, or rename with --names."
        )
