"""Read the rows of a user's file, in any form that JSON tools, pandas or a spreadsheet write."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..messages import SeekqaError
from .fields import Record, numbered, require_unique, rows_of
from .files import json_values, read_file
from .tables import _table_rows

ID_KEYS = ("id", "qid", "question_id")
KEYED_VALUE = "(value)"  # the column of a file that is one mapping from ids to values


def read_rows(
    path: Path, value_keys: Collection[str], own_form: Callable[[str, str], Any] = lambda *_: None
) -> tuple[list[Record], str]:
    """The rows and the file's sha256. `value_keys` are the columns that the caller looks for.

    `own_form` makes rows of a text and its name, if it has a form that only the caller knows.
    """
    content = read_file(path, parse=lambda *file: own_form(*file) or _json_or_table(*file))
    return _as_rows(content.values, str(path), value_keys), content.sha256


def read_rewrites(path: Path) -> tuple[dict[str, str], str]:
    """Each question's new wording, and the file's sha256."""
    keys, pairs = ("rewrite", "question", KEYED_VALUE), []
    rows, sha256 = read_rows(path, keys)
    for row in rows:
        fields = row.fields = {name.lower(): value for name, value in row.fields.items()}
        if "quac_dialog_id" in fields:  # CANARD's, whose turns count from 1
            if not (turn := row.reply("question_no").removesuffix(".0")).isdecimal():
                row.fail(f"its Question_no is {turn!r}, and no number")
            fields["id"] = f"{row.text('quac_dialog_id')}_q#{int(turn) - 1}"
        key, identifier = next((key for key in keys if key in fields), None), row_id(row)
        if not (key and identifier and row.reply(key).strip()):
            row.fail("it lacks an id or a text", "A row needs `id`, and `question` or `rewrite`.")
        pairs.append((identifier, row.reply(key)))
    require_unique((identifier for identifier, _ in pairs), "question", str(path))
    return dict(pairs), sha256


def given_rows(rows: Any, name: str) -> list[Record]:
    """The rows of a DataFrame, or of any iterable of mappings."""
    if hasattr(rows, "reset_index"):
        if rows.index.name in ID_KEYS and rows.index.name not in rows:
            rows = rows.reset_index()
        rows = json.loads(rows.to_json(orient="records"))  # which makes plain values of numpy's
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise SeekqaError(f"Give a file, a list of rows or a DataFrame, not {type(rows).__name__}.")
    return numbered(
        (dict(row) if isinstance(row, Mapping) else row for row in rows), f"{name}: row"
    )


def _as_rows(values: list[Any], name: str, value_keys: Collection[str]) -> list[Record]:
    if not values or isinstance(values[0], Record):
        return values
    whole = values[0] if len(values) == 1 else None
    if isinstance(whole, dict) and whole:
        if isinstance(whole.get("data"), list):
            return _from_pandas_layout(Record(whole, name))
        if all(isinstance(row, dict) for row in whole.values()):
            return _from_nested(whole, name, value_keys)
        if not whole.keys() & {*ID_KEYS, *value_keys}:
            return [Record({"id": key, KEYED_VALUE: whole[key]}, name) for key in whole]
    return numbered(rows_of(values), f"{name}: record")


def row_id(row: Record) -> str | None:
    """The row's question id, which later errors then name."""
    if (key := next((key for key in ID_KEYS if key in row.fields), None)) is None:
        return None
    identifier = row.reply(key).strip() or row.fail(f"the field {key!r} is empty")
    row.where += f" (id {identifier!r})"
    return identifier


def _json_or_table(text: str, name: str) -> list[Any]:
    if text.lstrip()[:1] in ("{", "[", ""):
        return json_values(text, name)
    first, second, *_ = [*text.lstrip()[:9999].splitlines(), ""]
    if second.startswith(("{", "[{")) or first.startswith("```"):
        raise SeekqaError(
            f"{name}: line 1 is not JSON, though what follows is: {first[:60]!r}. Remove it."
        )
    return _table_rows(text, name)


def _from_pandas_layout(table: Record) -> list[Record]:
    """pandas' orient="table", or orient="split" of a frame or a series."""
    fields, data = table.fields, table.fields["data"]
    if "columns" in fields:
        columns = [str(name) for name in table.get("columns", list, "a list")]
        if not all(isinstance(row, list) and len(row) == len(columns) for row in data):
            table.fail("each row of 'data' must have a value for each of 'columns'")
        data = [dict(zip(columns, row, strict=True)) for row in data]
    elif "name" in fields:
        data = [{str(fields["name"] or KEYED_VALUE): value} for value in data]
    rows = numbered(data, f"{table.where}: record")
    if "index" in fields:
        if len(index := table.get("index", list, "a list")) != len(rows):
            table.fail("'index' and 'data' differ in length")
        for label, row in zip(index, rows, strict=True):
            row.fields = _with_index(row.fields, str(label))
    return rows


def _from_nested(
    table: dict[str, dict[str, Any]], name: str, value_keys: Collection[str]
) -> list[Record]:
    """Rows by index, as OpenCompass writes too, or pandas' default of columns by name."""
    if table.keys() & {*ID_KEYS, *value_keys}:
        indices = dict.fromkeys(index for column in table.values() for index in column)
        table = {
            index: {key: column[index] for key, column in table.items() if index in column}
            for index in indices
        }
    return [
        Record(_with_index(fields, index), f"{name}: prediction {index}")
        for index, fields in table.items()
    ]


def _with_index(fields: dict[str, Any], index: str) -> dict[str, Any]:
    """A row without an id of its own is known by its index: a position, or else an id."""
    if fields.keys() & set(ID_KEYS):
        return fields
    return {"idx" if index.isdecimal() else "id": index} | fields
