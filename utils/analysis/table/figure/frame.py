"""A figure's style, its grid of panels and its legend, and how it is saved."""

import io
import math
import re
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D

from ....data.output import write_output
from ....messages import LeftOut, SeekqaError
from ..latex import latex_caption
from ..study import Study
from .curves import Curves
from .dots import draw_dots
from .lettering import CHARACTER_WIDTH, LINE_HEIGHT, MANY_TICKS, folded, height_of, width_of
from .plan import Panel, Plan

# Sizes in inches. The two widths are those of the ACL style.
_COLUMN_WIDTH = 3.0
_PAGE_WIDTH = 6.25
_CURVES_HEIGHT = 2.1
_DOTS_MARGIN = 0.6  # what a panel of dots needs beside its rows
_HANDLE_WIDTH = 0.5  # of an entry in the legend, beside its label

# matplotlib takes each character from the first of the fonts that has it.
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
    "text.parse_math": False,  # A name may hold a dollar sign.
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "seekqa",
}
# By format, the metadata to leave out, since it would make two files of one figure differ.
_UNSTABLE_METADATA = {
    "pdf": ["CreationDate"],
    "svg": ["Creator", "Date", "Format", "Type"],
    "png": [],
}


def write_figure(study: Study, path: Path) -> str:
    """Save the figure, and return its caption as LaTeX."""
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in _UNSTABLE_METADATA:
        suffixes = ", ".join(f".{known}" for known in _UNSTABLE_METADATA)
        raise SeekqaError(f"--plot {path}: the name must end in one of {suffixes}.")
    plan = Plan(study)
    output = io.BytesIO()
    metadata = dict.fromkeys(_UNSTABLE_METADATA[file_format])
    with matplotlib.rc_context(_STYLE):
        _figure(plan).savefig(output, format=file_format, dpi=300, metadata=metadata)
    write_output(path, [output.getvalue()])
    return _caption(plan)


def _caption(plan: Plan) -> str:
    sentences = [plan.caption.intervals("Bands and bars are" if plan.study.by else "Bars are")]
    if any(map(plan.is_control, plan.cells)):
        sentences.append("Dotted lines are the controls, with their intervals at the right.")
    if any(map(plan.is_faint, plan.cells)):
        sentences.append(
            f"Groups of under {plan.fewest_questions} questions are faint, and may lie off the "
            "scale."
        )
    return latex_caption(plan.study, plan.caption, sentences, label_prefix="fig")


def _figure(plan: Plan) -> Figure:
    study = plan.study
    across = _panels_across(plan)
    down = math.ceil(len(plan.panels) / across)
    width = _PAGE_WIDTH if across > 1 or study.is_by_group else _COLUMN_WIDTH
    figure = Figure(figsize=(width, 1), layout="constrained")  # Its height is known only later.
    all_axes = figure.subplots(down, across, squeeze=False, sharey=not study.by).ravel()
    heights = [
        _draw_panel(axes, plan, panel, width / across)
        for axes, panel in zip(all_axes, plan.panels, strict=False)
    ]
    for unused in all_axes[len(plan.panels) :]:
        unused.remove()
    legend_height = _add_legend(figure, plan)
    notice_height = _add_notice(figure, study)
    figure.set_figheight(down * max(heights) + legend_height + notice_height)
    return figure


def _panels_across(plan: Plan) -> int:
    study = plan.study
    has_many_ticks = study.by and len(study.grouped(plan.cells, [study.by])) > MANY_TICKS
    most = 2 if has_many_ticks or len(plan.panels) == 4 else 3
    return min(len(plan.panels), most)


def _draw_panel(axes: Any, plan: Plan, panel: Panel, width: float) -> float:
    """Draw it, and return the height that it needs."""
    study = plan.study
    title = folded(panel.title, int(width / CHARACTER_WIDTH))
    if panel.marks:
        title += f" ({','.join(panel.marks)})"
    axes.set_title(title)

    metric = panel.cells[0].metric
    unit = " (%)" if study.is_in_percent(metric) else ""
    metric_label = folded(study.label("metric", metric) + unit, 30)
    if study.by:
        Curves(axes, plan, panel, width).draw()
        axes.set(ylabel=metric_label, ylim=plan.limits(metric))
        return _CURVES_HEIGHT
    rows_height = draw_dots(axes, plan, panel)
    axes.set(xlabel=metric_label, xlim=plan.limits(metric))
    return _DOTS_MARGIN + rows_height


def _add_legend(figure: Figure, plan: Plan) -> float:
    """Add it in as few lines as the figure's width allows, and return its height."""
    entries = plan.legend()
    if not entries:
        return 0
    labels = [folded(label, 40) for label in entries]
    most_in_a_line = max(1, figure.get_figwidth() // (width_of(labels) + _HANDLE_WIDTH))
    lines = math.ceil(len(labels) / most_in_a_line)
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=math.ceil(len(labels) / lines))
    return lines * height_of(labels) + LINE_HEIGHT


def _add_notice(figure: Figure, study: Study) -> float:
    """Add what a figure must say even without its caption, and return the height of that."""
    limits = [f"{cell.origin} data" for cell in study.cells if cell.origin != "official"]
    if any(cell.partial for cell in study.cells):
        limits.append("partial runs")
    notices = []
    if limits:
        notices.append(f"{', '.join(dict.fromkeys(limits))}: not benchmark scores")
    if any(isinstance(note, LeftOut) for note in study.notes):
        notices.append("some runs are left out")
    if notices:
        figure.supxlabel("\n".join(notices), fontsize=6, color="0.35", x=0.99, ha="right")
    return len(notices) * LINE_HEIGHT
