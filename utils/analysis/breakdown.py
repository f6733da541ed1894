"""Where a difference comes from: splits of the shared questions, and trivial baselines."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from ..helm import NO_ANSWER_REFERENCES
from ..metrics.quac_official import NO_ANSWER, is_unanswerable
from .compare import Comparison
from .pairing import Pair


class Row(NamedTuple):
    label: str
    n: int
    a: float
    b: float


def splits(comparison: Comparison) -> list[Row]:
    groups = defaultdict(list)
    for pair in comparison.pairs:
        for group in _groups_of(pair):
            groups[group].append(pair)
    return [
        Row(label, len(pairs), fmean(p.score_a for p in pairs), fmean(p.score_b for p in pairs))
        for (_, label), pairs in sorted(groups.items())
    ]


def _groups_of(pair: Pair) -> Iterator[tuple[int, str]]:
    """(sort position, label) for each group that the question is in."""
    sides = (pair.a, pair.b)
    reasons = {side.doc.get("cut_reason") for side in sides} - {None, "task_does_not_cut"}
    if reasons:
        yield 0, "cut at the evidence" if "first_evidence" in reasons else "whole paper"
    if any(side.logged.get("trimmed") for side in sides):
        yield 1, "trimmed on either side"
    elif any("trimmed" in side.logged for side in sides):
        yield 1, "not trimmed"
    if "turn" in pair.doc:
        yield 2, "unanswerable" if _is_unanswerable(pair.doc["answers"]) else "answerable"
        yield 3 + pair.doc["turn"], f"turn {pair.doc['turn']}"


def _is_unanswerable(references: list[str]) -> bool:
    return references == NO_ANSWER_REFERENCES or is_unanswerable(references)


def checks(comparison: Comparison) -> list[Row]:
    """What a score should be read against, on the same questions and under the same metric."""
    pairs = comparison.pairs
    if not pairs:
        return []

    def baseline(answers: list[str]) -> float:
        scores = map(comparison.scoring.score, (pair.doc for pair in pairs), answers)
        return fmean(score for score in scores if score is not None)

    abstaining = baseline([NO_ANSWER] * len(pairs))
    return [
        Row(
            "share of empty answers",
            len(pairs),
            fmean(not pair.a.answer for pair in pairs),
            fmean(not pair.b.answer for pair in pairs),
        ),
        Row(f"baseline: always {NO_ANSWER}", len(pairs), abstaining, abstaining),
        Row(
            "baseline: the context's first sentence",
            len(pairs),
            baseline([pair.a.first_sentence for pair in pairs]),
            baseline([pair.b.first_sentence for pair in pairs]),
        ),
    ]
