"""The one record of a question in a run: what was asked, what came back, and its state."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..protocols.scoring import Doc

# What can make a low score the set-up's doing and not the model's. `findings.review` decides.
State = Literal["failed", "cut_off", "reasoning", "empty", "format", "trimmed"]


@dataclass(slots=True)
class Question:
    number: int  # its place among the task's docs
    id: str | None  # lm-eval's own qasper tasks have none, and a row for each annotation
    cluster: str
    doc: Doc
    context: str
    reply: str
    answer: str
    values: dict[str, Any]  # by metric
    prompt: str = ""  # empty unless the run was read with its text
    target: str = ""
    has_failed: bool = False
    states: dict[State, str] = field(default_factory=dict)  # each with its detail, if it has one
