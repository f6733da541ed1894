"""Read each question's context, from a file of contexts or from the rows of a file of replies."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from .fields import Record, require_unique
from .retrieval_runs import RANKED_IDS, _ranked_rows
from .rows import ID_KEYS, KEYED_VALUE, read_rows, row_id
from .tables import WRITTEN_LIST, TableRow

CONTEXT_KEYS = ("context", "contexts", "retrieved_contexts", "ctxs")  # ours, RAGAS's and DPR's
_FILE_KEYS = (*CONTEXT_KEYS, "predicted_evidence", RANKED_IDS, KEYED_VALUE)
# Unlike a model's reply, a context is never a list of numbers, nor a Python dict.
_WRITTEN_DATA = re.compile(r"""\[[-+\d\s.,e]*\]|\{'.*\}""", re.DOTALL)
_LIKE_AN_ID = re.compile(r"(?=.*\d)\S+(?: \S+){0,2}")  # as in 17, d4_c2 or "chunk 3"

Context = list[str] | str  # the texts of a ranking, or one text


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
