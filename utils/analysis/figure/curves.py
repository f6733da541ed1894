"""A panel with `--by`: a curve for each series, and a horizontal line for each control."""

import math
from typing import Any

from matplotlib.transforms import ScaledTranslation

from ..table.cells import Cell
from .plan import Panel, Plan, Style, write_marks
from .style import CHARACTER_WIDTH, folded, size_of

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
            if are_references or by in _UNJOINED:
                style["linestyle"] = "none"
            # Shifted within half of the space between two ticks, or the bars would hide each other.
            step = min(_LARGEST_SHIFT, width / (len(places) + 1) / 2 / len(series))
            shift = ScaledTranslation(
                (number - (len(series) - 1) / 2) * step, 0, axes.figure.dpi_scale_trans
            )
            points = [(places[cell.levels[by]], cell) for cell in own]
            _draw_series(
                axes, plan, points, style | {"transform": axes.transData + shift}, panel.marks
            )
    axes.grid(axis="y")


def _draw_series(
    axes: Any, plan: Plan, points: list[tuple[float, Cell]], style: Style, said: list[str]
) -> None:
    for is_faint, own_style in ((False, {}), (True, {"alpha": 0.3, "linestyle": "none"})):
        if chosen := [point for point in points if plan.is_faint(point[1]) == is_faint]:
            places, cells = zip(*chosen, strict=True)
            scores, errors = [*map(plan.score, cells)], plan.errors(cells)
            axes.errorbar(places, scores, errors, elinewidth=0.6, **style | own_style)
    of_series = plan.caption.marks([cell for _, cell in points], said)
    for number, (place, cell) in enumerate(points):
        # What the whole series shares is written only at its first point.
        marks = plan.caption.marks([cell], [*said, *of_series] if number else said)
        write_marks(axes, marks, (place, plan.score(cell)), style["transform"])


def _set_axis(axes: Any, plan: Plan, panel: Panel, by: str, width: float) -> dict[Any, float]:
    """Each value's place. Controls stand at the right, apart from the swept values."""
    study, task = plan.study, panel.cells[0].levels["task"]
    cells = (
        panel.cells
        if study.is_by_group
        else [cell for cell in plan.cells if cell.levels["task"] == task]
    )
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
