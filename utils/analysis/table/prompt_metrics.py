"""Metrics such as `evidence_recall` measure the prompt. No reply bears on them."""

from collections import defaultdict
from dataclasses import replace

from ...records.setting import UNKNOWN
from .cells import Cell

EVERY_MODEL = "all models"  # the model of a cell that stands for all of them

_OF_THE_PROMPT = (
    "evidence_recall", "answer_visible", "evidence_visible", "context_tokens", "shots_shown",
    "trimmed",
)  # fmt: skip
_CAUTIONS_OF_THE_PROMPT = (
    "trimmed",
    "prompt_cut",
    "partial",
    "outside",
    "earlier_rule",
    "unranked",
)

Curve = list[Cell]  # one model's cells along the swept setting


def without_idle_cautions(cell: Cell) -> Cell:
    """The cell without any caution about replies, if its metric is one of the prompt."""
    if cell.metric not in _OF_THE_PROMPT:
        return cell
    cautions = [caution for caution in cell.cautions if caution.kind in _CAUTIONS_OF_THE_PROMPT]
    return replace(cell, cautions=cautions)


def with_shared_curves_once(cells: list[Cell], by: str, ranks_setups: bool) -> list[Cell]:
    """Where all models have the same curve of such a metric, keep it once, as EVERY_MODEL's.

    Its ranks hold only if `ranks_setups`, since otherwise they were among the models.
    """
    models = {cell.levels["model"] for cell in cells if not cell.run.is_outside}
    kept = []
    for by_model in _curves_by_model(cells, by):
        curves = list(by_model.values())
        is_of_all = len(curves) > 1 and by_model.keys() >= models
        if is_of_all and curves[0][0].metric in _OF_THE_PROMPT and _are_equal(curves):
            for cell in curves[0]:
                levels = cell.levels | {"model": EVERY_MODEL}
                kept.append(replace(cell, levels=levels, rank=cell.rank if ranks_setups else ""))
        else:
            kept += [cell for curve in curves for cell in curve]
    return kept


def _curves_by_model(cells: list[Cell], by: str) -> list[dict[str, Curve]]:
    """For each setup and metric, the curve of each model. Controls have curves of their own."""
    curves: dict[object, dict[str, Curve]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        others = tuple(item for item in cell.levels.items() if item[0] not in ("model", by))
        is_control = cell.levels[by] in (None, UNKNOWN)
        curves[others, is_control][cell.levels["model"]].append(cell)
    return list(curves.values())


def _are_equal(curves: list[Curve]) -> bool:
    points = [
        [(cell.by, cell.score, cell.low, cell.cautions) for cell in curve] for curve in curves
    ]
    return all(other == points[0] for other in points)
