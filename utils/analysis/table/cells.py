"""A computed table: one cell for each score."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...metrics.statistics import Items
from ...saved.factors import Values
from ...saved.run import SavedRun
from ..cautions import Caution, as_text
from ..wording import public_fields

if TYPE_CHECKING:
    import pandas

_FRACTIONS = ("score", "low", "high", "spread", "delta", "p_value")


class SplitNote(str):
    """A note that a task has several columns."""


@dataclass(frozen=True)
class Cell:
    """One score. Its fields are the columns of the CSV, but for those with `repr=False`."""

    model: str  # the row's name
    task: str
    setting: str  # what tells its column from the task's others
    metric: str
    score: float | None
    low: float | None
    high: float | None
    varies: bool
    n: int
    runs: int
    spread: float | None  # the standard deviation between draws
    rank: str  # "best", "tied", "worse", "untested", or empty if there is nothing to rank
    window: str
    shots: str
    split: str
    docs: str
    partial: bool
    origin: str
    label: str
    signature: str
    by: str  # the value of the swept setting, or the group of questions
    context: str
    budget: str
    step: str
    cautions: list[Caution]
    run: SavedRun = field(repr=False)  # the first of its draws
    # What places it in the table: its task, metric and model, and some settings. Each of these is
    # a *factor*, and this is its value of each.
    levels: Values = field(repr=False)
    values: Items | None = field(repr=False)  # its questions' values, if the samples were read
    # Under a grouping that depends on the run, a hash of which questions are in its group.
    members: str | None = field(repr=False)
    delta: float | None = None  # its score minus the control's
    p_value: float | None = None
    against: str = ""  # "above" or "below" the control, if a test can tell

    def to_dict(self) -> dict[str, Any]:
        return public_fields(self) | {"cautions": as_text(self.cautions)}


@dataclass(frozen=True)
class Table:
    """All that `seekqa table` computes."""

    cells: list[Cell]  # column by column
    by: str | None
    row_settings: list[str]  # those that tell rows apart, beside the model
    notes: list[str]
    control: str | None = None  # the condition for what the cells are tested against

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"cells": [cell.to_dict() for cell in self.cells], "notes": self.notes}

    def to_frame(self) -> "pandas.DataFrame":
        import pandas  # It is slow to import, and most outputs do not need it.

        frame = pandas.DataFrame(self.to_dict()["cells"]).astype(dict.fromkeys(_FRACTIONS, float))
        frame.attrs["notes"] = self.notes
        return frame
