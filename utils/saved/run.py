"""A `SavedRun` is one model on one task: its setup, its totals, and its questions."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..data.corpora import CORPORA
from ..records.description import Description, packs_task_files
from ..records.findings import Finding, count_states
from ..records.question import Question
from ..records.setting import UNKNOWN
from ..records.setup import Setup
from .files import NoSamplesError

BASELINE = "baseline"  # the backend of a reference row, such as that of the humans


@dataclass(frozen=True)
class Model:
    """What a run records of the model that answered."""

    name: str | None
    backend: str
    # What else may tell apart two models of one name, such as a revision or a model arg.
    traits: Mapping[str, Any] = field(default_factory=dict)
    asked_as: str | None = field(default=None, compare=False)  # if it answered to another name

    @property
    def name_or_backend(self) -> str:
        return self.name or self.backend

    def __str__(self) -> str:
        name = self.name_or_backend
        if name == self.backend:
            return name
        if self.asked_as:
            return f"{name} ({self.backend}, asked as {self.asked_as})"
        return f"{name} ({self.backend})"


NO_READER = Model("no reader", "recall")  # the model of the runs that `seekqa recall` makes


@dataclass(frozen=True)
class Total:
    """One metric over all of a run's questions."""

    value: float | None
    stderr: float | None = None  # clustered; None if the run has no such error
    n: int | None = None  # the questions that count, if the run records it
    clusters: int | None = None
    higher_is_better: bool = True
    is_outdated: bool = False  # If true, it must be computed anew from the questions.


@dataclass(frozen=True, eq=False)
class Source:
    """One results file or results dict, which may hold the runs of several tasks."""

    where: str  # as messages name it
    date: float = 0.0
    results: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class SavedRun:
    """It is equal only to itself. Its samples are read only when they are needed."""

    task: str
    description: Description
    model: Model
    setup: Setup
    totals: Mapping[str, Total]  # by metric
    signature_text: str  # as it was saved
    source: Source
    # Reads the samples anew, and keeps nothing in memory. It may raise NoSamplesError.
    read_questions: Callable[[], list[Question]] = field(repr=False)
    saved_findings: list[Finding] = field(default_factory=list)
    has_current_findings: bool = False  # whether the saved ones follow today's rules
    # lm-eval 0.4.9 to 0.4.11 record a --samples run as complete, so without samples we cannot tell.
    may_be_partial: bool = False

    @cached_property
    def questions(self) -> list[Question]:
        return self.read_questions()

    @cached_property
    def findings(self) -> list[Finding]:
        """How many questions are in each state. For an older run, they are counted anew if
        possible.
        """
        if not self.has_current_findings:
            with suppress(NoSamplesError):
                return count_states(self.questions, self.description.headline)
        return self.saved_findings

    @property
    def base_task(self) -> str:
        """The task that it is a variant of, or else its own."""
        return self.description.parent or self.task

    @property
    def asked(self) -> int:
        """The number of its questions."""
        return self.setup.docs.asked if self.setup.docs else 0

    @property
    def is_outside(self) -> bool:
        return self.setup.is_outside

    @property
    def is_baseline(self) -> bool:
        return self.model.backend == BASELINE

    @property
    def label(self) -> str | None:
        """What must stand beside its score."""
        return self.description.label_of_run(self.setup)

    @property
    def unit(self) -> str:
        """What its questions are clustered by: "paper" or "dialogue"."""
        return CORPORA[self.description.corpus].unit

    def reported(self, metric: str) -> float | None:
        """The total that the results file has."""
        return self.totals[metric].value if metric in self.totals else None

    @property
    def cut_nothing(self) -> bool:
        """Whether every prompt is known to have been whole, so that the window did not matter."""
        if self.setup.backend_cuts is UNKNOWN:
            return False
        has_all_examples = self.setup.shots in (0, self.reported("shots_shown"))
        return has_all_examples and self.reported("trimmed") == 0


# These tasks read better in this order than in the alphabet's.
_QASPER_ORDER = [
    "qaspercut", "qaspercut_chat", "qaspercut_uncut", "qaspercut_abstract", "qasper_full",
    "qasper_evidence",
]  # fmt: skip


def reading_order(run: SavedRun) -> tuple[object, ...]:
    """A sort key for runs.

    Within a data set, users' own tasks come first. The pack's follow, each with its variants after
    it, and lm-eval's come last.
    """
    description = run.description
    base = run.base_task
    if base not in packs_task_files():
        place = (-1, "")
    elif base in _QASPER_ORDER:
        place = (_QASPER_ORDER.index(base), base)
    else:
        place = (len(_QASPER_ORDER), base)
    is_variant = description.parent is not None
    return description.corpus, description.per_annotation, place, is_variant, run.task
