"""A cell's score with its interval, and the ranks within a column."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple, TypeVar

from ...metrics.aggregate import clustered_stderr
from ...metrics.significance import (
    UNBOUNDED,
    Items,
    holm_rejected,
    interval,
    paired_p_value,
    varies,
)
from ...runs.run import Total

Row = TypeVar("Row")


class Estimate(NamedTuple):
    score: float | None
    low: float | None
    high: float | None
    varies: bool
    n: int
    spread: float | None


def estimate(totals: Sequence[Total], values: Items | None, asked: int) -> Estimate:
    """From each draw's total, and the questions of all draws if every one has its samples."""
    scores = [total.value for total in totals if total.value is not None]
    score, errors = fmean(scores) if scores else None, [total.stderr for total in totals]
    stderr: float | str | None = None
    clusters = len(dict(values)) if values else totals[0].clusters
    if values is not None:
        stderr, n = clustered_stderr(values), round(len(values) / len(totals))
    else:
        n = asked if totals[0].n is None else totals[0].n
        if None not in errors:
            stderr = fmean(error or 0.0 for error in errors)
    low = high = None
    if score is not None and isinstance(stderr, float) and varies(stderr):
        figures = [value for _, value in values] if values else [score]
        bounds = (0.0, 1.0) if all(0 <= figure <= 1 for figure in figures) else UNBOUNDED
        low, high = interval(score, stderr, clusters, bounds)
    return Estimate(score, low, high, varies(stderr), n, stdev(scores) if len(scores) > 1 else None)


def ranks(
    scores: Mapping[Row, float], values: Mapping[Row, Items | None], higher_is_better: bool
) -> dict[Row, str]:
    """Each row against the best, by a paired test. Empty if no row is ahead of another."""
    top = (max if higher_is_better else min)(scores.values(), default=0.0)
    leaders = [row for row in scores if math.isclose(scores[row], top, abs_tol=1e-12)]
    if len(leaders) == len(scores):
        return {}
    best = next(filter(None, map(values.get, leaders)), None)
    p_values = {
        row: p
        for row in scores
        if row not in leaders
        and best
        and (own := values[row])
        and (p := paired_p_value(best, own)) is not None
    }
    # The data chose the best row, so any pair of rows might have been the one that is tested.
    worse = holm_rejected(p_values, family=math.comb(len(scores), 2))
    tested = {row: "worse" if row in worse else "tied" for row in p_values}
    return dict.fromkeys(scores, "untested") | tested | dict.fromkeys(leaders, "best")
