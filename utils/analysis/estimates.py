"""A score or a difference of scores, with its 95% interval."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from ..metrics.statistics import (
    UNBOUNDED,
    Interval,
    Items,
    clustered_stderr,
    interval,
    mean_of_items,
    varies,
)
from ..saved.pairing import Pair
from ..saved.run import Total


class Estimate(NamedTuple):
    """The interval's ends are None for fewer than two clusters, or if those do not vary."""

    score: float | None
    low: float | None
    high: float | None
    varies: bool
    n: int  # the questions that count
    spread: float | None = None  # the standard deviation between draws, if there are several


def estimate_of(values: Items) -> Estimate:
    """The mean of some questions' values."""
    bounds = (0.0, 1.0) if _are_shares([value for _, value in values]) else UNBOUNDED
    return _of_values(values, bounds)


def side_values(pairs: Sequence[Pair], side: int) -> Items:
    """One side's cluster and score, for each question that counts on every side."""
    return [(pair.cluster, pair.scores[side] or 0.0) for pair in pairs if pair.counts]


def differences_in(pairs: Sequence[Pair]) -> Items:
    """The cluster, and A's score minus B's, for each question that counts on both sides."""
    both = zip(side_values(pairs, 0), side_values(pairs, 1), strict=True)
    return [(cluster, of_a - of_b) for (cluster, of_a), (_, of_b) in both]


def estimate_of_difference(pairs: Sequence[Pair]) -> Estimate:
    """The mean of A minus B. A difference of two shares cannot lie outside -1 to 1."""
    scores = [score for side in (0, 1) for _, score in side_values(pairs, side)]
    return _of_values(differences_in(pairs), (-1.0, 1.0) if _are_shares(scores) else UNBOUNDED)


def _of_values(values: Items, bounds: Interval) -> Estimate:
    score = mean_of_items(values)
    stderr = clustered_stderr(values)
    low, high = _ends(score, stderr, count_clusters(values), bounds)
    return Estimate(score, low, high, varies(stderr), len(values))


def estimate_of_draws(totals: Sequence[Total], values: Items | None, asked: int) -> Estimate:
    """The mean of one run's total, or of those of several draws.

    `values` are those of all draws' questions together, if every draw has its samples. Without
    them, the interval comes from the reported errors. `asked` is a draw's number of questions.
    """
    scores = [total.value for total in totals if total.value is not None]
    score = fmean(scores) if scores else None
    stderr: float | str | None
    if values is not None:
        stderr = clustered_stderr(values)
        n = round(len(values) / len(totals))
    else:
        errors = [total.stderr for total in totals if total.stderr is not None]
        stderr = fmean(errors) if len(errors) == len(totals) else None
        n = asked if totals[0].n is None else totals[0].n

    clusters = count_clusters(values) if values else totals[0].clusters
    known_values = [value for _, value in values] if values else [score or 0.0]
    bounds = (0.0, 1.0) if _are_shares(known_values) else UNBOUNDED
    low, high = _ends(score, stderr, clusters, bounds)
    spread = stdev(scores) if len(scores) > 1 else None
    return Estimate(score, low, high, varies(stderr), n, spread)


def count_clusters(values: Items) -> int:
    return len({cluster for cluster, _ in values})


def _ends(
    score: float | None, stderr: float | str | None, clusters: int | None, bounds: Interval
) -> Interval | tuple[None, None]:
    if score is None or not isinstance(stderr, float) or not varies(stderr):
        return None, None
    return interval(score, stderr, clusters, bounds)


def _are_shares(values: Sequence[float]) -> bool:
    return all(0 <= value <= 1 for value in values)
