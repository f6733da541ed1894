"""The signs beside a score, and the sentences that explain them. Text and LaTeX share these."""

from collections.abc import Iterator, Mapping

from .cells import Cell
from .grid import Block
from .study import Study

PLUS_MINUS = "\u00b1"
ARROWS = {"above": "\u2191", "below": "\u2193", "": ""}  # by a cell's `against`


def margin(cell: Cell) -> float | None:
    """Half of the interval. Where a bound of 0 or 1 has made it lopsided, the longer half."""
    if cell.score is None or cell.low is None or cell.high is None:
        return None
    return max(cell.score - cell.low, cell.high - cell.score)


def shown_rank(study: Study, cell: Cell, span: int) -> str:
    """The cell's rank, or none for a control that spans columns: it was not tested against them."""
    return "" if span > 1 and study.is_control(cell) else cell.rank


def key_to_signs(study: Study, blocks: list[Block], signs: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each sign that the blocks have. `signs` spells the sign of each rank."""
    entries = [entry for block in blocks for line in block.lines for entry in line.entries]
    shown = {shown_rank(study, cell, span) for cell, span, _ in entries if isinstance(cell, Cell)}
    meanings = {
        "best": f"best in its {_what_is_ranked(study)}",
        "tied": "a paired test cannot tell it from the best (5%, Holm-corrected for all pairs)",
        "untested": "not tested against the best, which needs samples, a mean and two clusters",
    }
    for rank, meaning in meanings.items():
        if rank in shown:
            yield f"{signs[rank]}: {meaning}."
    if study.control:
        yield (
            f"{ARROWS['above']} and {ARROWS['below']}: above or below the same model with "
            f"{study.control}, by a paired test (5%, Holm-corrected)."
        )


def _what_is_ranked(study: Study) -> str:
    words = "row" if study.is_by_group else "column"
    if study.by and study.column_factors:
        words += " and block"
    if study.ranked_within:
        words += f", among rows with the same {' and '.join(map(study.name, study.ranked_within))}"
    return words
