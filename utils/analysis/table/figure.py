"""A table's scores with their intervals, drawn for print."""

import math
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...messages import SeekqaError
from ...output import write_output
from ..drawing import COLOURS, STYLE, as_bytes, folded
from ..text import one_line
from .compute import Cell, Table
from .text import caveats, data_marks, shared_marks

_FORMATS = ("pdf", "svg", "png")
_SHAPES = "os^Dv<>P"
_PAGE_WIDTH = 6.5  # inches
_PANELS_ACROSS = 3


def write_table_figure(table: Table, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise SeekqaError(f"--plot {path}: the name must end in one of .{', .'.join(_FORMATS)}.")
    with matplotlib.rc_context(STYLE):
        write_output(path, [as_bytes(_table_figure(table), kind)])


def _table_figure(table: Table) -> Figure:
    panels: dict[tuple[str, ...], list[Cell]] = defaultdict(list)
    for column, cells in table.columns:
        fixed = [f"{key} {value}" for key, value in column.setting.items() if key != table.by]
        metric = next(iter(cells.values())).metric
        panels[(metric, column.task, *fixed)] += cells.values()
    across = min(len(panels), _PANELS_ACROSS)
    down = math.ceil(len(panels) / across)
    models = table.models
    notes = ["Bars are 95% intervals, clustered by paper or dialogue.", *caveats(table.cells)]
    footnote = folded(" ".join(notes), 125)
    panel_height = 2.4 if table.by else 1.0 + 0.25 * len(models)
    extra = 0.13 * footnote.count("\n") + 0.2 + (0.1 * len(models) + 0.2 if table.by else 0)
    figure = Figure(figsize=(_PAGE_WIDTH, down * panel_height + extra), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, sharey=not table.by).ravel()
    styles: dict[str, dict[str, Any]] = {
        model: {"color": colour, "marker": shape, "markersize": 4, "linewidth": 1}
        for model, colour, shape in zip(models, cycle(COLOURS), cycle(_SHAPES), strict=False)
    }
    for axes, ((metric, *title), members) in zip(grid, panels.items(), strict=False):
        marks = shared_marks(members)
        axes.set_title(folded(", ".join([*title, *marks]), 90 // across - 4))
        drawn = [cell for cell in members if cell.score is not None]
        if table.by:
            _draw_curves(axes, drawn, table.by, styles)
            axes.set_ylabel(one_line(metric))
        else:
            _draw_points(axes, drawn, styles)
            axes.set_xlabel(one_line(metric))
        for cell in drawn:
            if own := [mark for mark in data_marks(cell) if mark not in marks]:
                axes.set_title(f"{axes.get_title()}\n{folded(f'{cell.model}: {own[0]}', 30)}")
    for unused in grid[len(panels) :]:
        unused.remove()
    if table.by:
        handles = [Line2D([], [], **style) for style in styles.values()]
        labels = [folded(model, 50) for model in models]
        figure.legend(handles, labels, loc="outside upper center", ncols=2, frameon=False)
    figure.supxlabel(footnote, fontsize=6.5, x=0.01, ha="left")
    return figure


def _draw_points(axes: Any, cells: list[Cell], styles: dict[str, dict[str, Any]]) -> None:
    models = list(styles)
    for cell in cells:
        row = models.index(cell.model)
        axes.errorbar(cell.score, row, xerr=_errors([cell]), capsize=2, **styles[cell.model])
    axes.set_yticks(range(len(models)), [folded(model, 40) for model in models])
    axes.set_ylim(len(models) - 0.5, -0.5)
    axes.grid(axis="x", linewidth=0.3)


def _draw_curves(axes: Any, cells: list[Cell], by: str, styles: dict[str, dict[str, Any]]) -> None:
    values = list(dict.fromkeys(getattr(cell, by) for cell in cells))
    for place, (model, style) in enumerate(styles.items()):
        if own := [cell for cell in cells if cell.model == model]:
            shift = 0.2 * (place + 0.5) / len(styles) - 0.1  # or the bars would hide each other
            places = [values.index(getattr(cell, by)) + shift for cell in own]
            axes.errorbar(places, [c.score for c in own], yerr=_errors(own), capsize=2, **style)
    axes.set_xticks(range(len(values)), values)
    axes.set_xlabel({"window": "window, tokens"}.get(by, by))
    axes.grid(axis="y", linewidth=0.3)


def _errors(cells: list[Cell]) -> list[list[float]]:
    def distance(end: float | None, cell: Cell) -> float:
        return math.nan if end is None or cell.score is None else abs(end - cell.score)

    return [
        [distance(cell.low, cell) for cell in cells],
        [distance(cell.high, cell) for cell in cells],
    ]
