"""A computed table, ready to be rendered."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from ...runs.differences import Values
from ...runs.run import Run
from ..cautions import Caution, as_text

if TYPE_CHECKING:
    import pandas


class Split(str):
    """A note that a task has several columns."""


@dataclass(frozen=True)
class Cell:
    """Its fields are the columns of the CSV, except those with `repr=False`."""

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
    run: Run = field(repr=False)  # the first of its draws
    levels: Values = field(repr=False)  # its task, metric and model, and the settings that place it

    def to_dict(self) -> dict[str, Any]:
        public = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        return public | {"cautions": as_text(self.cautions)}


@dataclass(frozen=True)
class Table:
    cells: list[Cell]  # column by column
    by: str | None
    row_settings: list[str]  # those that tell rows apart, beside the model
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"cells": [cell.to_dict() for cell in self.cells], "notes": self.notes}

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        frame = pandas.DataFrame(self.to_dict()["cells"])
        frame = frame.astype(dict.fromkeys(["score", "low", "high", "spread"], float))
        frame.attrs["notes"] = self.notes
        return frame
