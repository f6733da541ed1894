"""The style that all figures share, made for print."""

import io
import textwrap
from typing import Any

from matplotlib.figure import Figure

from .text import one_line

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,  # a name may hold a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "seekqa",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def folded(text: str, width: int) -> str:
    return textwrap.fill(one_line(text), width)


def as_bytes(figure: Figure, kind: str) -> bytes:
    undated = {"svg": ["Creator", "Date", "Format", "Type"], "pdf": ["CreationDate"], "png": []}
    output = io.BytesIO()
    figure.savefig(output, format=kind, dpi=300, metadata=dict.fromkeys(undated[kind]))
    return output.getvalue()
