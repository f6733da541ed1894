"""Find the questions that two tasks share, and score both sides of each under one metric."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from ..catalog import TASKS
from ..metrics.overlap import best_f1, squad_tokens
from .runs import TaskRun
from .samples import Sample

Doc = dict[str, Any]


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[Doc, str], float | None]  # None: the question does not count
    references: str = "answers"  # the doc field that it scores against


ANSWER_F1 = Metric(
    "answer_f1",
    lambda doc, answer: best_f1(answer, doc["annotator_answers"], squad_tokens),
    references="annotator_answers",
)


@dataclass(frozen=True)
class Pair:
    doc: Doc  # the one set of references that both sides are scored against
    a: Sample
    b: Sample
    score_a: float
    score_b: float

    @property
    def cluster(self) -> str:
        return str(self.doc.get("paper_id") or self.doc.get("dialogue_id") or self.doc["title"])


def common_metric(a: TaskRun, b: TaskRun) -> Metric:
    if a.is_builtin or b.is_builtin:
        return ANSWER_F1
    task = TASKS[a.name if a.name == b.name else a.family]
    return Metric(task.headline, lambda doc, answer: task.scorer(doc, [answer])[task.headline])


def count_questions(run: TaskRun) -> int:
    return len(_by_wording(run)) if run.is_builtin else len(run.samples)


def shared_questions(a: TaskRun, b: TaskRun) -> list[tuple[Doc, Sample, Sample]]:
    if b.is_builtin and not a.is_builtin:
        theirs = _by_wording(b)
        shared = [(s, theirs[key][0]) for s in a.samples if (key := _wording(s)) in theirs]
        return [(ours.doc, ours, builtin) for ours, builtin in shared]
    if a.is_builtin and not b.is_builtin:
        return [(doc, builtin, ours) for doc, ours, builtin in shared_questions(b, a)]
    if a.is_builtin:
        others = _by_wording(b)
        return [
            (_with_references(group + others[key]), group[0], others[key][0])
            for key, group in _by_wording(a).items()
            if key in others
        ]
    by_id = {sample.doc["id"]: sample for sample in b.samples}
    shared = [(s, by_id[s.doc["id"]]) for s in a.samples if s.doc["id"] in by_id]
    # HELM adds references of its own, so take the other side's.
    return [((y if a.name == "quac_helm" else x).doc, x, y) for x, y in shared]


def score_pairs(
    a: TaskRun, b: TaskRun, shared: list[tuple[Doc, Sample, Sample]], metric: Metric
) -> list[Pair]:
    same_scorer = (a.name, a.settings.get("version")) == (b.name, b.settings.get("version"))

    def score(doc: Doc, sample: Sample) -> Any:
        if same_scorer and metric.name in sample.logged:  # absent after --predict_only
            return sample.logged[metric.name]
        return metric.score(doc, sample.answer)

    scored = ((doc, x, y, score(doc, x), score(doc, y)) for doc, x, y in shared)
    return [Pair(*row) for row in scored if None not in row[3:]]


def _wording(sample: Sample) -> Hashable:
    return sample.doc["title"], sample.doc["question"]


def _by_wording(run: TaskRun) -> dict[Hashable, list[Sample]]:
    """Built-in docs have no ids, and repeat a question once for each annotation."""
    groups = defaultdict(list)
    for sample in run.samples:
        groups[_wording(sample)].append(sample)
    return dict(groups)


def _with_references(samples: list[Sample]) -> Doc:
    for sample in samples:
        if "annotator_answers" in sample.doc:
            return sample.doc
    logged = dict.fromkeys(sample.doc["answer"] for sample in samples)
    return samples[0].doc | {"annotator_answers": list(logged)}
