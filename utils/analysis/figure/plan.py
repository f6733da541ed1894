"""How a figure shows each factor.

A colour means one value of one factor everywhere. Models get panels, and other factors line styles.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

from ..table.caption import Caption
from ..table.cells import Cell
from ..table.study import EVERY_MODEL, Study
from .style import colours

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
        self.cells = [cell for cell in study.cells if cell.score is not None] or study.cells
        factors = [*study.row_factors, *study.column_factors]
        self.settings = [name for name in factors if name not in ("task", "metric", "model")]
        self.settings.sort(key=lambda name: name != "context")
        models = study.varying(["model"], study.all_cells)
        if study.by:
            self.coloured, self._styled = (self.settings or models)[:1], self.settings[1:]
            self._panelled = models if self.settings else []
        else:  # the set-ups are rows of dots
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
        ends = [
            self._scaled(end, cell)
            for cell in solid
            for end in (cell.score, cell.low, cell.high)
            if end is not None
        ]
        low, high = min(ends, default=0.0), max(ends, default=1.0)
        margin = 0.05 * (high - low or self.study.scale(metric))
        return low - margin, high + margin

    def _scaled(self, value: float | None, cell: Cell) -> float:
        return math.nan if value is None else value * self.study.scale(cell.metric)


def write_marks(axes: Any, marks: list[str], point: tuple[float, float], transform: Any) -> None:
    if marks:
        options = {"textcoords": "offset points", "fontsize": 6, "annotation_clip": True}
        axes.annotate(",".join(marks), point, (2, 2), xycoords=transform, **options)
