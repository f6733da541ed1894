"""A `SavedRun` is one model on one task: its setup, its totals, and its questions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from ..data.corpora import CORPORA
from ..messages import SeekqaError
from ..metrics.formulas import NO_ANSWER, is_unanswerable
from ..metrics.lenient import lenient_answer
from ..metrics.statistics import Items
from ..protocols.quac_helm import NO_ANSWER_REFERENCES
from ..protocols.scoring import Doc, Scoring
from ..records.description import Description, packs_task_files
from ..records.findings import Finding, count_states
from ..records.question import Question
from ..records.setting import UNKNOWN
from ..records.setup import Setup
from .files import NoSamplesError


@dataclass(frozen=True)
class Model:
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
        asked = f", asked as {self.asked_as}" if self.asked_as else ""
        return name if name == self.backend else f"{name} ({self.backend}{asked})"


NO_READER = Model("no reader", "recall")  # the model of the runs that `seekqa recall` makes


@dataclass(frozen=True)
class Total:
    """One metric over all of a run's questions."""

    value: float | None
    stderr: float | None = None  # clustered; None if the run has no such error
    n: int | None = None  # the questions that count, if the run records it
    clusters: int | None = None
    higher_is_better: bool = True
    is_outdated: bool = False  # computed by an earlier rule than today's


@dataclass(frozen=True, eq=False)
class Source:
    """One results file or results dict, which may hold the runs of several tasks."""

    where: str
    date: float = 0.0
    results: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class SavedRun:
    task: str
    description: Description
    model: Model
    setup: Setup
    totals: Mapping[str, Total]
    signature_text: str  # as it was saved
    source: Source
    read_questions: Callable[[], list[Question]] = field(repr=False)  # may raise NoSamplesError
    saved_findings: list[Finding] = field(default_factory=list)
    has_current_findings: bool = False  # If false, the saved ones count only without samples.
    # lm-eval 0.4.9 to 0.4.11 record a --samples run as complete, so without samples we cannot tell.
    may_be_partial: bool = False

    @cached_property
    def questions(self) -> list[Question]:
        return self.read_questions()

    @cached_property
    def findings(self) -> list[Finding]:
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
        return self.setup.docs.asked if self.setup.docs else 0

    @property
    def is_outside(self) -> bool:
        return self.setup.is_outside

    @property
    def label(self) -> str | None:
        """What must stand beside its score."""
        return "; ".join(filter(None, [self.description.remarks, self.setup.label])) or None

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
        is_known = self.setup.backend_cuts is not UNKNOWN
        return is_known and self.reported("trimmed") == 0 and all_shots


# These tasks read better in this order than in the alphabet's. Any other goes by its name.
_QASPER_ORDER = [
    "qaspercut", "qaspercut_chat", "qaspercut_uncut", "qaspercut_abstract", "qasper_full",
    "qasper_evidence",
]  # fmt: skip


def reading_order(run: SavedRun) -> tuple[object, ...]:
    """Users' own tasks, the pack's with their variants after each, and then lm-eval's."""
    about, base = run.description, run.base_task
    rank = _QASPER_ORDER.index(base) if base in _QASPER_ORDER else len(_QASPER_ORDER)
    place = (rank, base) if base in packs_task_files() else (-1, "")
    return about.corpus, about.per_annotation, place, bool(about.parent), run.task


ABSTAINED = "abstained"
_ALWAYS_MEANS = (ABSTAINED, "trimmed", "empty", "shots_shown", "answer_visible", "evidence_recall")


class IncomparableError(SeekqaError):
    """A run has no value of a metric, or none that can stand beside another run's."""


def metrics_of(run: SavedRun) -> list[str]:
    """Those that it reports, and those that follow from its replies, as after --predict_only."""
    about = run.description
    own = [about.headline, *about.averaged, about.lenient_metric, *about.scoring.per_cluster]
    computable = own if about.packs_scorer and not about.per_annotation else []
    return list(dict.fromkeys(filter(None, [*computable, *run.totals, ABSTAINED])))


def is_mean(run: SavedRun, metric: str) -> bool:
    """Whether the run's total is the mean of its questions' values."""
    about, is_counted = run.description, metric in run.totals and run.totals[metric].n is not None
    is_known = metric in (*about.averaged, about.lenient_metric, *_ALWAYS_MEANS)
    return (is_counted or is_known) and metric not in about.scoring.per_cluster


