"""The QuAC authors' scores for one question."""

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

from .overlap import squad_tokens, token_f1

NO_ANSWER = "CANNOTANSWER"
MIN_HUMAN_F1 = 0.4


def is_unanswerable(references: Sequence[str]) -> bool:
    return 2 * references.count(NO_ANSWER) >= len(references)


def system_f1(answer: str, references: Sequence[str]) -> float:
    """Leave each reference out in turn, as the human who wrote it is scored without it."""
    if is_unanswerable(references):
        return float(answer == NO_ANSWER)
    tokens = squad_tokens(answer)
    scores = [token_f1(tokens, span) for span in _spans(references)]
    if len(scores) == 1:
        return scores[0]
    return _average([max(scores[:i] + scores[i + 1 :]) for i in range(len(scores))])


def human_f1(references: Sequence[str]) -> float:
    """The mean of each reference's best F1 against the others."""
    spans = _spans(references)
    if is_unanswerable(references) or len(spans) == 1:
        return 1.0
    best = [0.0] * len(spans)
    for i, j in combinations(range(len(spans)), 2):
        score = token_f1(spans[i], spans[j])
        best[i], best[j] = max(best[i], score), max(best[j], score)
    return _average(best)


def _spans(references: Sequence[str]) -> list[list[str]]:
    return [squad_tokens(reference) for reference in references if reference != NO_ANSWER]


def _average(values: list[float]) -> float:
    # Plain left-to-right addition: from Python 3.12 `sum` rounds otherwise, which moves HEQ ties.
    total: float = reduce(operator.add, values)
    return total / len(values)
