"""What a finished run hands back to whatever started it."""

from dataclasses import dataclass
from typing import Any

from .generation import Generation
from .question import Question
from .request import Request

Metadata = dict[str, Any]  # saved as JSON; docs/reference/formats.md lists its keys


@dataclass(frozen=True)
class SignedResult:
    """What is saved with a run's scores."""

    alias: str  # the task's name with the score's marks, for lm-eval's table
    shots: int | None
    generation: Generation  # empty for a task that asks for likelihoods
    metadata: Metadata  # with the signature


@dataclass(frozen=True)
class Outcome:
    """A finished run, as one process knows it. With several ranks, each has its own share."""

    requests: list[Request]  # those that were scored, with their results
    questions: list[Question]  # empty for a task that asks for likelihoods
    signed: SignedResult | None  # None on all ranks but the first
