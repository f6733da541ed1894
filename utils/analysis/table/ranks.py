"""Test a table's scores against the best in their column, or against a control."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from ...messages import SeekqaError
from ...metrics.statistics import Items, holm_rejected, paired_p_value
from ...saved.groups import GROUPINGS
from ...saved.run import SavedRun
from .cells import Cell

Row = TypeVar("Row")

_ROUNDING = 1e-12


def ranks(
    scores: Mapping[Row, float], values: Mapping[Row, Items | None], higher_is_better: bool
) -> dict[Row, str]:
    """Each row's rank, by a paired test against the best. Empty if all have the same score."""
    best_score = (max if higher_is_better else min)(scores.values(), default=0.0)
    leaders = [row for row in scores if math.isclose(scores[row], best_score, abs_tol=_ROUNDING)]
    if len(leaders) == len(scores):
        return {}

    best_values = next((values[row] for row in leaders if values[row]), None)
    p_values = {}
    for row in scores:
        row_values = values[row]
        if row not in leaders and best_values and row_values:
            p_value = paired_p_value(best_values, row_values)
            if p_value is not None:
                p_values[row] = p_value
    # The data chose the best row, so any pair of rows might have been the one that is tested.
    worse = holm_rejected(p_values, family=math.comb(len(scores), 2))

    def rank(row: Row) -> str:
        if row in leaders:
            return "best"
        if row in worse:
            return "worse"
        return "tied" if row in p_values else "untested"

    return {row: rank(row) for row in scores}


def against_controls(cells: list[Cell], controls: list[SavedRun]) -> list[Cell]:
    """The cells, each tested against the control of its model on the same questions."""
    control_cells = [cell for cell in cells if cell.run in controls]
    tested = {}
    for place, cell in enumerate(cells):
        control = _control_of(cell, control_cells)
        if control and control.values and cell.values and cell.run not in controls:
            delta = (cell.score or 0) - (control.score or 0)
            p_value = paired_p_value(cell.values, control.values)
            tested[place] = replace(cell, delta=delta, p_value=p_value)
    if not tested:
        raise SeekqaError("No run has a control with samples on its questions. Try --shared.")

    p_values = {place: cell.p_value for place, cell in tested.items() if cell.p_value is not None}
    for place in holm_rejected(p_values, family=len(p_values)):
        is_above = (tested[place].delta or 0) > 0
        tested[place] = replace(tested[place], against="above" if is_above else "below")
    return [tested.get(place, cell) for place, cell in enumerate(cells)]


def _control_of(cell: Cell, control_cells: list[Cell]) -> Cell | None:
    """The control cell that this cell is tested against, or None if there is none.

    In a sweep, a control at the cell's own value of the swept setting is preferred.
    """
    fitting = [control for control in control_cells if _subject(control) == _subject(cell)]
    fitting = [control for control in fitting if control.by == cell.by] or fitting
    if len(fitting) > 1:
        raise SeekqaError(f"--against fits {len(fitting)} runs of {cell.model}. Add a condition.")
    return fitting[0] if fitting else None


def _subject(cell: Cell) -> tuple[object, ...]:
    """What a cell and its control must share: the model, the metric and the questions."""
    is_of_group = any(factor in GROUPINGS for factor in cell.levels)
    return (
        cell.levels["model"],
        cell.metric,
        cell.run.base_task,
        cell.run.setup.data,
        cell.run.setup.doc_choice,
        cell.by if is_of_group else None,
        cell.members,
    )
