"""How a figure shows each factor.

A colour means one value of one factor everywhere. Models get panels, and other factors line styles.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib

from ..caption import Caption
from ..cells import Cell
from ..prompt_metrics import EVERY_MODEL
from ..study import Key, Study, key_of

Style = dict[str, Any]  # matplotlib's properties of a line

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9"]
_SHAPES = "os^Dv<>Ph*X"  # Each colour has its own, for print in greyscale.
_DASHES = ["-", (0, (4, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 2)), (0, (8, 2))]
_FILLS = ["full", "none", "left", "top", "right", "bottom"]  # for a line style with no line drawn
_SMALL_GROUP = 30  # questions


class Panel(NamedTuple):
    """One pair of axes."""

    title: str
    cells: list[Cell]
    styled: list[str]  # the factors that its line styles tell apart
    marks: list[str]  # the letters that stand in its title, and so at none of its points


class Plan:
    """Decides which cells a figure shows, and how."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.caption = Caption(study, is_of_figure=True)
        cells = _without_reference_rows(study.cells)
        self.cells = [cell for cell in cells if cell.score is not None] or cells

        factors = [*study.row_factors, *study.column_factors]
        self.settings = [name for name in factors if name not in ("task", "metric", "model")]
        self.settings.sort(key=lambda name: name != "context")
        models = study.varying(["model"], _without_reference_rows(study.all_cells))

        self.coloured: list[str] = []  # the factor that has the colours, if one does
        self._styled: list[str] = []
        self._panelled: list[str] = []
        if study.by and self.settings:
            self.coloured = self.settings[:1]
            self._styled = self.settings[1:]
            self._panelled = models
        elif study.by or self.settings:  # Without `by`, the settings are rows of dots.
            self.coloured = models

        self.fewest_questions = self._fewest_questions() if study.is_by_group else 0

    def _fewest_questions(self) -> int:
        """The fewest questions that a group needs in order not to be drawn faint.

        That is 30, or a tenth of the largest group if that is more. But where all groups are small,
        a quarter of the largest is enough.
        """
        largest = max(cell.n for cell in self.cells)
        return min(max(_SMALL_GROUP, largest // 10), largest // 4)

    def is_faint(self, cell: Cell) -> bool:
        return cell.n < self.fewest_questions

    def is_control(self, cell: Cell) -> bool:
        """Whether it lacks the swept setting, and so is drawn as a horizontal line."""
        return self.study.is_sweep and self.study.is_control(cell)

    @cached_property
    def panels(self) -> list[Panel]:
        """A panel for each task and metric. If a setting has the colours, one for each model."""
        study = self.study
        panels = []
        for cells in study.grouped(self.cells, ["task", "metric"]).values():
            # Where the models share curves, the few that differ stay in the panel of those.
            has_shared_curves = any(cell.levels["model"] == EVERY_MODEL for cell in cells)
            panelled = [] if has_shared_curves else self._panelled
            also_styled = self._panelled if has_shared_curves else []
            for in_panel in study.grouped(cells, panelled).values():
                title = study.title(in_panel[0], [*study.varying(["task"]), *panelled])
                if also_styled and not title:
                    title = EVERY_MODEL
                marks = self.caption.marks(in_panel) if title else []
                panels.append(Panel(title, in_panel, [*self._styled, *also_styled], marks))
        return panels

    # Colours and line styles

    @cached_property
    def colour_keys(self) -> list[Key]:
        """The values that get a colour, in their order."""
        keys = self.study.grouped(self.cells, self.coloured)
        return [key for key in keys if EVERY_MODEL not in key]

    def colour_number(self, cell: Cell) -> int:
        return self.colour_keys.index(key_of(cell, self.coloured))

    def colour(self, cell: Cell) -> Style:
        if EVERY_MODEL in key_of(cell, self.coloured):
            return {"color": "0.4", "marker": "o"}
        number = self.colour_number(cell)
        return {
            "color": _colours(len(self.colour_keys))[number],
            "marker": _SHAPES[number % len(_SHAPES)],
        }

    def line(self, cell: Cell, panel: Panel) -> Style:
        return self._line_styles[self._line_name(cell, panel)]

    def _line_name(self, cell: Cell, panel: Panel) -> str:
        factors = [name for name in panel.styled if cell.levels.get(name) != EVERY_MODEL]
        return self.study.title(cell, factors)

    @cached_property
    def _line_styles(self) -> dict[str, Style]:
        """The dash and the fill for each label of the legend. They are the same in all panels."""
        of_curves: list[str] = []
        of_controls: list[str] = []
        for panel in self.panels:
            for cells in self.study.grouped(panel.cells, panel.styled).values():
                for cell in cells:
                    names = of_controls if self.is_control(cell) else of_curves
                    names.append(self._line_name(cell, panel))
        # The first styles are the plainest. They go to the series with no label, and then to
        # curves.
        labels = dict.fromkeys(of_curves + of_controls)
        ordered = sorted(labels, key=lambda label: label != "")
        return {
            name: {"linestyle": line, "fillstyle": fill}
            for name, line, fill in zip(ordered, cycle(_DASHES), cycle(_FILLS))
        }

    def legend(self) -> dict[str, Style]:
        """The style of each label: the curves' colours, the controls', and then the dashes."""
        of_curves = {}
        of_controls = {}
        by_colour = self.study.grouped(self.cells, self.coloured) if self.coloured else {}
        for cells in by_colour.values():
            label = self.study.title(cells[0], self.coloured) or "default"
            if all(map(self.is_control, cells)):
                of_controls[label] = self.colour(cells[0]) | {"linestyle": ":"}
            else:
                of_curves[label] = self.colour(cells[0]) | {"linestyle": "-"}
        grey = {"color": "0.3", "marker": "o"}
        of_lines = {name: grey | style for name, style in self._line_styles.items() if name}
        return of_curves | of_controls | of_lines

    # Numbers, on the figure's scale. NaN stands for one that is missing.

    def score(self, cell: Cell) -> float:
        return self._scaled(cell.score, cell)

    def errors(self, cells: Sequence[Cell]) -> list[list[float]]:
        """The lengths of the bars below the scores, and of those above."""
        below = [self.score(cell) - self._scaled(cell.low, cell) for cell in cells]
        above = [self._scaled(cell.high, cell) - self.score(cell) for cell in cells]
        return [below, above]

    def limits(self, metric: str) -> tuple[float, float]:
        """One scale for all panels of a metric, which no faint point stretches."""
        cells = [cell for cell in self.cells if cell.metric == metric]
        solid = [cell for cell in cells if not self.is_faint(cell)] or cells
        scale = self.study.scale(metric)
        ends = [
            end * scale
            for cell in solid
            for end in (cell.score, cell.low, cell.high)
            if end is not None
        ]
        low = min(ends, default=0.0)
        high = max(ends, default=1.0)
        margin = 0.05 * (high - low or scale)
        return low - margin, high + margin

    def _scaled(self, value: float | None, cell: Cell) -> float:
        return math.nan if value is None else value * self.study.scale(cell.metric)


def _without_reference_rows(cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if not cell.run.is_baseline]


def _colours(count: int) -> list[Any]:
    """At least this many colours, of which no two are the same."""
    if count <= len(_COLOURS):
        return _COLOURS
    return [matplotlib.colormaps["turbo"](number / (count - 1)) for number in range(count)]