def clustered_values(run: SavedRun, questions: Sequence[Question], metric: str) -> Items | None:
    """The cluster and value of each question that counts. None if the metric is not a mean."""
    per_cluster = run.description.scoring.per_cluster.get(metric)
    if per_cluster and metric in questions[0].values:
        return list(per_cluster(question.values[metric] for question in questions).items())
    if not is_mean(run, metric):
        return None
    values = ((question.cluster, value_of(run, question, metric)) for question in questions)
    return [(cluster, value) for cluster, value in values if value is not None]


def total_of(run: SavedRun, metric: str, values: Items | None) -> Total:
    """As reported, unless the questions' `values` are newer or the only ones."""
    reported = run.totals.get(metric, Total(None))
    if values is not None and (metric not in run.totals or reported.is_outdated):
        mean = fmean(value for _, value in values) if values else None
        return replace(reported, value=mean, is_outdated=False)
    return reported


def current_total(run: SavedRun, metric: str) -> Total:
    is_reported = metric in run.totals and not run.totals[metric].is_outdated
    is_needed = metric in metrics_of(run) and not is_reported
    values = clustered_values(run, run.questions, metric) if is_needed else None
    return total_of(run, metric, values)


def value_of(run: SavedRun, question: Question, metric: str) -> Any:
    """None if the question does not count."""
    if metric == ABSTAINED:
        return float(_abstains(run.description.scoring, question.reply))
    # The commands never run code that a saved run names, so a user's scorer is not called again.
    is_scored = question.values.keys() & {metric, run.description.headline}
    if not is_scored and not run.description.per_annotation:
        raise IncomparableError(
            f"{run.task} in {run.source.where} has a scorer of its own, and its samples hold no "
            "scores. Run it without --predict_only, or use `seekqa score --include_path`."
        )
    return question.values.get(metric)


def _abstains(scoring: Scoring, reply: str) -> bool:
    if scoring.lenient_answer:
        return scoring.lenient_answer(reply) == scoring.abstention
    return lenient_answer(reply, NO_ANSWER) == NO_ANSWER


def lenient_answer_of(run: SavedRun, question: Question) -> str:
    """The plain answer if the task has no lenient rule, as lm-eval's own tasks have none."""
    rule = run.description.scoring.lenient_answer
    return rule(question.reply) if rule and question.id else question.answer


_WORDS_PER_STEP, _LAST_STEP = 2000, 6000


def _qasper_type(doc: Doc) -> str:
    kinds = set(doc["answer_types"])
    return kinds.pop() if len(kinds) == 1 else "annotators differ"


def _quac_type(doc: Doc) -> str:
    unanswerable = doc["answers"] == NO_ANSWER_REFERENCES or is_unanswerable(doc["answers"])
    return "unanswerable" if unanswerable else "answerable"


def _length(doc: Doc) -> str:
    low = min(doc["paper_words"] // _WORDS_PER_STEP * _WORDS_PER_STEP, _LAST_STEP)
    return f"{low}+ words" if low == _LAST_STEP else f"{low}-{low + _WORDS_PER_STEP - 1} words"


def _evidence_position(doc: Doc) -> str:
    start = doc["evidence_start"]
    return "without an evidence passage" if start is None else f"quarter {int(4 * start) + 1}"


# By name and corpus. None depends on a model, so two models' groups hold the same questions.
GROUPINGS: dict[str, dict[str, Callable[[Doc], str]]] = {
    "answer_type": {"qasper": _qasper_type, "quac": _quac_type},
    "turn": {"quac": lambda doc: str(doc["turn"])},
    "length": {"qasper": _length},
    "evidence_position": {"qasper": _evidence_position},
}


def groups_of(run: SavedRun, questions: Sequence[Question], by: str) -> list[str] | None:
    """None if this grouping does not apply to the run, or the run's groups cannot be known."""
    if (group := GROUPINGS[by].get(run.description.corpus)) is None or not questions[0].id:
        return None
    try:
        return [group(question.doc) for question in questions]
    except KeyError:  # a user's docs may lack the fields
        return None
