"""Read each question's context, from a file of contexts or from the rows of a file of replies.

A context is what the model is shown in place of the whole paper: one text, or a ranking of
passages. A file may give a passage by its text or by its id. Throughout, `passages` maps the id of
each passage of the data to its text.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .fields import Record, is_list_of_objects, require_unique
from .retrieval_runs import RANKED_IDS, ranked_rows, ranked_table
from .rows import ID_KEYS, KEYED_VALUE, read_rows, row_id
from .tables import WRITTEN_LIST, TableRow

# The columns that may hold a context: our own names, RAGAS's and DPR's.
CONTEXT_KEYS = ("context", "contexts", "retrieved_contexts", "ctxs")
# A file of contexts may also be a prediction of evidence, a retriever's output or a plain mapping.
_FILE_KEYS = (*CONTEXT_KEYS, "predicted_evidence", RANKED_IDS, KEYED_VALUE)

# The print-out of a list of numbers, `[3, 17]`, or of a Python dict, `{'p3': 0.9}`. A model might
# reply so, but a context that looks like this was data before a CSV made it text.
_WRITTEN_DATA = re.compile(r"""\[[-+\d\s.,e]*\]|\{'.*\}""", re.DOTALL)
# One to three words with a digit among them, as in "17", "d4_c2" or "chunk 3". Few passages are so
# short, and few ids lack a digit.
_LIKE_AN_ID = re.compile(r"(?=.*\d)\S+(?: \S+){0,2}")

Context = list[str] | str  # the texts of a ranking, or one text


class ContextFile(NamedTuple):
    """What a file of contexts holds."""

    by_question_id: dict[str, Context]
    sha256: str
    # A retriever's output leaves out a question for which it found nothing. Other files must not.
    lists_only_hits: bool


def read_contexts(path: Path, passages: Mapping[str, str]) -> ContextFile:
    """Read a file in which every row has a question's id and its context."""
    rows, sha256 = read_rows(path, _FILE_KEYS, own_form=ranked_rows)
    has_contexts = any(row.first_key(_FILE_KEYS) for row in rows)
    if not has_contexts:
        rows = ranked_table(rows, str(path)) or rows
    question_ids = [_id_of_context_row(row) for row in rows]
    require_unique(question_ids, "question", str(path))

    contexts = contexts_in(rows, _FILE_KEYS, passages)
    by_question_id = {}
    for question_id, row, context in zip(question_ids, rows, contexts, strict=True):
        if context is None:
            row.fail(
                "its context is missing",
                "Give a text or a list of texts. For no passage at all, give [] in JSON.",
            )
        by_question_id[question_id] = context
    lists_only_hits = any(RANKED_IDS in row.fields for row in rows)
    return ContextFile(by_question_id, sha256, lists_only_hits)


def _id_of_context_row(row: Record) -> str:
    """Return the row's question id, or refuse a row that lacks an id or a column of contexts."""
    if row.first_key(_FILE_KEYS) is not None:
        question_id = row_id(row)
        if question_id is not None:
            return question_id
    row.fail(
        f"not a row of contexts. Its columns are {list(row.fields)[:40]}",
        f"A row needs an id ({' or '.join(ID_KEYS)}) and a `context`.",
    )


def contexts_in(
    rows: Sequence[Record], keys: Sequence[str], passages: Mapping[str, str]
) -> list[Context | None]:
    """Return each row's context, with texts in place of passage ids, or None if it has none.

    The context is in the first of the columns `keys` that the row has.
    """
    contexts = []
    for row in rows:
        context = given_context(row, keys)
        if isinstance(context, str):
            context = _split_if_ids(context, passages)
        contexts.append(context)
    _refuse_unknown_ids(rows, contexts, passages)
    return [with_texts_for_ids(context, passages) for context in contexts]


def given_context(row: Record, keys: Sequence[str]) -> Context | None:
    """Return the row's context as the file has it, or None if it has none."""
    key = row.first_key(keys)
    if key is None or row.fields[key] is None:
        return None
    if isinstance(row, TableRow) and not row.fields[key]:  # a CSV writes null as an empty cell
        return None

    value = row.get(key, str | list, "a text or a list of texts")
    if is_list_of_objects(value):  # as DPR writes them: [{"title": ..., "text": ...}]
        return [passage.text("text") for passage in row.children(key, noun=key)]
    if isinstance(value, list):
        return row.texts(key)
    if WRITTEN_LIST.fullmatch(value) or _WRITTEN_DATA.fullmatch(value):
        row.fail(
            f"the field {key!r} holds a list that was written as text, as a CSV does",
            "Save the file as JSON Lines, or join the texts or ids by line feeds.",
        )
    return row.text(key)


def _split_if_ids(text: str, passages: Mapping[str, str]) -> Context:
    """Return the text's words if they are all passage ids, and else the text as it is.

    Ids with white space between them are the only way for a cell of a CSV to hold a ranking.
    """
    words = text.split()
    if words and all(word in passages for word in words):
        return words
    return text


def _refuse_unknown_ids(
    rows: Sequence[Record], contexts: Sequence[Context | None], passages: Mapping[str, str]
) -> None:
    """Raise an error if the contexts name passages by ids that the data does not have.

    The model would be shown such an id as if it were a passage. But an item such as "Table 2" may
    just be a short text, so the rest of the file decides. Among many texts it is taken for a text.
    It is taken for an id if the file has a real id too, or if most of its items look like ids.
    """
    passage_texts = set(passages.values())
    item_count = 0
    has_real_id = False
    suspects: list[tuple[Record, str]] = []
    for row, context in zip(rows, contexts, strict=True):
        holds_only_ids = RANKED_IDS in row.fields
        for item in _items_of(context):
            item_count += 1
            if item in passages:
                has_real_id = True
            elif item in passage_texts:
                continue
            elif holds_only_ids or _LIKE_AN_ID.fullmatch(item):
                suspects.append((row, item))

    most_are_suspects = len(suspects) > item_count / 2
    if suspects and (has_real_id or most_are_suspects):
        row, item = suspects[0]
        row.fail(
            f"{item!r} looks like an id, but no passage of this data has it",
            "Give texts, or the `passage_ids` of `seekqa export` on the same data and split.",
        )


def _items_of(context: Context | None) -> list[str]:
    """Return the entries of a ranking, or the lines of a text."""
    if context is None:
        return []
    if isinstance(context, str):
        return context.splitlines()
    return context


def with_texts_for_ids(context: Context | None, passages: Mapping[str, str]) -> Context | None:
    if isinstance(context, list):
        return [passages.get(item, item) for item in context]
    return context
