"""What a run needs of its task."""

from typing import Protocol

from ..backends.base import Backend
from ..protocols.scoring import Scores
from ..records.description import Description
from ..records.findings import Finding
from ..records.generation import Generation
from ..records.options import RunOptions
from ..records.outcome import Metadata
from ..records.question import Question
from ..records.request import Request
from ..records.setup import Setup
from .plan import Plan
from .reasoning import ReasoningEnd


class Task(Protocol):
    """A protocol on its data, with the user's settings. The classes in `harness/` are such."""

    task_name: str
    shown_name: str  # in lm-eval's table
    description: Description
    setup: Setup  # as the user asked for it
    protocol_generation: Generation  # as the YAML has it, before any flag changes it
    format_advice: str | None  # what to do if replies lose much score to their format
    expects_chat_template: bool
    is_in_family: bool  # whether it was asked for by its family's name, and not by its own

    def plan(self, backend: Backend, options: RunOptions, reasoning: ReasoningEnd) -> Plan:
        """Build the requests for the docs in `options`."""

    def filter_responses(self, requests: list[Request]) -> None:
        """Fill in each request's `filtered`."""

    def score(self, request: Request, measured: Scores) -> Question:
        """Score a filtered request. `measured` are the metrics that the run has found for it."""

    def saved_metadata(
        self, setup: Setup, questions: list[Question], findings: list[Finding]
    ) -> Metadata:
        """What is saved with the scores, apart from what only the backend knows."""
