"""How a figure shows each factor.

A colour means one value of one factor everywhere. Models get panels, and other factors line styles.
"""

import math
import textwrap
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
import numpy
from matplotlib.transforms import ScaledTranslation

from ..wording import one_line
from .caption import Caption
from .cells import Cell
from .derived import BASELINE
from .study import EVERY_MODEL, Study

Style = dict[str, Any]  # matplotlib's properties of a line

_SHAPES = "os^Dv<>Ph*X"  # each colour has its own, for print in greyscale
_LINES = ["-", (0, (4, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 2)), (0, (8, 2))]
# They tell line styles apart where there is no line.
_FILLS = ["full", "none", "left", "top", "right", "bottom"]
_SMALL_GROUP = 30  # questions


class Panel(NamedTuple):
    title: str
    cells: list[Cell]
    styled: list[str]  # the factors that its line styles tell apart
    marks: list[str]  # those that stand in its title, and so at none of its points


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self.caption = study, Caption(study, is_of_figure=True)
        cells = [cell for cell in study.cells if cell.run.model.backend != BASELINE]
        self.cells = [cell for cell in cells if cell.score is not None] or cells
        factors = [*study.row_factors, *study.column_factors]
        self.settings = [name for name in factors if name not in ("task", "metric", "model")]
        self.settings.sort(key=lambda name: name != "context")
        models = study.varying(
            ["model"], [c for c in study.all_cells if c.run.model.backend != BASELINE]
        )
        if study.by:
            self.coloured, self._styled = (self.settings or models)[:1], self.settings[1:]
            self._panelled = models if self.settings else []
        else:  # the setups are rows of dots
            self.coloured, self._styled, self._panelled = models if self.settings else [], [], []
        # A group is too small with under a tenth of the largest's questions, or under 30. Where
        # all are small, those with a quarter of the largest's still count.
        largest = max(cell.n for cell in self.cells)
        least = min(max(_SMALL_GROUP, largest // 10), largest // 4)
        self.least_n = least if study.is_by_group else 0

    def is_faint(self, cell: Cell) -> bool:
        return cell.n < self.least_n

    def is_reference(self, cell: Cell) -> bool:
        """Whether it lacks the swept setting, and so is a horizontal line."""
        return bool(self.study.by) and not self.study.is_by_group and self.study.is_control(cell)

    def panels(self) -> list[Panel]:
        study, panels = self.study, []
        for cells in study.grouped(self.cells, ["task", "metric"]).values():
            # Where the models share curves, the few that differ stay beside those.
            is_shared = any(cell.levels["model"] == EVERY_MODEL for cell in cells)
            split, styled = ([], self._panelled) if is_shared else (self._panelled, [])
            for own in study.grouped(cells, split).values():
                title = study.title(own[0], [*study.varying(["task"]), *split])
                title = title or (EVERY_MODEL if styled else "")
                marks = self.caption.marks(own) if title else []
                panels.append(Panel(title, own, [*self._styled, *styled], marks))
        return panels

    def place(self, cell: Cell) -> tuple[int, int]:
        """The place of its colour among all, and how many there are."""
        factors = self.coloured
        named = (other for other in self.cells if EVERY_MODEL not in map(other.levels.get, factors))
        keys = list(self.study.grouped(named, factors))
        return keys.index(tuple(map(cell.levels.get, factors))), len(keys)

    def colour(self, cell: Cell) -> Style:
        if EVERY_MODEL in map(cell.levels.get, self.coloured):
            return {"color": "0.4", "marker": "o"}
        place, count = self.place(cell)
        return {"color": colours(count)[place], "marker": _SHAPES[place % len(_SHAPES)]}

    def line(self, cell: Cell, styled: list[str]) -> Style:
        return self._lines[self._line_name(cell, styled)]

    def _line_name(self, cell: Cell, styled: list[str]) -> str:
        return self.study.title(
            cell, [name for name in styled if cell.levels.get(name) != EVERY_MODEL]
        )

    @cached_property
    def _lines(self) -> dict[str, Style]:
        """A style means one thing in all panels. Curves get the plainest, and controls the rest."""
        names = dict.fromkeys(
            self._line_name(cell, panel.styled)
            for are_references in (False, True)
            for panel in self.panels()
            for own in self.study.grouped(panel.cells, panel.styled).values()
            for cell in own
            if self.is_reference(cell) == are_references
        )
        styles = (
            {"linestyle": line, "fillstyle": fill}
            for line, fill in zip(cycle(_LINES), cycle(_FILLS))
        )
        return dict(zip(sorted(names, key=bool), styles, strict=False))

    def legend(self) -> dict[str, Style]:
        study, entries = self.study, {}
        by_colour = study.grouped(self.cells, self.coloured).values() if self.coloured else []
        for own in sorted(by_colour, key=lambda own: all(map(self.is_reference, own))):
            line = {"linestyle": ":" if all(map(self.is_reference, own)) else "-"}
            entries[study.title(own[0], self.coloured) or "default"] = self.colour(own[0]) | line
        grey = {"color": "0.3", "marker": "o"}
        return entries | {name: grey | line for name, line in self._lines.items() if name}

    def score(self, cell: Cell) -> float:
        return self._scaled(cell.score, cell)

    def errors(self, cells: Sequence[Cell]) -> list[list[float]]:
        """The lengths of the bars below and above the scores."""
        return [
            [self.score(cell) - self._scaled(cell.low, cell) for cell in cells],
            [self._scaled(cell.high, cell) - self.score(cell) for cell in cells],
        ]

    def limits(self, metric: str) -> tuple[float, float]:
        """One scale for all panels of a metric, which no faint point stretches."""
        cells = [cell for cell in self.cells if cell.metric == metric]
        solid = [cell for cell in cells if not self.is_faint(cell)] or cells
        found = (end for cell in solid for end in (cell.score, cell.low, cell.high))
        ends = [end * self.study.scale(metric) for end in found if end is not None]
        low, high = min(ends, default=0.0), max(ends, default=1.0)
        margin = 0.05 * (high - low or self.study.scale(metric))
        return low - margin, high + margin

    def _scaled(self, value: float | None, cell: Cell) -> float:
        return math.nan if value is None else value * self.study.scale(cell.metric)


def write_marks(axes: Any, marks: list[str], point: tuple[float, float], transform: Any) -> None:
    if marks:
        options = {"textcoords": "offset points", "fontsize": 6, "annotation_clip": True}
        axes.annotate(",".join(marks), point, (2, 2), xycoords=transform, **options)


LINE_HEIGHT, CHARACTER_WIDTH = 0.15, 0.062  # of the figure's text, in inches

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9"]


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


_UNJOINED = ("answer_type", "context", "chat", "trim", "split")  # their values have no order
_LARGEST_SHIFT = 0.05  # inches between the bars of two series


def draw_curves(axes: Any, plan: Plan, panel: Panel, by: str, width: float) -> None:
    study, places = plan.study, _set_axis(axes, plan, panel, by, width)
    for are_references in (False, True):
        cells = [cell for cell in panel.cells if plan.is_reference(cell) == are_references]
        series = study.grouped(cells, [*plan.coloured, *panel.styled]).values()
        for number, unordered in enumerate(series):
            own = [cell for at in study.grouped(unordered, [by]).values() for cell in at]
            style = plan.colour(own[0]) | plan.line(own[0], panel.styled)
            if are_references:
                axes.axhline(plan.score(own[0]), color=style["color"], linestyle=":")
            shift = 0.0
            if are_references or by in _UNJOINED:  # whose places are no values
                step = min(_LARGEST_SHIFT, width / (len(places) + 1) / 2 / len(series))
                style["linestyle"], shift = "none", (number - (len(series) - 1) / 2) * step
            style["transform"] = axes.transData + ScaledTranslation(
                shift, 0, axes.figure.dpi_scale_trans
            )
            _draw_series(
                axes, plan, [(places[cell.levels[by]], cell) for cell in own], style, panel.marks
            )
    axes.grid(axis="y")


def _draw_series(
    axes: Any, plan: Plan, points: list[tuple[float, Cell]], style: Style, said: list[str]
) -> None:
    for is_faint, own_style in ((False, {}), (True, {"alpha": 0.3, "linestyle": "none"})):
        if chosen := [point for point in points if plan.is_faint(point[1]) == is_faint]:
            places, cells = zip(*chosen, strict=True)
            scores, errors = [*map(plan.score, cells)], plan.errors(cells)
            if is_curve := style["linestyle"] != "none" and len(places) > 1 and not is_faint:
                low, high = numpy.array(scores) + numpy.nan_to_num(errors) * [[-1], [1]]
                axes.fill_between(places, low, high, color=style["color"], alpha=0.1, linewidth=0)
            axes.errorbar(
                places, scores, None if is_curve else errors, elinewidth=0.6, **style | own_style
            )
    of_series = plan.caption.marks([cell for _, cell in points], said)
    for number, (place, cell) in enumerate(points):
        # What the whole series shares is written only at its first point.
        marks = plan.caption.marks([cell], [*said, *of_series] if number else said)
        write_marks(axes, marks, (place, plan.score(cell)), style["transform"])


def _set_axis(axes: Any, plan: Plan, panel: Panel, by: str, width: float) -> dict[Any, float]:
    """Each value's place. Controls stand at the right, apart from the swept values."""
    study, task = plan.study, panel.cells[0].levels["task"]
    of_task = [cell for cell in plan.cells if cell.levels["task"] == task]
    cells = panel.cells if study.is_by_group else of_task
    groups = {value: own for (value,), own in study.grouped(cells, [by]).items()}
    swept = [value for value in groups if not plan.is_reference(groups[value][0])]
    places, gaps = dict(zip(swept, _spaced(swept), strict=True)), max(1, len(swept) - 1)
    for value in groups:
        places.setdefault(value, max(places.values(), default=0) + 0.75 / min(gaps, 3))

    room = width / len(places)
    labels = [
        folded(study.label(by, value), max(8, int(room / CHARACTER_WIDTH))) for value in places
    ]
    name = study.name(by) + (" (tokens)" if by in ("window", "budget") else "")
    if study.is_by_group:
        sizes = (min(cell.n for cell in groups[value]) for value in places)
        labels = [f"{label}\n{size}" for label, size in zip(labels, sizes, strict=True)]
        name += ", with its number of questions"
    rotation, size = 90 if size_of(labels)[0] > 1.3 * room else 0, 6 if len(labels) > 7 else 7
    axes.set_xticks(list(places.values()), labels, rotation=rotation, fontsize=size)
    margin = 0.03 + 0.3 / max(2, gaps)
    axes.set(
        xlabel=folded(name, 50), xlim=(min(places.values()) - margin, max(places.values()) + margin)
    )
    return places


def _spaced(values: list[Any]) -> list[float]:
    """Places from 0 to 1: numbers to scale, on a logarithmic one if they span a wide range."""
    numbers = [float(value) for value in map(str, values) if value.isdecimal()]
    if len(numbers) < len(values) or numbers != sorted(numbers):
        numbers = [*map(float, range(len(values)))]
    elif numbers and 0 < 8 * numbers[0] <= numbers[-1] and len(numbers) < numbers[-1] - numbers[0]:
        numbers = [*map(math.log, numbers)]
    return [(number - numbers[0]) / (numbers[-1] - numbers[0] or 1) for number in numbers]


_SPREAD = 0.7  # the part of a row's height over which its dots are spread


def draw_dots(axes: Any, plan: Plan, panel: Panel) -> float:
    """Returns the height that its rows need, in inches."""
    study, factors = plan.study, plan.settings or ["model"]
    firsts = {key: own[0] for key, own in study.grouped(plan.cells, factors).items()}
    rows = sorted(firsts, key=lambda key: study.is_control(firsts[key]))
    for cell in panel.cells:
        number, count = plan.place(cell)
        place = rows.index(tuple(map(cell.levels.get, factors)))
        point = plan.score(cell), place + (number - (count - 1) / 2) * _SPREAD / count
        axes.errorbar(*point, xerr=plan.errors([cell]), **plan.colour(cell))
        write_marks(axes, plan.caption.marks([cell], panel.marks), point, axes.transData)
    labels = []
    for key in rows:
        named = [name for name, value in zip(factors, key, strict=True) if value is not None]
        labels.append(folded(study.title(firsts[key], named) or "default", 28))
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x")
    return len(rows) * max(size_of(labels)[1] + 0.4 * LINE_HEIGHT, _SPREAD * count * LINE_HEIGHT)
