"""Read a retriever's output."""

import math
import re
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from ..messages import SeekqaError
from .fields import Record
from .files import json_values

RANKED_IDS = "(run)"  # the column of the rows that a ranking becomes

_TREC = re.compile(r"(\S+)\s+Q?0\s+(\S+)\s+(\S+)\s+(\S+)(?:\s.*)?", re.IGNORECASE)
_COLBERT = re.compile(r"([^\s,;]+)\s+(\S+)\s+(\d+)(?:\.0)?(?:\s+([-+.\de]+))?", re.IGNORECASE)


class Hit(NamedTuple):
    passage: str
    rank: float
    score: float


def _ranked_rows(text: str, name: str) -> list[Record] | None:
    """A row for each question of a TREC run, of ColBERT's ranking, or of BEIR's nested JSON."""
    if re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', text):
        return _nested_rows(json_values(text, name), name)
    lines = [
        (number, line.replace('"', "").strip())
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    forms = (form for form in (_TREC, _COLBERT) for _, line in lines[:1] if form.fullmatch(line))
    if text.lstrip()[:1] in "{[" or not (form := next(forms, None)):
        return None
    hits: dict[str, dict[str, Hit]] = defaultdict(dict)
    for number, line in lines:
        try:
            question, passage, rank, score = form.fullmatch(line).groups("0")  # type: ignore[union-attr]
            hit = Hit(passage, float(rank) if rank.isdecimal() else 0, float(score))
            if math.isnan(hit.score):
                raise ValueError
        except (AttributeError, ValueError):
            fields = "qid Q0 docid rank score tag" if form is _TREC else "qid docid rank score"
            raise SeekqaError(
                f"{name}: line {number} is not `{fields}`, as the first is."
            ) from None
        if hits[question].setdefault(passage, hit) is not hit:
            raise SeekqaError(f"{name}: line {number} ranks {passage!r} again. Remove the line.")
    return [_in_order(question, [*own.values()], name) for question, own in hits.items()]


def _in_order(question: str, hits: list[Hit], name: str) -> Record:
    """By score, then by rank, and then as trec_eval does, by falling id."""
    hits.sort(key=lambda hit: (hit.score, -hit.rank, hit.passage), reverse=True)
    for better, worse in pairwise(hits):
        if better.rank > worse.rank:
            raise SeekqaError(
                f"{name}: for question {question!r}, {worse.passage} is ahead by its rank, but "
                f"{better.passage} by its score. If the scores are distances, negate them. If the "
                "ranks mean nothing, set them all to 0."
            )
    return Record({"id": question, RANKED_IDS: [hit.passage for hit in hits]}, name)


def _nested_rows(values: list[Any], name: str) -> list[Record] | None:
    runs = {key: own for value in values for key, own in value.items()}
    scores = (own.values() if isinstance(own, dict) else [own] for own in runs.values())
    if not all(type(score) in (int, float) and score == score for own in scores for score in own):
        return None
    ranked = {key: sorted(own, key=own.get, reverse=True) for key, own in runs.items()}
    return [Record({"id": key, RANKED_IDS: ids}, name) for key, ids in ranked.items()]
