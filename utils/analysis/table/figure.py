"""A study's scores with their intervals, drawn for print.

A colour means one value of one factor everywhere. Models get panels, and other factors line styles.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from ...messages import LeftOut
from ..drawing import colours, folded, write_figure
from .caption import Caption
from .cells import Cell
from .latex import latex_caption
from .study import EVERY_MODEL, Study

_SHAPES = "os^Dv<>Ph*X"  # a colour has its own, for print in greyscale
_LINES = ["-", (0, (4, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 2)), (0, (8, 2))]
_COLUMN_WIDTH, _PAGE_WIDTH, _LINE_HEIGHT = 3.0, 6.25, 0.15  # inches
_PANELS_ACROSS = 3
_UNJOINED = ("answer_type", "context", "chat", "trim", "split")  # their values have no order
_SMALL_GROUP = 30  # questions, or a tenth of the largest group; but never a quarter of that


def write_study_figure(study: Study, path: Path) -> str:
    """Returns its caption, as LaTeX."""
    drawing = _Drawing(study)
    write_figure(drawing.figure, path)
    sentences = [drawing.caption.intervals("Bars are")]
    if study.by and not study.is_by_group and any(map(study.is_control, study.cells)):
        sentences.append("Dotted lines are the controls, with their intervals at the right.")
    if any(map(drawing.is_faint, study.cells)):
        sentences.append(
            f"Groups of under {drawing.least_n} questions are faint, and may lie off the scale."
        )
    return latex_caption(study, drawing.caption, sentences, "fig")


class _Drawing:
    def __init__(self, study: Study) -> None:
        self._study, self.caption = study, Caption(study, is_of_figure=True)
        self._cells = [cell for cell in study.cells if cell.score is not None] or study.cells
        settings = [
            name
            for name in (*study.row_factors, *study.column_factors)
            if name not in ("task", "metric", "model")
        ]
        settings.sort(key=lambda name: name != "context")
        models = study.varying(["model"], study.all_cells)
        if study.by:
            self._coloured, self._styled = (settings or models)[:1], settings[1:]
            self._panelled = models if settings else []
        else:  # the set-ups are rows of dots
            self._coloured, self._styled, self._panelled = models if settings else [], [], []
            self._rows = settings or ["model"]
        largest = max(cell.n for cell in self._cells)
        least_n = min(max(_SMALL_GROUP, largest // 10), largest // 4)
        self.least_n = least_n if study.is_by_group else 0
        self._handles: dict[str, Line2D] = {}  # of the legend's line styles

    def is_faint(self, cell: Cell) -> bool:
        return cell.n < self.least_n

    def figure(self) -> Figure:
        study, panels = self._study, self._panels()
        across = min(len(panels), 2 if len(panels) == 4 else _PANELS_ACROSS)
        if study.by and len(study.grouped(self._cells, [study.by])) > 7:  # many ticks need room
            across = min(across, 2)
        down = math.ceil(len(panels) / across)
        width = _PAGE_WIDTH if across > 1 or study.is_by_group else _COLUMN_WIDTH
        figure = Figure(figsize=(width, 1), layout="constrained")
        grid = figure.subplots(down, across, squeeze=False, sharey=not study.by).ravel()
        for axes, (title, cells, styled) in zip(grid, panels, strict=False):
            said = self.caption.marks(cells) if title else []
            axes.set_title(folded(title, int(16 * width / across)) + _raised(said))
            alike = [cell for cell in self._cells if cell.metric == cells[0].metric]
            name = study.label("metric", cells[0].metric) + " (%)" * (
                study.scale(cells[0].metric) == 100
            )
            if study.by:
                self._draw_sweep(axes, cells, styled, said, study.by, width / across)
                axes.set(ylabel=folded(name, 30), ylim=self._limits(alike))
            else:
                height = self._draw_dots(axes, cells, said)
                axes.set(xlabel=folded(name, 30), xlim=self._limits(alike))
        for unused in grid[len(panels) :]:
            unused.remove()
        height = 2.0 + 0.15 * study.is_by_group if study.by else 0.6 + height
        figure.set_figheight(
            down * height + self._add_legend(figure, width) + self._add_notice(figure)
        )
        return figure

    def _panels(self) -> list[tuple[str, list[Cell], list[str]]]:
        """Each with its title, its cells, and the factors that its line styles tell apart."""
        study, panels = self._study, []
        for cells in study.grouped(self._cells, ["task", "metric"]).values():
            # Where the models share curves, the few that differ stay beside those.
            is_shared = any(cell.levels["model"] == EVERY_MODEL for cell in cells)
            split, styled = ([], self._panelled) if is_shared else (self._panelled, [])
            for own in study.grouped(cells, split).values():
                title = study.title(own[0], [*study.varying(["task"]), *split])
                panels.append(
                    (
                        title or EVERY_MODEL * (is_shared and bool(styled)),
                        own,
                        [*self._styled, *styled],
                    )
                )
        return panels

    def _colour(self, cell: Cell) -> dict[str, Any]:
        keys = list(self._study.grouped(self._cells, self._coloured))
        place = keys.index(tuple(map(cell.levels.get, self._coloured)))
        return {
            "color": colours(len(keys))[place],
            "marker": _SHAPES[place % len(_SHAPES)],
            "markersize": 3.5,
            "linewidth": 1,
        }

    def _line_style(self, cell: Cell, factors: list[str]) -> dict[str, Any]:
        """Every panel gives one value the same style, and the legend gets each that is used."""
        own = [name for name in factors if cell.levels.get(name) != EVERY_MODEL]
        if not own:
            return {"linestyle": "-"}
        others = (other for other in self._cells if EVERY_MODEL not in map(other.levels.get, own))
        place = list(self._study.grouped(others, own)).index(tuple(map(cell.levels.get, own)))
        place += "model" in own  # the plain line is that of all models
        style = {
            "linestyle": _LINES[place % len(_LINES)],
            "fillstyle": ("full", "none", "left")[place % 3],
        }
        handle = Line2D([], [], color="0.3", marker="o", markersize=3.5, linewidth=1, **style)  # type: ignore[arg-type]
        self._handles[self._study.title(cell, own)] = handle
        return style

    def _draw_dots(self, axes: Any, cells: list[Cell], said: list[str]) -> float:
        """Returns the height that its rows need."""
        study = self._study
        groups = study.grouped(self._cells, self._rows)
        rows = sorted(groups, key=lambda row: study.is_control(groups[row][0]))
        series = list(study.grouped(self._cells, self._coloured))
        for cell in cells:
            number = series.index(tuple(map(cell.levels.get, self._coloured)))
            place = rows.index(tuple(map(cell.levels.get, self._rows))) + (
                number - (len(series) - 1) / 2
            ) * 0.7 / len(series)
            axes.errorbar(self._score(cell), place, xerr=self._errors([cell]), **self._colour(cell))
            _annotate(
                axes, self.caption.marks([cell], said), (self._score(cell), place), axes.transData
            )
        shown = [
            [name for name in self._rows if groups[row][0].levels.get(name) is not None]
            for row in rows
        ]
        labels = [
            folded(study.title(groups[row][0], own) or "default", 28)
            for row, own in zip(rows, shown, strict=True)
        ]
        axes.set_yticks(range(len(rows)), labels)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(axis="x")
        lines = max(label.count("\n") + 1 for label in labels)
        return len(rows) * _LINE_HEIGHT * max(lines + 0.4, 0.7 * len(series))

    def _draw_sweep(
        self,
        axes: Any,
        cells: list[Cell],
        styled: list[str],
        said: list[str],
        by: str,
        width: float,
    ) -> None:
        study = self._study
        places = self._set_axis(axes, cells, by, width)
        is_sweep = not study.is_by_group
        for are_controls in (False, True):
            chosen = [
                cell for cell in cells if (is_sweep and study.is_control(cell)) == are_controls
            ]
            series = list(study.grouped(chosen, [*self._coloured, *styled]).values())
            for number, own in enumerate(series):
                own = [cell for at in study.grouped(own, [by]).values() for cell in at]
                style = self._colour(own[0]) | self._line_style(own[0], styled)
                if are_controls:
                    axes.axhline(
                        self._score(own[0]), color=style["color"], linestyle=":", linewidth=0.9
                    )
                if are_controls or by in _UNJOINED:
                    style["linestyle"] = "none"
                # Shifted by a few points, or the bars would hide each other.
                step = min(0.05, 0.45 * width / (len(places) + 1) / len(series))
                shift = ScaledTranslation(
                    (number - (len(series) - 1) / 2) * step, 0, axes.figure.dpi_scale_trans
                )
                self._draw_series(
                    axes, own, places, style | {"transform": axes.transData + shift}, said
                )
        axes.grid(axis="y")

    def _draw_series(
        self,
        axes: Any,
        cells: list[Cell],
        places: dict[Any, float],
        style: dict[str, Any],
        said: list[str],
    ) -> None:
        points = {
            id(cell): (places[cell.levels[self._study.by or ""]], self._score(cell))
            for cell in cells
        }
        for is_faint in (False, True):
            if own := [cell for cell in cells if self.is_faint(cell) == is_faint]:
                faint = {"alpha": 0.3, "linestyle": "none"} if is_faint else {}
                axes.errorbar(
                    *zip(*(points[id(cell)] for cell in own), strict=True),
                    yerr=self._errors(own),
                    elinewidth=0.6,
                    **style | faint,
                )
        of_series = self.caption.marks(cells, said)  # written once, at its first point
        for cell in cells:
            marks = self.caption.marks([cell], said if cell is cells[0] else [*said, *of_series])
            _annotate(axes, marks, points[id(cell)], style["transform"])

    def _set_axis(self, axes: Any, cells: list[Cell], by: str, width: float) -> dict[Any, float]:
        """Each value's place. Controls stand at the right, apart from the swept values."""
        study = self._study
        same_task = [cell for cell in self._cells if cell.levels["task"] == cells[0].levels["task"]]
        groups = {
            key[0]: own
            for key, own in study.grouped(cells if study.is_by_group else same_task, [by]).items()
        }
        swept = [
            value for value in groups if study.is_by_group or not study.is_control(groups[value][0])
        ]
        places = dict(zip(swept, _spaced(swept), strict=True))
        step = 1 / max(1, min(len(swept) - 1, 3))
        for value in groups:
            places.setdefault(value, max(places.values(), default=0) + 0.75 * step)
        labels = [
            folded(study.label(by, value), max(6, int(15 * width / len(places))))
            for value in places
        ]
        name = study.name(by) + " (tokens)" * (by in ("window", "budget"))
        if study.is_by_group:
            sizes = (min(cell.n for cell in groups[value]) for value in places)
            labels = [f"{label}\n{size}" for label, size in zip(labels, sizes, strict=True)]
            name += ", with its number of questions"
        is_crowded = (
            max(len(part) for label in labels for part in label.split("\n")) * len(labels)
            > 22 * width
        )
        axes.set_xticks(
            list(places.values()), labels, rotation=90 * is_crowded, fontsize=7 - (len(labels) > 7)
        )
        pad = 0.3 / max(2, len(swept) - 1) + 0.03
        axes.set(
            xlabel=folded(name, 50), xlim=(min(places.values()) - pad, max(places.values()) + pad)
        )
        return places

    def _add_legend(self, figure: Figure, width: float) -> float:
        """Returns the height that it needs."""
        study = self._study
        groups = study.grouped(self._cells, self._coloured).values() if self._coloured else []
        handles = {}
        for own in sorted(
            groups, key=lambda own: all(map(study.is_control, own)) and not study.is_by_group
        ):
            is_dotted = study.by and not study.is_by_group and all(map(study.is_control, own))
            line: dict[str, Any] = {"linestyle": ":" if is_dotted else "-"}
            handles[study.title(own[0], self._coloured) or "default"] = Line2D(
                [], [], **self._colour(own[0]) | line
            )
        handles |= self._handles
        if not handles:
            return 0
        labels = [folded(label, 40) for label in handles]
        across = max(
            1,
            int(
                width
                / (0.5 + 0.062 * max(len(part) for label in labels for part in label.split("\n")))
            ),
        )
        down = math.ceil(len(labels) / across)
        figure.legend(
            handles.values(),
            labels,
            loc="outside upper center",
            ncols=math.ceil(len(labels) / down),
            frameon=False,
            columnspacing=1.2,
            handletextpad=0.5,
        )
        return 0.1 + down * _LINE_HEIGHT * max(label.count("\n") + 1 for label in labels)

    def _add_notice(self, figure: Figure) -> float:
        """A figure travels without its caption, so it says this much itself. Returns its height."""
        cells = self._study.cells
        words = [f"{cell.origin} data" for cell in cells if cell.origin != "official"]
        words += ["partial runs" for cell in cells if cell.partial]
        text = f"{', '.join(dict.fromkeys(words))}: not benchmark scores" if words else ""
        is_missing = any(isinstance(note, LeftOut) for note in self._study.notes)
        text = "; ".join(filter(None, [text, "some runs are left out" * is_missing]))
        if text:
            figure.supxlabel(
                folded(text, int(20 * figure.get_figwidth())),
                fontsize=6,
                color="0.35",
                x=0.99,
                ha="right",
            )
        return _LINE_HEIGHT * bool(text)

    def _score(self, cell: Cell) -> float:
        return math.nan if cell.score is None else cell.score * self._study.scale(cell.metric)

    def _errors(self, cells: Sequence[Cell]) -> list[list[float]]:
        def distance(end: float | None, cell: Cell) -> float:
            return (
                math.nan
                if end is None
                else abs(end * self._study.scale(cell.metric) - self._score(cell))
            )

        return [
            [distance(cell.low, cell) for cell in cells],
            [distance(cell.high, cell) for cell in cells],
        ]

    def _limits(self, cells: list[Cell]) -> tuple[float, float]:
        solid = [cell for cell in cells if not self.is_faint(cell)] or cells
        ends = [
            end for cell in solid for end in (cell.score, cell.low, cell.high) if end is not None
        ]
        low, high, scale = (
            min(ends, default=0.0),
            max(ends, default=1.0),
            self._study.scale(cells[0].metric),
        )
        pad = 0.05 * (high - low) or 0.05
        return (low - pad) * scale, (high + pad) * scale


def _spaced(values: list[Any]) -> list[float]:
    """Places from 0 to 1: numbers to scale, on a logarithmic one if they span a wide range."""
    numbers = [float(value) for value in map(str, values) if value.isdecimal()]
    if len(numbers) < len(values) or numbers != sorted(numbers):
        numbers = [*map(float, range(len(values)))]
    elif numbers and 0 < 8 * numbers[0] <= numbers[-1] and len(numbers) < numbers[-1] - numbers[0]:
        numbers = [*map(math.log, numbers)]
    return [(number - numbers[0]) / (numbers[-1] - numbers[0] or 1) for number in numbers]


def _raised(marks: list[str]) -> str:
    return f" ({','.join(marks)})" if marks else ""


def _annotate(axes: Any, marks: list[str], point: tuple[float, float], transform: Any) -> None:
    if marks:
        options = {
            "xycoords": transform,
            "textcoords": "offset points",
            "fontsize": 6,
            "annotation_clip": True,
        }
        axes.annotate(",".join(marks), point, (2, 2), **options)
