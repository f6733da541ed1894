"""Draw a panel with a row for each setup or model, and a dot with a bar for each score."""

from typing import Any

from ..study import key_of
from .lettering import LINE_HEIGHT, folded, height_of, write_marks
from .plan import Panel, Plan

_SPREAD = 0.7  # the share of a row's height over which its dots are spread


def draw_dots(axes: Any, plan: Plan, panel: Panel) -> float:
    """Draw the panel, and return the height that its rows need, in inches."""
    study = plan.study
    factors = plan.settings or ["model"]
    # All panels have the same rows, with the controls last.
    first_cells = [cells[0] for cells in study.grouped(plan.cells, factors).values()]
    first_cells.sort(key=study.is_control)
    rows = [key_of(cell, factors) for cell in first_cells]

    colour_count = len(plan.colour_keys)
    for cell in panel.cells:
        offset = (plan.colour_number(cell) - (colour_count - 1) / 2) * _SPREAD / colour_count
        point = (plan.score(cell), rows.index(key_of(cell, factors)) + offset)
        axes.errorbar(*point, xerr=plan.errors([cell]), **plan.colour(cell))
        write_marks(axes, plan.caption.marks([cell], panel.marks), point, axes.transData)

    labels = []
    for cell in first_cells:
        set_factors = [name for name in factors if cell.levels.get(name) is not None]
        labels.append(folded(study.title(cell, set_factors) or "default", 28))
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x")
    height_of_label = height_of(labels) + 0.4 * LINE_HEIGHT
    height_of_dots = _SPREAD * colour_count * LINE_HEIGHT
    return len(rows) * max(height_of_label, height_of_dots)
