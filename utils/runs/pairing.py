"""Find the questions that two tasks share, and score both sides of each under one metric."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from ..messages import SeekqaError
from ..protocols.scoring import Doc, Metric
from .samples import Sample
from .saved import TaskRun


class IncomparableError(SeekqaError):
    pass


@dataclass(frozen=True)
class Pair:
    doc: Doc  # the one set of references that both sides are scored against
    a: Sample
    b: Sample
    score_a: float
    score_b: float


def common_metric(a: TaskRun, b: TaskRun) -> tuple[str, Metric | None]:
    """Its name, and its formula if the pack has one that is not simply a scorer's value."""
    first, second = a.description, b.description
    if first.corpus != second.corpus:
        raise IncomparableError(
            f"{a.name} and {b.name} are on different data sets, so they have no shared questions. "
            "Pick two QASPER tasks or two QuAC tasks."
        )
    by_values = first.scorer == second.scorer or not (first.packs_scorer and second.packs_scorer)
    if by_values and not (first.per_annotation or second.per_annotation):
        for name in first.averaged:
            if name in second.averaged:
                metric = first.scoring.metric if first.scorer == second.scorer else None
                return name, metric if metric and metric.name == name else None
    if (metric := first.scoring.common_metric) and metric == second.scoring.common_metric:
        return metric.name, metric
    raise IncomparableError(
        f"{a.name} and {b.name} have no metric in common, so nothing can be subtracted."
    )


def count_questions(run: TaskRun) -> int:
    return len(_by_wording(run)) if run.description.per_annotation else len(run.samples)


def shared_questions(a: TaskRun, b: TaskRun) -> list[tuple[Doc, Sample, Sample]]:
    if a.description.per_annotation and b.description.per_annotation:
        others = _by_wording(b)
        return [
            (_with_references(group + others[key]), group[0], others[key][0])
            for key, group in _by_wording(a).items()
            if key in others
        ]
    if a.description.per_annotation:
        return [(doc, theirs, ours) for doc, ours, theirs in shared_questions(b, a)]
    if b.description.per_annotation:
        theirs = _by_wording(b)
        return [(s.doc, s, theirs[key][0]) for s in a.samples if (key := _wording(s)) in theirs]
    by_id = {sample.doc["id"]: sample for sample in b.samples}
    shared = [(s, by_id[s.doc["id"]]) for s in a.samples if s.doc["id"] in by_id]
    return [((y if a.description.scoring.adds_references else x).doc, x, y) for x, y in shared]


def score_pairs(a: TaskRun, b: TaskRun, shared: list[tuple[Doc, Sample, Sample]]) -> list[Pair]:
    name, metric = common_metric(a, b)
    first, second = a.description, b.description
    alike = all(
        first.parts.get(key) == second.parts.get(key) for key in ("process_results", "version")
    )
    own_scorer = not (first.packs_scorer and second.packs_scorer)

    def score(run: TaskRun, doc: Doc, sample: Sample) -> Any:
        if own_scorer:
            return value_of(run, sample, name)
        if alike and name in sample.logged and sample.doc.get("answers") == doc.get("answers"):
            return sample.logged[name]
        return rescore(run, doc, sample, name, metric)

    scored = ((doc, x, y, score(a, doc, x), score(b, doc, y)) for doc, x, y in shared)
    return [Pair(*row) for row in scored if None not in row[3:]]


def value_of(run: TaskRun, sample: Sample, name: str) -> Any:
    """As logged. It is absent after --predict_only, and from runs older than the metric."""
    return sample.logged[name] if name in sample.logged else rescore(run, sample.doc, sample, name)


def rescore(run: TaskRun, doc: Doc, sample: Sample, name: str, metric: Metric | None = None) -> Any:
    scorer = run.description.packs_scorer
    if scorer is None:
        raise IncomparableError(
            f"{run.name} in {run.where} has a scorer of its own, and its samples hold no {name}. "
            "Run it without --predict_only, or use `seekqa score --include_path`."
        )
    try:
        if metric:
            return metric.score(doc, sample.answer) if metric.counts(doc) else None
        return scorer(doc, [sample.reply]).get(name)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise IncomparableError(
            f"{run.name} in {run.where} cannot be scored with {name}: a field of its docs is "
            f"missing or damaged ({error!r})."
        ) from None


def _wording(sample: Sample) -> Hashable:
    return sample.doc["title"], sample.doc["question"]


def _by_wording(run: TaskRun) -> dict[Hashable, list[Sample]]:
    groups = defaultdict(list)
    for sample in run.samples:
        groups[_wording(sample)].append(sample)
    return dict(groups)


def _with_references(samples: list[Sample]) -> Doc:
    """A stock run lacks the field that the pack adds."""
    for sample in samples:
        if "annotator_answers" in sample.doc:
            return sample.doc
    logged = dict.fromkeys(sample.doc["answer"] for sample in samples)
    return samples[0].doc | {"annotator_answers": list(logged)}
