"""A table's scores with their intervals, drawn for print."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from ...data.output import write_output
from ...messages import SeekqaError
from ...records.setting import UNKNOWN
from ..drawing import COLOURS, STYLE, as_bytes, folded
from ..names import natural_order, phrases
from ..text import one_line
from .cells import Cell, Table
from .legend import Legend

_FORMATS = ("pdf", "svg", "png")
# Each series has its own shape, and each reference line its own dashes, for print in greyscale.
_SHAPES = "os^Dv<>Ph*X"
_DASHES = [(5, 2), (1, 1.5), (6, 2, 1, 2), (2.5, 2.5), (9, 2), (6, 1.5, 1, 1.5, 1, 1.5)]
_UNORDERED = ("answer_type", "context", "chat", "trim", "split")  # their points are not joined
_PAGE_WIDTH, _LINE_HEIGHT = 6.5, 0.135  # inches
_PANELS_ACROSS = 3


class _Series(NamedTuple):
    name: str
    is_reference: bool  # it lacks the swept setting, and is drawn as a horizontal line


Panel = dict[_Series, list[Cell]]
Styles = dict[_Series, dict[str, Any]]


def write_table_figure(table: Table, path: Path) -> None:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise SeekqaError(f"--plot {path}: the name must end in one of .{', .'.join(_FORMATS)}.")
    with matplotlib.rc_context(STYLE):
        write_output(path, [as_bytes(_figure(table), kind)])


def _figure(table: Table) -> Figure:
    legend, (panels, model) = Legend(table), _panels(table)
    styles = _styles({series for panel in panels.values() for series in panel})
    labels = [folded(series.name, 38) for series in styles]
    notes = [
        " ".join(["Bars are 95% intervals, clustered by paper or dialogue.", *legend.caveats()]),
        " ".join(f"({mark}) {text}" for mark, text in legend.footnotes()),
    ]
    if any(column.setting.keys() - {table.by} for column in table.columns):
        notes[0] += " A panel mixes settings, as its names say. Those are not comparable."
    footnote = "\n".join(folded(note, 135) for note in notes if note)

    across = min(len(panels), _PANELS_ACROSS)
    down, tallest = math.ceil(len(panels) / across), max(each.count("\n") + 1 for each in labels)
    if table.by:
        height = down * 2.5 + (math.ceil(len(labels) / 2) * (tallest + 0.3) + 1) * _LINE_HEIGHT
    else:
        height = down * (0.8 + len(labels) * (tallest + 0.8) * _LINE_HEIGHT)
    height += (footnote.count("\n") + 2 + 1.5 * bool(model)) * _LINE_HEIGHT
    figure = Figure(figsize=(_PAGE_WIDTH, height), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, sharey=not table.by).ravel()
    for axes, ((task, metric), panel) in zip(grid, panels.items(), strict=False):
        same_metric = [
            each
            for key, own in panels.items()
            if key[1] == metric
            for cells in own.values()
            for each in cells
        ]
        axes.set_title(folded(task, 75 // across))
        if table.by:
            _draw_sweep(axes, panel, table.by, styles, legend)
            axes.set(ylabel=one_line(metric), ylim=_limits(same_metric))
        else:
            _draw_points(axes, panel, styles, legend)
            axes.set(xlabel=one_line(metric), xlim=_limits(same_metric))
            axes.set_yticks(range(len(labels)), labels)
    for unused in grid[len(panels) :]:
        unused.remove()
    if table.by:
        handles = [Line2D([], [], **style) for style in styles.values()]
        options = {"ncols": 2, "frameon": False, "handlelength": 4}
        figure.legend(
            handles,
            labels,
            loc="outside upper center",
            title=model and folded(f"Set-ups of {model}", 100),
            **options,
        )
    elif model:
        figure.suptitle(folded(f"Set-ups of {model}", 100), fontsize=8)
    figure.supxlabel(footnote, fontsize=6.5, x=0.01, ha="left")
    return figure


def _panels(table: Table) -> tuple[dict[tuple[str, str], Panel], str | None]:
    """By task and metric; and the model whose set-ups the rows are, if there is only one."""
    models = {row.model for row in table.rows if row.setup}
    model = models.pop() if len(models) == 1 else None
    swept = {cell.model for cell in table.cells if not _lacks(cell, table.by)}
    panels: dict[tuple[str, str], Panel] = defaultdict(lambda: defaultdict(list))
    for column in table.columns:
        fixed = phrases({key: value for key, value in column.setting.items() if key != table.by})
        for row, cell in column.cells.items():
            is_reference = _lacks(cell, table.by)
            lacks = [f"no {table.by}"] if is_reference and cell.model in swept else []
            other = f"{row} (another model)" if model and row.model != model else str(row)
            name = ", ".join([(model and row.setup_text) or other, *fixed, *lacks])
            panels[column.task, column.metric][_Series(name, is_reference)].append(cell)
    return panels, model


def _lacks(cell: Cell, by: str | None) -> bool:
    return bool(by) and cell.levels[by or ""] in (None, UNKNOWN)


def _styles(series: set[_Series]) -> Styles:
    ordered = sorted(series, key=lambda each: (each.is_reference, natural_order(each.name)))
    first_reference = sum(not each.is_reference for each in ordered)
    return {
        each: {
            "color": COLOURS[place % len(COLOURS)],
            "marker": _SHAPES[place % len(_SHAPES)],
            "markerfacecolor": "white" if place // len(_SHAPES) % 2 else None,
            "markersize": 4,
            "linewidth": 1,
            "linestyle": (0, _DASHES[(place - first_reference) % len(_DASHES)])
            if each.is_reference
            else "-",
        }
        for place, each in enumerate(ordered)
    }


def _draw_points(axes: Any, panel: Panel, styles: Styles, legend: Legend) -> None:
    for row, (series, style) in enumerate(styles.items()):
        for cell in _scored(panel.get(series, [])):
            axes.errorbar(cell.score, row, xerr=_errors([cell]), capsize=2, **style)
            _annotate(axes, cell, (cell.score, row), axes.transData, legend)
    axes.set_ylim(len(styles) - 0.5, -0.6)
    axes.grid(axis="x", linewidth=0.3)


def _draw_sweep(axes: Any, panel: Panel, by: str, styles: Styles, legend: Legend) -> None:
    curves = [each for each in styles if each in panel and not each.is_reference]
    references = [each for each in styles if each in panel and each.is_reference]
    values = sorted({cell.by for series in curves for cell in panel[series]}, key=natural_order)
    places = _set_sweep_axis(axes, values, by, margin=0.06 * len(references))
    spread = 2.4 / (axes.get_gridspec().ncols * max(len(values), 4))  # inches around a value
    for number, series in enumerate(curves):
        cells, style = _scored(panel[series]), styles[series]
        # Shifted by a few points, or the bars would hide each other.
        inches = (number - (len(curves) - 1) / 2) * min(0.07, spread / len(curves))
        shifted = axes.transData + ScaledTranslation(inches, 0, axes.figure.dpi_scale_trans)
        points = [(places[cell.by], cell.score) for cell in cells]
        options = style | ({"linestyle": "none"} if by in _UNORDERED else {})
        if points:
            axes.errorbar(
                *zip(*points, strict=True),
                yerr=_errors(cells),
                capsize=2,
                transform=shifted,
                **options,
            )
        for cell, point in zip(cells, points, strict=True):
            _annotate(axes, cell, point, shifted, legend)
    for number, series in enumerate(references):
        for cell in _scored(panel[series]):
            style, margin = styles[series], axes.get_yaxis_transform()
            axes.axhline(
                cell.score, color=style["color"], linestyle=style["linestyle"], linewidth=1
            )
            place = 1 - (len(references) - number) * 0.06 / (1.2 + 0.06 * len(references))
            axes.errorbar(
                place, cell.score, yerr=_errors([cell]), capsize=2, transform=margin, **style
            )
            _annotate(axes, cell, (place, cell.score), margin, legend)
    axes.set_xlabel(f"{by}, tokens" if by in ("window", "budget") else by)
    if not references:
        axes.grid(axis="y", linewidth=0.3)


def _set_sweep_axis(axes: Any, values: list[str], by: str, margin: float) -> dict[str, float]:
    """Each value's place. `margin` is the room at the right for the reference lines' bars."""
    is_numeric = all(value.isdecimal() for value in values)
    places = {value: float(value if is_numeric else place) for place, value in enumerate(values)}
    low, high = min(places.values(), default=0.0), max(places.values(), default=0.0)
    if is_numeric and low > 0 and high >= 4 * low and by != "turn":
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xlim(low / (high / low) ** 0.1, high * (high / low) ** (0.1 + margin))
    else:
        span = high - low or 1.0
        axes.set_xlim(
            low - 0.1 * span - 0.2 * (not is_numeric),
            high + (0.1 + margin) * span + 0.2 * (not is_numeric),
        )
    is_crowded = sum(map(len, values)) > 22 * _PANELS_ACROSS // axes.get_gridspec().ncols
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(list(places.values()), [folded(value, 20) for value in values], **slant)
    return places


def _annotate(axes: Any, cell: Cell, point: Any, transform: Any, legend: Legend) -> None:
    if marks := ", ".join(filter(None, [legend.marks(cell), *legend.own_remarks(cell)])):
        axes.annotate(
            marks, point, (2, 3), xycoords=transform, textcoords="offset points", fontsize=5.5
        )


def _scored(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.score is not None]


def _limits(cells: list[Cell]) -> tuple[float, float]:
    ends = [end for cell in cells for end in (cell.score, cell.low, cell.high) if end is not None]
    low, high = min(ends, default=0.0), max(ends, default=1.0)
    margin = 0.06 * (high - low) or 0.05
    return low - margin, high + margin


def _errors(cells: list[Cell]) -> list[list[float]]:
    def distance(end: float | None, cell: Cell) -> float:
        return math.nan if end is None or cell.score is None else abs(end - cell.score)

    return [
        [distance(cell.low, cell) for cell in cells],
        [distance(cell.high, cell) for cell in cells],
    ]
