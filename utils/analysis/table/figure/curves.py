"""Draw a panel of scores against the values of `--by`."""

import math
from typing import Any

import numpy
from matplotlib.transforms import ScaledTranslation

from ....saved.groups import NO_EVIDENCE
from ..cells import Cell
from ..grid import range_of_sizes
from .lettering import CHARACTER_WIDTH, MANY_TICKS, folded, width_of, write_marks
from .plan import Panel, Plan, Style

# The values of these have no order, so no line joins them.
_UNORDERED = ("answer_type", "answer_visible", "context", "chat", "trim", "split")
_LARGEST_SHIFT = 0.05  # inches between the bars of two series
_FAINT: Style = {"alpha": 0.3, "linestyle": "none"}
_WIDE_RANGE = 8  # If the largest value is this many times the smallest, the scale is logarithmic.


class Curves:
    """Draws one panel, which is `width` inches wide."""

    def __init__(self, axes: Any, plan: Plan, panel: Panel, width: float) -> None:
        assert plan.study.by is not None
        self._axes = axes
        self._plan = plan
        self._study = plan.study
        self._panel = panel
        self._by = plan.study.by
        self._width = width

        # In a sweep, all panels of a task have the same ticks.
        task = panel.cells[0].levels["task"]
        of_task = [cell for cell in plan.cells if cell.levels["task"] == task]
        ticked = self._study.grouped(
            panel.cells if self._study.is_by_group else of_task, [self._by]
        )
        self._cells_by_tick = {value: cells for (value,), cells in ticked.items()}
        self._places = self._places_of_ticks()

    def draw(self) -> None:
        self._label_axis()
        is_control = self._plan.is_control
        self._draw_all_series([cell for cell in self._panel.cells if not is_control(cell)])
        self._draw_all_series([cell for cell in self._panel.cells if is_control(cell)])
        self._axes.grid(axis="y")

    # The horizontal axis

    def _places_of_ticks(self) -> dict[Any, float]:
        """The swept values lie from 0 to 1. The controls stand apart, to their right."""
        swept = self._swept_values()
        places = dict(zip(swept, _spaced(swept), strict=True))
        gap = 0.75 / min(max(1, len(swept) - 1), 3)
        for value in self._cells_by_tick:
            if value not in places:
                places[value] = max(places.values(), default=0) + gap
        return places

    def _swept_values(self) -> list[Any]:
        ticks = self._cells_by_tick.items()
        return [value for value, cells in ticks if not self._plan.is_control(cells[0])]

    def _label_axis(self) -> None:
        study = self._study
        room = self._width / len(self._places)  # inches for each tick's label
        characters = max(8, int(room / CHARACTER_WIDTH))
        labels = []
        for value in self._places:
            label = folded(study.label(self._by, value), characters)
            if study.is_by_group:
                label += f"\n{range_of_sizes(self._cells_by_tick[value])}"
            labels.append(label)
        places = list(self._places.values())
        self._axes.set_xticks(
            places,
            labels,
            rotation=90 if width_of(labels) > 1.3 * room else 0,
            fontsize=6 if len(labels) > MANY_TICKS else 7,
        )

        name = study.name(self._by)
        if self._by in ("window", "budget"):
            name += " (tokens)"
        if study.is_by_group:
            name += ", with its number of questions"
        margin = 0.03 + 0.3 / max(2, len(self._swept_values()) - 1)
        self._axes.set(xlabel=folded(name, 50), xlim=(min(places) - margin, max(places) + margin))

    # The series

    def _draw_all_series(self, cells: list[Cell]) -> None:
        """Draw one series for each colour and line style. `cells` are all controls, or none is."""
        plan = self._plan
        all_series = self._study.grouped(cells, [*plan.coloured, *self._panel.styled]).values()
        for number, unordered in enumerate(all_series):
            by_tick = self._study.grouped(unordered, [self._by])
            series = [cell for at_tick in by_tick.values() for cell in at_tick]
            first = series[0]
            style = plan.colour(first) | plan.line(first, self._panel)
            if plan.is_control(first):
                self._axes.axhline(plan.score(first), color=style["color"], linestyle=":")

            shift = 0.0
            if plan.is_control(first) or self._by in _UNORDERED:
                # These places are no values, so the points may stand side by side.
                style["linestyle"] = "none"
                shift = self._shift(number, len(all_series))
            in_inches = self._axes.figure.dpi_scale_trans
            style["transform"] = self._axes.transData + ScaledTranslation(shift, 0, in_inches)
            self._draw_series(series, style)

    def _shift(self, number: int, count: int) -> float:
        """How many inches to the right of its tick one of `count` series stands."""
        step = min(_LARGEST_SHIFT, self._width / (len(self._places) + 1) / 2 / count)
        return (number - (count - 1) / 2) * step

    def _draw_series(self, series: list[Cell], style: Style) -> None:
        """Join the points by a line, but for the faint ones and any that is off the scale."""
        solid = [cell for cell in series if not self._plan.is_faint(cell)]
        on_scale = [cell for cell in solid if cell.by != NO_EVIDENCE]
        if style["linestyle"] != "none" and len(on_scale) > 1:
            self._draw_curve(on_scale, style)
        else:
            self._draw_points(on_scale, style)
        off_scale = [cell for cell in solid if cell.by == NO_EVIDENCE]  # That is no position.
        self._draw_points(off_scale, style | {"linestyle": "none"})
        self._draw_points([cell for cell in series if self._plan.is_faint(cell)], style | _FAINT)
        self._write_marks(series, style)

    def _draw_curve(self, cells: list[Cell], style: Style) -> None:
        """A line, within a band for its intervals."""
        places = [self._place(cell) for cell in cells]
        scores = numpy.array([self._plan.score(cell) for cell in cells])
        below, above = numpy.nan_to_num(self._plan.errors(cells))
        self._axes.fill_between(
            places, scores - below, scores + above, color=style["color"], alpha=0.1, linewidth=0
        )
        self._axes.errorbar(places, scores, elinewidth=0.6, **style)

    def _draw_points(self, cells: list[Cell], style: Style) -> None:
        """Points, with bars for their intervals."""
        if cells:
            places = [self._place(cell) for cell in cells]
            scores = [self._plan.score(cell) for cell in cells]
            self._axes.errorbar(places, scores, self._plan.errors(cells), elinewidth=0.6, **style)

    def _write_marks(self, series: list[Cell], style: Style) -> None:
        """Write each point's footnote letters.

        One that all points have stands only at the first.
        """
        caption = self._plan.caption
        said = self._panel.marks
        of_series = caption.marks(series, said)
        for cell in series:
            marks = caption.marks([cell], said if cell is series[0] else [*said, *of_series])
            point = (self._place(cell), self._plan.score(cell))
            write_marks(self._axes, marks, point, style["transform"])

    def _place(self, cell: Cell) -> float:
        return self._places[cell.levels[self._by]]


def _spaced(values: list[Any]) -> list[float]:
    """Places from 0 to 1. Rising numbers are to scale, and any other values are evenly spaced."""
    if not values:
        return []
    numbers = _as_numbers(values)
    if numbers is None or numbers != sorted(numbers):
        numbers = [float(place) for place in range(len(values))]
    elif _is_wide_range(numbers):
        numbers = [math.log(number) for number in numbers]
    length = numbers[-1] - numbers[0] or 1
    return [(number - numbers[0]) / length for number in numbers]


def _as_numbers(values: list[Any]) -> list[float] | None:
    words = [str(value) for value in values]
    are_numbers = all(word.replace(".", "", 1).isdecimal() for word in words)
    return [float(word) for word in words] if are_numbers else None


def _is_wide_range(numbers: list[float]) -> bool:
    """Whether these rising numbers need a logarithmic scale.

    256, 1024 and 4096 do. Turns 1 to 12 do not, since they leave no whole number out.
    """
    smallest = numbers[0]
    largest = numbers[-1]
    are_consecutive = smallest >= 1 and len(numbers) >= largest - smallest
    return 0 < _WIDE_RANGE * smallest <= largest and not are_consecutive
