"""What a scorer says of itself, for the task class, `hf-fast` and the commands to read."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from ..metrics.lenient import plain_characters

Doc = dict[str, Any]
Scores = dict[str, Any]
Scorer = Callable[[Doc, Sequence[str]], Scores]  # lm-eval's `process_results`
AnyScorer = TypeVar("AnyScorer", bound=Scorer)


@dataclass(frozen=True)
class Metric:
    """One formula, on an answer that is already taken from its reply."""

    name: str
    score: Callable[[Doc, str], float]
    references: str = "answers"  # the doc field that it scores against
    counts: Callable[[Doc], bool] = lambda doc: True
    why_uncounted: str = "the scorer gives them no value"
    human: Callable[[Doc], float | None] | None = None  # by the rule of the data set's paper
    abstention: str | None = None  # its references' word for no answer, if a task may have another

    def value(self, doc: Doc, answer: str) -> float | None:
        return self.score(doc, answer) if self.counts(doc) else None

    def lenient_value(self, doc: Doc, answer: str) -> float | None:
        """A lenient answer has plain hyphens and quotes, so the references get them too."""
        references = {self.references: [*map(plain_characters, doc[self.references])]}
        return self.score(doc | references, answer) if self.counts(doc) else None


@dataclass(frozen=True)
class Scoring:
    answer: Callable[[str], str] = str.strip
    # Whether no score can depend on how a partial reply goes on.
    is_settled: Callable[[str], bool] | None = None
    metric: Metric | None = None  # the formula of the scorer's first metric
    common_metric: Metric | None = None  # for a comparison with another protocol
    aggregations: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # other than means
    # For a metric that is a mean over clusters: each cluster's value, from its questions' values.
    per_cluster: Mapping[str, Callable[..., dict[str, float]]] = field(default_factory=dict)
    adds_references: bool = False  # If true, a comparison uses the other side's references.
    lenient_answer: Callable[[str], str] | None = None  # what `<metric>_lenient` scores
    abstention: str | None = None
    # What a report marks in a context: the gold answers, the annotators' evidence, and the passages
    # that an answer chose.
    gold_spans: Callable[[Doc], list[str]] = lambda doc: doc["answers"]
    evidence: Callable[[Doc], list[str]] = lambda doc: []
    chosen_spans: Callable[[Doc, str], list[str]] = lambda doc, answer: []
    why_cut: Callable[[Doc], str | None] = lambda doc: None  # why the context starts where it does
    groups: Callable[[Doc], Iterable[str]] = lambda doc: ()  # more that a report splits scores by
    # These two score the fields of the QASPER authors' predictions, exactly as their script does.
    score_whole_answer: Callable[[Doc, str], Scores] | None = None
    score_evidence: Callable[[Doc, list[str]], Scores] | None = None
    # For a task that asks for evidence: the reply that names these texts.
    evidence_as_reply: Callable[[Doc, list[str]], str] | None = None


def each_against_the_others(
    field: str, score: Callable[[Doc, Any], float]
) -> Callable[[Doc], float | None]:
    """QASPER's human figure, for a question with at least three references."""

    def human(doc: Doc) -> float | None:
        own = doc[field]
        scores = [
            score(doc | {field: own[:at] + own[at + 1 :]}, one)
            for at, one in enumerate(own)
            if own[2:]
        ]
        return sum(scores) / len(scores) if scores else None

    return human


def scorer(**declared: Any) -> Callable[[AnyScorer], AnyScorer]:
    """Decorate a `process_results` hook with the fields of a `Scoring`."""

    def declare(function: AnyScorer) -> AnyScorer:
        vars(function)["scoring"] = function, Scoring(**declared)
        return function

    return declare


def scoring_of(function: object) -> Scoring:
    # `functools.wraps` copies attributes, but a wrapper may read its replies quite otherwise.
    owner, scoring = getattr(function, "scoring", (None, Scoring()))
    return scoring if owner is function else Scoring()


def packs_scorers() -> dict[str, Scorer]:
    """The only code that a saved run's description can lead to."""
    return {
        name: value
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
        for name, value in vars(import_module(f".{module.name}", __package__)).items()
        if callable(value) and scoring_of(value).metric
    }
