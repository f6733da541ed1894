"""The one record of a question in a run: what was asked, what came back, and its state."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..protocols.scoring import Doc
from .reply import Reply

# What can make a low score the set-up's doing and not the model's. `findings.review` decides.
State = Literal[
    "failed", "cut_off", "reasoning", "empty", "end_token", "answer_cut", "format", "trimmed",
    "prompt_cut", "failed_history",
]  # fmt: skip


@dataclass(slots=True)
class Question:
    number: int  # its place among the task's docs
    id: str | None  # lm-eval's own qasper tasks have none, and a row for each annotation
    cluster: str
    doc: Doc
    context: str
    reply: str  # the text that was scored, after any filter
    answer: str
    values: dict[str, Any]  # by metric
    received: Reply
    prompt: str = ""  # empty unless the run was read with its text
    target: str = ""
    states: dict[State, str] = field(default_factory=dict)  # each with its detail, if it has one
