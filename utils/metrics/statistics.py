"""From the scores of clustered questions to means, standard errors, intervals and paired tests.

Sums are exact (`fsum`), so no result depends on the order in which ranks report.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeVar

from scipy.special import stdtr, stdtrit  # Student's t; scipy.stats is a second slower to import

UNDEFINED: Literal["N/A"] = "N/A"  # what lm-eval's table prints and JSON can hold
Figure = float | Literal["N/A"]
TurnOutcome = tuple[str, int, bool]  # dialogue id, its number of turns, whether this turn passed


def mean(values: Iterable[float | None]) -> Figure:
    """The mean of the questions that count."""
    counted = [value for value in values if value is not None]
    return math.fsum(counted) / len(counted) if counted else UNDEFINED


def clustered_stderr(items: Iterable[tuple[str, float | None]]) -> Figure:
    """The cluster-robust standard error of the mean of (cluster, value) pairs."""
    clusters = defaultdict(list)
    for cluster, value in items:
        if value is not None:
            clusters[cluster].append(value)
    if len(clusters) < 2:
        return UNDEFINED
    size = sum(map(len, clusters.values()))
    centre = math.fsum(value for values in clusters.values() for value in values) / size
    residuals = [math.fsum(value - centre for value in values) for values in clusters.values()]
    correction = len(clusters) / (len(clusters) - 1)
    return math.sqrt(correction * math.fsum(residual**2 for residual in residuals)) / size


def heq_d(turns: Iterable[TurnOutcome]) -> Figure:
    """The share of whole dialogues in which every turn passed."""
    return mean(whole_dialogues(turns).values())


def heq_d_stderr(items: Iterable[tuple[str, TurnOutcome]]) -> Figure:
    return clustered_stderr(whole_dialogues(turn for _, turn in items).items())


def whole_dialogues(turns: Iterable[TurnOutcome]) -> dict[str, float]:
    """For each dialogue with all its turns, 1 if every one passed."""
    outcomes = defaultdict(list)
    for dialogue, num_turns, passed in turns:
        outcomes[dialogue, num_turns].append(passed)
    return {
        dialogue: float(all(passes))
        for (dialogue, num_turns), passes in outcomes.items()
        if len(passes) == num_turns
    }


Items = Sequence[tuple[str, float]]  # each question's cluster and value
Interval = tuple[float, float]
Key = TypeVar("Key")

ALPHA = 0.05
UNBOUNDED = (-math.inf, math.inf)
_ROUNDING = 1e-12


def mean_of_items(items: Items) -> float | None:
    """The mean of the questions' values, or None if there are none."""
    return math.fsum(value for _, value in items) / len(items) if items else None


def varies(stderr: float | str | None) -> bool:
    """False only if the error is known to be zero, when an interval would feign certainty."""
    return not isinstance(stderr, float) or stderr > _ROUNDING


def interval(centre: float, stderr: float, clusters: int | None, bounds: Interval) -> Interval:
    """95%, by Student's t with C-1 degrees of freedom; by the normal law if C is not known."""
    margin = float(stdtrit(clusters - 1 if clusters else 1e12, 1 - ALPHA / 2)) * stderr
    return max(bounds[0], centre - margin), min(bounds[1], centre + margin)


def paired_p_value(a: Items, b: Items) -> float | None:
    """Two-sided, for equal means. Sides are paired by cluster, so their draws may differ."""
    residuals: dict[str, float] = defaultdict(float)
    difference = 0.0
    for sign, items in ((1, a), (-1, b)):
        centre = math.fsum(value for _, value in items) / len(items)
        difference += sign * centre
        for cluster, value in items:
            residuals[cluster] += sign * (value - centre) / len(items)
    if (clusters := len(residuals)) < 2:
        return None
    stderr = math.sqrt(clusters / (clusters - 1) * math.fsum(r**2 for r in residuals.values()))
    if not varies(stderr):  # every cluster differs alike, which a sign test can still weigh
        return 1.0 if abs(difference) <= _ROUNDING else 0.5 ** (clusters - 1)
    return 2 * float(stdtr(clusters - 1, -abs(difference) / stderr))


def holm_rejected(p_values: Mapping[Key, float], family: int) -> set[Key]:
    """Holm's step-down rule, which holds the chance of any false rejection to ALPHA.

    `family` is the number of tests that could have been made, of which these are some.
    """
    rejected: set[Key] = set()
    for key in sorted(p_values, key=p_values.__getitem__):
        if p_values[key] > ALPHA / (family - len(rejected)):
            break
        rejected.add(key)
    return rejected
