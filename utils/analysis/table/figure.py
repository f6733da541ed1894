"""A study as a figure for print: its style, frame and legend, and how it is saved."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...messages import LeftOut
from .latex import latex_caption
from .panels import (
    CHARACTER_WIDTH,
    COLUMN_WIDTH,
    LINE_HEIGHT,
    PAGE_WIDTH,
    Plan,
    draw_curves,
    draw_dots,
    folded,
    size_of,
    write_figure,
)
from .study import Study

# In inches: a panel of curves, what a panel of dots needs beside its rows, and a legend's handle.
_CURVES_HEIGHT, _DOTS_MARGIN, _HANDLE_WIDTH = 2.1, 0.6, 0.5
_MANY_TICKS = 7


def write_study_figure(study: Study, path: Path) -> str:
    """Returns its caption, as LaTeX."""
    plan = Plan(study)
    write_figure(lambda: _figure(plan), path)
    sentences = [plan.caption.intervals("Bars are")]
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
    width = PAGE_WIDTH if across > 1 or study.is_by_group else COLUMN_WIDTH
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
