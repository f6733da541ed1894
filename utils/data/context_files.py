"""Read a file that gives each question its context."""

from pathlib import Path

from .fields import Record, require_unique
from .rows import ID_KEYS, KEYED_VALUE, read_rows, row_id

_CONTEXT_KEYS = ("context", "predicted_evidence", KEYED_VALUE)


def read_contexts(path: Path) -> tuple[dict[str, list[str]], str]:
    """Each question's texts, and the file's sha256."""
    rows, sha256 = read_rows(path, _CONTEXT_KEYS)
    found = []
    for row in rows:
        key = next((key for key in _CONTEXT_KEYS if key in row.fields), None)
        if key is None or (identifier := row_id(row)) is None:
            row.fail(
                f"not a row of contexts. Its columns are {list(row.fields)[:40]}",
                f"A row needs an id ({' or '.join(ID_KEYS)}) and a `context`.",
            )
        found.append((identifier, context_texts(row, key)))
    require_unique((identifier for identifier, _ in found), "question", str(path))
    return dict(found), sha256


def context_texts(row: Record, key: str) -> list[str]:
    """A context is a text or a list of texts."""
    value = row.get(key, str | list, "a text or a list of texts")
    if isinstance(value, list):
        return row.texts(key)
    if value.startswith(("['", '["')) and value.endswith(("']", '"]')):
        row.fail(
            f"the field {key!r} holds a list that was written as text, as a CSV does",
            "Save the file as JSON Lines, or join the texts by line feeds.",
        )
    return [row.text(key)]
