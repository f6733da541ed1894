"""TREC's formats for rankings and for relevance judgements."""

import math
import re
from collections import defaultdict

from ..messages import SeekqaError
from .fields import Record

RANKED_IDS = "(run)"  # the column of the rows that a run becomes

_FIRST_LINE = re.compile(r"\s*[^\s,;]+[ \t]+Q?0(?:[ \t]+\S+){3,4}[ \t]*(?:[\r\n]|$)", re.IGNORECASE)


def is_run(text: str) -> bool:
    return bool(_FIRST_LINE.match(text))


def run_rows(text: str, name: str) -> list[Record]:
    """A row for each question. Like trec_eval, it orders by score and then by id, both falling."""
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            question, _, passage, _, word, _ = line.split()
            if math.isnan(score := float(word)):
                raise ValueError
        except ValueError:
            raise SeekqaError(
                f"{name}: line {number} is not `qid Q0 docid rank score tag`, as in a TREC run."
            ) from None
        if passage in scores[question]:
            raise SeekqaError(f"{name}: line {number} ranks {passage!r} again. Remove the line.")
        scores[question][passage] = score
    return [
        Record(
            {"id": question, RANKED_IDS: sorted(own, key=lambda key: (own[key], key))[::-1]}, name
        )
        for question, own in scores.items()
    ]


def qrels_line(question: str, passage: str) -> str:
    if len(question.split()) != 1:
        raise SeekqaError(f"The question id {question!r} has white space, which qrels cannot hold.")
    return f"{question} 0 {passage} 1"
