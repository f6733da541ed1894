"""From per-question scores to a figure and its standard error.

Sums are exact (`fsum`), so no result depends on the order in which ranks report.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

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
