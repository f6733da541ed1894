"""OpenCompass's `TriviaQAEvaluator`: a substring test, oddities included."""

import re
from collections.abc import Iterable

_FIRST_CLAUSE = re.compile(r"[^\n.,]*")
_MARKS = re.compile(r"[^\w\s]")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b", re.IGNORECASE)


def opencompass_acc(reply: str, spans: Iterable[str]) -> float:
    answer = reply.strip().partition("\n")[0].lower()
    for lead_in in ("answer is", "a:", "answer:"):
        answer = answer.rpartition(lead_in)[2]
    answer = _clean(answer.strip())
    # A span that cleans to nothing is a substring of every reply, there as here.
    return float(any(_clean(span).lower() in answer for span in spans))


def _clean(text: str) -> str:
    clause = _FIRST_CLAUSE.findall(text)[0]
    return " ".join(_ARTICLES.sub("", _MARKS.sub("", clause)).split())
