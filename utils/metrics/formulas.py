"""One answer against its references: token F1, exact match, and the upstream programs' rules."""

import operator
import re
import string
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import combinations

Tokenize = Callable[[str], list[str]]

_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_SQUAD_MARKS = re.compile(f"[{re.escape(string.punctuation)}]")
_TRIVIAQA_MARKS = re.compile(f"[{re.escape(string.punctuation)}\u2018\u2019\u00b4]")


# A reference is scored against several answers and baselines in turn.
@lru_cache(maxsize=2**16)
def squad_tokens(text: str) -> list[str]:
    """Punctuation is deleted, so "F-1" is one token."""
    return _ARTICLES.sub(" ", _SQUAD_MARKS.sub("", text.lower())).split()


@lru_cache(maxsize=2**16)
def triviaqa_tokens(text: str) -> list[str]:
    """Punctuation becomes a space, so "F-1" is two tokens."""
    return _ARTICLES.sub(" ", _TRIVIAQA_MARKS.sub(" ", text.lower())).split()


def token_f1(answer: Sequence[str], reference: Sequence[str]) -> float:
    if not (common := set(answer).intersection(reference)):
        return 0.0
    shared = sum(min(answer.count(token), reference.count(token)) for token in common)
    # Not the shorter 2s/(a+r): HEQ compares F1s, so they must round as the authors' do.
    precision, recall = shared / len(answer), shared / len(reference)
    return 2 * precision * recall / (precision + recall)


def best_f1(answer: str, references: Iterable[str], tokenize: Tokenize) -> float:
    tokens = tokenize(answer)
    return max(token_f1(tokens, tokenize(reference)) for reference in references)


def exact_match(answer: str, references: Iterable[str], tokenize: Tokenize) -> float:
    return float(bool(answer) and tokenize(answer) in map(tokenize, references))


_FIRST_CLAUSE = re.compile(r"[^\n.,]*")
_MARKS = re.compile(r"[^\w\s]")
_ARTICLES_IN_ANY_CASE = re.compile(_ARTICLES.pattern, re.IGNORECASE)


def opencompass_acc(reply: str, spans: Iterable[str]) -> float:
    """OpenCompass's `TriviaQAEvaluator`: a substring test, oddities included."""
    answer = reply.strip().partition("\n")[0].lower()
    for lead_in in ("answer is", "a:", "answer:"):
        answer = answer.rpartition(lead_in)[2]
    answer = _clean(answer.strip())
    # A span that cleans to nothing is a substring of every reply, there as here.
    return float(any(_clean(span).lower() in answer for span in spans))


def _clean(text: str) -> str:
    clause = _FIRST_CLAUSE.findall(text)[0]
    return " ".join(_ARTICLES_IN_ANY_CASE.sub("", _MARKS.sub("", clause)).split())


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
