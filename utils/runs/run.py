"""A `Run` is one model on one task: a typed header, and one row for each question.

The header keeps three things apart: what is measured, the set-up, and the random draw.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from ..data.corpora import CORPORA
from ..protocols.scoring import Doc
from ..records.description import Description
from ..records.findings import Finding, Scored, find, find_in_totals
from ..records.signature import Signature, context_label
from .results_files import NoSamplesError

OUTSIDE = "outside"


@dataclass(frozen=True)
class Model:
    name: str | None
    backend: str
    # What else may tell apart two models of one name. A trait that a run does not record is None.
    traits: Mapping[str, str | None] = field(default_factory=dict)
    args: Mapping[str, str] = field(default_factory=dict)  # its other model args, safe to print
    step: str | None = None  # the user's label for a checkpoint

    @property
    def name_or_backend(self) -> str:
        return self.name or self.backend

    def __str__(self) -> str:
        name = self.name_or_backend
        return name if name == self.backend else f"{name} ({self.backend})"


@dataclass(frozen=True)
class Measured:
    """The task, its data and its questions."""

    task: str
    description: Description
    version: str | None
    definition: str
    split: str
    origin: str  # "official", "unofficial", "sample", or "unknown" for stock lm-eval
    file_hash: str | None
    records_hash: str | None  # the same for the same records in any layout
    asked: int | None  # of lm-eval's docs, which repeat a question in its own qasper tasks
    total: int | None
    choice: str = "all"  # otherwise a hash of which docs were asked
    # lm-eval 0.4.9 to 0.4.11 record a --samples run as complete, so without samples we cannot tell.
    may_be_partial: bool = False
    data_path: str | None = None  # on the machine where it ran

    @property
    def is_partial(self) -> bool:
        return bool(self.asked) and self.asked != self.total  # stock --predict_only counts 0

    @property
    def share_asked(self) -> str:
        return "none" if self.total is None else f"{self.asked}/{self.total}"


@dataclass(frozen=True)
class Setup:
    """How the model was asked. Each field is the signature's field of the same name."""

    train: str | None  # the hash of the train records, if any were read
    shots: int | None
    window: int | None
    trim: str | None
    chat: str | None
    system: str | None
    max_gen_toks: int | None
    gen_overrides: str | None
    forced: str | None
    think_end_token: str | None
    enable_thinking: str | None
    template_args: str | None
    sampling: str | None
    bos: int | None
    context: str | None  # None for the task's own
    budget: int | None
    made_by: str  # "lm-eval", or "outside", which leaves most of the set-up unknown


@dataclass(frozen=True)
class Draw:
    """The seeds. Runs that differ only in these measure the same thing."""

    stop_seed: int | None
    shot_seed: int | None
    sampling_seed: str | None


@dataclass(frozen=True)
class Total:
    """One metric over all of a run's questions."""

    value: float | None
    stderr: float | None = None  # clustered; None if the run has no such error
    n: int | None = None  # the questions that count, if the run records it
    clusters: int | None = None
    higher_is_better: bool = True
    is_outdated: bool = False  # a lenient score under earlier rules than today's


@dataclass(slots=True)
class Question:
    number: int  # its place among the task's docs
    id: str | None  # lm-eval's own qasper tasks have none, and a row for each annotation
    cluster: str
    doc: Doc
    context: str
    prompt: str  # empty unless the run was read with its text
    reply: str
    answer: str
    values: dict[str, Any]  # by metric
    target: str = ""
    has_failed: bool = False  # whether its request failed, as far as the run can tell


@dataclass(frozen=True, eq=False)
class Source:
    """One results file or results dict, which may hold the runs of several tasks."""

    where: str
    date: float = 0.0


@dataclass(frozen=True, eq=False)
class Run:
    model: Model
    measured: Measured
    setup: Setup
    draw: Draw
    totals: Mapping[str, Total]
    signature: Signature  # for display alone; decide on the fields above
    signature_text: str  # as it was saved, which for an older run has fewer fields
    backend_cuts: str  # as in the signature
    source: Source
    saved_findings: list[Finding] | None  # None if it has none under today's rules
    read_questions: Callable[[], list[Question]] = field(repr=False)  # may raise NoSamplesError

    @cached_property
    def questions(self) -> list[Question]:
        return self.read_questions()

    @cached_property
    def findings(self) -> list[Finding]:
        """What in its replies makes its score doubtful."""
        try:
            return self.findings_in([] if self.saved_findings is not None else self.questions)
        except NoSamplesError:
            return self.findings_in([])

    def findings_in(self, questions: list[Question]) -> list[Finding]:
        """`findings`, for a caller that has read the questions and will not keep them."""
        if self.saved_findings is not None:
            return self.saved_findings
        if questions:
            rows = [
                Scored(each.reply, each.answer, each.values, each.has_failed) for each in questions
            ]
            return find(rows, self.description.headline)
        figures = {name: total.value for name, total in self.totals.items()}
        return find_in_totals(figures, self.description.headline, self.measured.asked or 0)

    @property
    def task(self) -> str:
        return self.measured.task

    @property
    def description(self) -> Description:
        return self.measured.description

    @property
    def is_outside(self) -> bool:
        return self.setup.made_by == OUTSIDE

    @property
    def label(self) -> str | None:
        """What must stand beside its score."""
        context = context_label(self.setup.context, self.setup.budget)
        return "; ".join(filter(None, [self.description.remarks, context])) or None

    @property
    def unit(self) -> str:
        """What its questions are clustered by, in words."""
        return CORPORA[self.description.corpus].unit

    def reported(self, metric: str) -> float | None:
        return self.totals[metric].value if metric in self.totals else None

    @property
    def cut_nothing(self) -> bool:
        """If true, its window made no difference."""
        all_shots = self.setup.shots in (0, self.reported("shots_shown"))
        return self.backend_cuts != "unknown" and self.reported("trimmed") == 0 and all_shots


def signed_parts(signature: Signature, **own: Any) -> dict[str, Any]:
    """The fields of a `Run` that follow from its signature. `own` overrides the set-up's."""

    def typed(part: Any) -> dict[str, Any]:
        return {each.name: signature.value(each.name) for each in fields(part)}

    setup = typed(Setup) | own
    setup["made_by"] = setup["made_by"] or "lm-eval"
    return {
        "setup": Setup(**setup),
        "draw": Draw(**typed(Draw)),
        "signature": signature,
        "backend_cuts": signature["backend_cuts"],
    }


def signed_measure(
    signature: Signature, description: Description, records_hash: str | None
) -> Measured:
    asked, _, total = signature["docs"].partition("/")
    return Measured(
        task=signature.task,
        description=description,
        version=signature.value("version"),
        definition=signature["definition"],
        split=signature["split"],
        origin=signature["origin"],
        file_hash=signature.value("data"),
        records_hash=records_hash,
        asked=int(asked) if total else None,
        total=int(total) if total else None,
    )


def reading_order(run: Run) -> tuple[object, ...]:
    """The pack's tasks in their places, each followed by its variants, and then lm-eval's."""
    about = run.description
    return about.corpus, about.per_annotation, about.place, bool(about.parent), run.task
