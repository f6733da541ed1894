"""A study as a figure for print: its style, frame and legend, and how it is saved."""

import io
import math
import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D

from ...data.output import write_output
from ...messages import LeftOut, SeekqaError
from .latex import latex_caption
from .panels import CHARACTER_WIDTH, LINE_HEIGHT, Plan, draw_curves, draw_dots, folded, size_of
from .study import Study

# In inches: a panel of curves, what a panel of dots needs beside its rows, and a legend's handle.
_CURVES_HEIGHT, _DOTS_MARGIN, _HANDLE_WIDTH = 2.1, 0.6, 0.5
_COLUMN_WIDTH, _PAGE_WIDTH = 3.0, 6.25  # of the ACL style
_MANY_TICKS = 7
# matplotlib takes each character from the first of these that has it.
_OTHER_SCRIPTS = re.compile("CJK|Arial Unicode|PingFang|YaHei|Malgun")
_FONTS = ["DejaVu Sans", *sorted(filter(_OTHER_SCRIPTS.search, get_font_names()))]
_STYLE: dict[Any, Any] = {
    "font.family": _FONTS,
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
# By format, the metadata that would make two files of one figure differ.
_UNDATED = {"pdf": ["CreationDate"], "svg": ["Creator", "Date", "Format", "Type"], "png": []}


def write_study_figure(study: Study, path: Path) -> str:
    """Returns its caption, as LaTeX."""
    plan, kind, output = Plan(study), path.suffix.lower().removeprefix("."), io.BytesIO()
    if kind not in _UNDATED:
        raise SeekqaError(f"--plot {path}: the name must end in one of .{', .'.join(_UNDATED)}.")
    with matplotlib.rc_context(_STYLE):
        _figure(plan).savefig(output, format=kind, dpi=300, metadata=dict.fromkeys(_UNDATED[kind]))
    write_output(path, [output.getvalue()])
    sentences = [plan.caption.intervals("Bands and bars are" if study.by else "Bars are")]
    if any(map(plan.is_reference, plan.cells)):
        sentences.append("Dotted lines are the controls, with their intervals at the right.")
    if any(map(plan.is_faint, plan.cells)):
        sentences.append(
            f"Groups of under {plan.least_n} questions are faint, and may lie off the scale."
        )
    return latex_caption(study, plan.caption, sentences, "fig")


def _figure(plan: Plan) -> Figure:
    study, panels = plan.study, plan.panels()
    has_many_ticks = study.by and len(study.grouped(plan.cells, [study.by])) > _MANY_TICKS
    across = min(len(panels), 2 if has_many_ticks or len(panels) == 4 else 3)
    down = math.ceil(len(panels) / across)
    width = _PAGE_WIDTH if across > 1 or study.is_by_group else _COLUMN_WIDTH
    figure, height = Figure(figsize=(width, 1), layout="constrained"), _CURVES_HEIGHT
    grid = figure.subplots(down, across, squeeze=False, sharey=not study.by).ravel()
    for axes, panel in zip(grid, panels, strict=False):
        marks, metric = f" ({','.join(panel.marks)})" if panel.marks else "", panel.cells[0].metric
        axes.set_title(folded(panel.title, int(width / across / CHARACTER_WIDTH)) + marks)
        unit = " (%)" if study.scale(metric) == 100 else ""
        name = folded(study.label("metric", metric) + unit, 30)
        if study.by:
            draw_curves(axes, plan, panel, study.by, width / across)
            axes.set(ylabel=name, ylim=plan.limits(metric))
        else:
            height = _DOTS_MARGIN + draw_dots(axes, plan, panel)
            axes.set(xlabel=name, xlim=plan.limits(metric))
    for unused in grid[len(panels) :]:
        unused.remove()
    figure.set_figheight(down * height + _add_legend(figure, plan) + _add_notice(figure, study))
    return figure


def _add_legend(figure: Figure, plan: Plan) -> float:
    """Returns its height."""
    if not (entries := plan.legend()):
        return 0
    labels = [folded(label, 40) for label in entries]
    width, height = size_of(labels)
    down = math.ceil(len(labels) / max(1, figure.get_figwidth() // (width + _HANDLE_WIDTH)))
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=math.ceil(len(labels) / down))
    return down * height + LINE_HEIGHT


def _add_notice(figure: Figure, study: Study) -> float:
    """A figure travels without its caption, so it says this much itself. Returns its height."""
    limits = [f"{cell.origin} data" for cell in study.cells if cell.origin != "official"]
    limits += ["partial runs" for cell in study.cells if cell.partial]
    notices = [f"{', '.join(dict.fromkeys(limits))}: not benchmark scores"] if limits else []
    if any(isinstance(note, LeftOut) for note in study.notes):
        notices.append("some runs are left out")
    if notices:
        figure.supxlabel("\n".join(notices), fontsize=6, color="0.35", x=0.99, ha="right")
    return len(notices) * LINE_HEIGHT
