"""Read each question's context, from a file of contexts or from the rows of a file of replies."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..messages import SeekqaError
from .fields import Record, require_unique
from .files import json_values
from .rows import ID_KEYS, KEYED_VALUE, WRITTEN_LIST, TableRow, read_rows, row_id

CONTEXT_KEYS = ("context", "contexts", "retrieved_contexts", "ctxs")  # ours, RAGAS's and DPR's
RANKED_IDS = "(run)"  # the column of the rows that a ranking becomes
_FILE_KEYS = (*CONTEXT_KEYS, "predicted_evidence", RANKED_IDS, KEYED_VALUE)
# Unlike a model's reply, a context is never a list of numbers, nor a Python dict.
_WRITTEN_DATA = re.compile(r"""\[[-+\d\s.,e]*\]|\{'.*\}""", re.DOTALL)
_LIKE_AN_ID = re.compile(r"(?=.*\d)\S+(?: \S+){0,2}")  # as in 17, d4_c2 or "chunk 3"

_TREC = re.compile(r"(\S+)\s+Q?0\s+(\S+)\s+(\S+)\s+(\S+)(?:\s.*)?", re.IGNORECASE)
_COLBERT = re.compile(r"([^\s,;]+)\s+(\S+)\s+(\d+)(?:\.0)?(?:\s+([-+.\de]+))?", re.IGNORECASE)

Context = list[str] | str  # the texts of a ranking, or one text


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


def read_contexts(path: Path, passages: Mapping[str, str]) -> tuple[dict[str, Context], str, bool]:
    """Each question's context, the file's sha256, and whether it lists only questions with hits.

    `passages` are the data's, by their ids.
    """
    rows, sha256 = read_rows(path, _FILE_KEYS, _ranked_rows)
    ids = []
    for row in rows:
        if not row.fields.keys() & set(_FILE_KEYS) or (identifier := row_id(row)) is None:
            row.fail(
                f"not a row of contexts. Its columns are {list(row.fields)[:40]}",
                f"A row needs an id ({' or '.join(ID_KEYS)}) and a `context`.",
            )
        ids.append(identifier)
    require_unique(ids, "question", str(path))
    contexts = {}
    for key, row, context in zip(ids, rows, contexts_in(rows, _FILE_KEYS, passages), strict=True):
        if context is None:
            row.fail(
                "its context is missing",
                "Give a text or a list of texts. For no passage at all, give [] in JSON.",
            )
        contexts[key] = context
    return contexts, sha256, any(RANKED_IDS in row.fields for row in rows)


def contexts_in(
    rows: Sequence[Record], keys: Sequence[str], passages: Mapping[str, str]
) -> list[Context | None]:
    """Each row's context, under the first of `keys` that it has, with texts in place of ids."""
    contexts = [_as_list_if_ids(_context(row, keys), passages) for row in rows]
    items = [
        (row, item)
        for row, context in zip(rows, contexts, strict=True)
        for item in (context.splitlines() if isinstance(context, str) else context or [])
    ]
    texts = set(passages.values())
    others = [(row, item) for row, item in items if item not in passages and item not in texts]
    strays = [
        pair for pair in others if RANKED_IDS in pair[0].fields or _LIKE_AN_ID.fullmatch(pair[1])
    ]
    # One such item among many texts may be a short text. Among ids, it is an id.
    if strays and (2 * len(strays) > len(items) or any(item in passages for _, item in items)):
        row, item = strays[0]
        row.fail(
            f"{item!r} looks like an id, but no passage of this data has it",
            "Give texts, or the `passage_ids` of `seekqa export` on the same data and split.",
        )
    return [
        [passages.get(item, item) for item in context] if isinstance(context, list) else context
        for context in contexts
    ]


def _as_list_if_ids(context: Context | None, passages: Mapping[str, str]) -> Context | None:
    """A cell of a CSV can hold a ranking only as ids with white space between them."""
    words = context.split() if isinstance(context, str) else []
    return words if words and all(word in passages for word in words) else context


def _context(row: Record, keys: Sequence[str]) -> Context | None:
    key = next((key for key in keys if key in row.fields), keys[0])
    if row.fields.get(key) is None or (isinstance(row, TableRow) and not row.fields[key]):
        return None
    value = row.get(key, str | list, "a text or a list of texts")
    if isinstance(value, list):
        if value and all(isinstance(item, dict) for item in value):
            return [item.text("text") for item in row.children(key, key)]
        return row.texts(key)
    if WRITTEN_LIST.fullmatch(value) or _WRITTEN_DATA.fullmatch(value):
        row.fail(
            f"the field {key!r} holds a list that was written as text, as a CSV does",
            "Save the file as JSON Lines, or join the texts or ids by line feeds.",
        )
    return row.text(key)
