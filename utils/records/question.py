"""The one record of a question in a run: what was asked, what came back, and its state."""

from bisect import bisect_left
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

    def trimmed_range(self, trim: str | None) -> tuple[int, int]:
        """The part that the window took. The context is saved whole, so the prompt must tell."""
        context, prompt, size = self.context, self.prompt, len(self.context)
        if not self.values.get("trimmed") or context in prompt:
            return size, size
        start, end = 0, size
        if trim != "start":
            start = bisect_left(range(size), True, key=lambda at: context[: at + 1] not in prompt)
        if trim != "end":
            end = bisect_left(range(size), True, key=lambda at: context[at:] in prompt)
        # By chance, the text after the cut may begin as the trimmed text did.
        while start and context[:start] + context[end:] not in prompt:
            start -= 1
        return start, max(start, end)
