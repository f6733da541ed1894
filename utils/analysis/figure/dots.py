"""A panel without `--by`: a row of dots for each set-up, or for each model."""

from typing import Any

from .plan import Panel, Plan, write_marks
from .style import LINE_HEIGHT, folded, size_of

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
