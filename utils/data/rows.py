"""Read the rows of a user's file, in any form that JSON tools, pandas or a spreadsheet write.

A row is about one question: it has the question's id, and a value such as a reply or a context.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..messages import SeekqaError
from .fields import Json, Record, numbered, only_object, require_unique, rows_of
from .files import json_values, read_file
from .tables import table_rows

if TYPE_CHECKING:
    from pandas import DataFrame

ID_KEYS = ("id", "qid", "question_id")
# A file such as {"q1": "Yes"} names no column, so its values get this one.
KEYED_VALUE = "(value)"
_REWRITE_KEYS = ("rewrite", "question", KEYED_VALUE)
_PEEK_CHARACTERS = 9999  # enough of a file to see how its second line starts

# It takes a file's text and the file's name, and returns None for a form that it does not know.
RowParser = Callable[[str, str], list[Record] | None]


class FileRows(NamedTuple):
    """The rows of a file, and the file's hash."""

    rows: list[Record]
    sha256: str


class Rewrites(NamedTuple):
    """The new wordings in a file of rewritten questions, and the file's hash."""

    by_question_id: dict[str, str]
    sha256: str


def read_rows(
    path: Path, value_keys: Collection[str], own_form: RowParser | None = None
) -> FileRows:
    """Read the rows of a JSON, JSON Lines, Parquet, CSV or TSV file.

    `value_keys` are the columns that the caller looks for. They tell a JSON object that is keyed by
    column from one that is keyed by question. `own_form` is tried first on a text file, for a form
    that only the caller knows.
    """

    def parse(text: str, name: str) -> list[Json]:
        if own_form is not None:
            own_rows = own_form(text, name)
            if own_rows:
                return own_rows
        return _parse_json_or_table(text, name)

    content = read_file(path, parse=parse)
    rows = _as_rows(content.values, str(path), value_keys)
    return FileRows(rows, content.sha256)


def given_rows(rows: object, name: str) -> list[Record]:
    """Return the rows of a DataFrame or of any iterable of mappings, which errors call `name`."""
    if hasattr(rows, "reset_index"):  # this knows a DataFrame without importing pandas
        rows = _rows_of_frame(rows)
    if isinstance(rows, Mapping) or not isinstance(rows, Iterable):
        raise SeekqaError(f"Give a file, a list of rows or a DataFrame, not {type(rows).__name__}.")
    # A record must be a dict. What is no mapping at all is left for `numbered` to refuse.
    as_dicts = (dict(row) if isinstance(row, Mapping) else row for row in rows)
    return numbered(as_dicts, f"{name}: row")


def _rows_of_frame(frame: "DataFrame") -> Json:
    """Return a DataFrame's rows as a list of dicts. An index of ids becomes a column."""
    index_name = frame.index.name
    if index_name in ID_KEYS and index_name not in frame:
        frame = frame.reset_index()
    # The way through JSON turns numpy's values into plain ones.
    return json.loads(frame.to_json(orient="records"))


def row_id(row: Record) -> str | None:
    """Return the row's question id, or None if it has none. The row's later errors name the id."""
    key = row.first_key(ID_KEYS)
    if key is None:
        return None
    identifier = row.reply(key).strip()  # `reply` also takes an id that became a number
    if not identifier:
        row.fail(f"the field {key!r} is empty")
    row.where += f" (id {identifier!r})"
    return identifier


def read_rewrites(path: Path) -> Rewrites:
    """Read a file that gives questions a new wording, such as CANARD's rewrites of QuAC."""
    rows, sha256 = read_rows(path, _REWRITE_KEYS)
    question_ids = []
    wordings = []
    for row in rows:
        # CANARD's names have capitals, as in "QuAC_dialog_id" and "Rewrite".
        row.fields = {name.lower(): value for name, value in row.fields.items()}
        if "quac_dialog_id" in row.fields:
            row.fields["id"] = _quac_id_of_canard_row(row)
        question_id = row_id(row)
        key = row.first_key(_REWRITE_KEYS)
        if key is None or question_id is None or not row.reply(key).strip():
            row.fail("it lacks an id or a text", "A row needs `id`, and `question` or `rewrite`.")
        question_ids.append(question_id)
        wordings.append(row.reply(key))
    require_unique(question_ids, "question", str(path))
    return Rewrites(dict(zip(question_ids, wordings, strict=True)), sha256)


def _quac_id_of_canard_row(row: Record) -> str:
    """Return QuAC's id of the question. CANARD counts a dialogue's turns from 1, QuAC from 0."""
    turn = row.reply("question_no").removesuffix(".0")  # pandas may have made it a float
    if not turn.isdecimal():
        row.fail(f"its Question_no is {turn!r}, and no number")
    dialogue_id = row.text("quac_dialog_id")
    return f"{dialogue_id}_q#{int(turn) - 1}"


def _parse_json_or_table(text: str, name: str) -> list[Json]:
    """Return the values of a text that starts as JSON does, and else the rows of a CSV or TSV."""
    start = text.lstrip()[:_PEEK_CHARACTERS]
    if not start or start.startswith(("{", "[")):
        return json_values(text, name)

    # JSON below a line of a log, or inside a Markdown fence, would be misread as a table.
    lines = start.splitlines()
    has_json_below = len(lines) > 1 and lines[1].startswith(("{", "[{"))
    if has_json_below or lines[0].startswith("```"):
        raise SeekqaError(
            f"{name}: line 1 is not JSON, though what follows is: {lines[0][:60]!r}. Remove it."
        )
    return table_rows(text, name)


def _as_rows(values: list[Json], name: str, value_keys: Collection[str]) -> list[Record]:
    """Return a file's parsed values as rows, whichever layout they have."""
    if not values or isinstance(values[0], Record):  # a table's parser has made rows already
        return values

    whole_file = only_object(values)
    if whole_file:
        is_keyed_by_column = not whole_file.keys().isdisjoint([*ID_KEYS, *value_keys])
        is_nested = all(isinstance(value, dict) for value in whole_file.values())
        if isinstance(whole_file.get("data"), list):
            return _rows_under_data(Record(whole_file, name))
        if is_nested and is_keyed_by_column:
            # This is pandas' default: {"id": {"0": "q1"}, "reply": {"0": "Yes"}}.
            return _rows_by_index(_transposed(whole_file), name)
        if is_nested:
            # OpenCompass writes this, and pandas with orient="index": {"0": {"reply": "Yes"}}.
            return _rows_by_index(whole_file, name)
        if not is_keyed_by_column:
            # This maps ids to values: {"q1": "Yes"}.
            return [Record({"id": key, KEYED_VALUE: whole_file[key]}, name) for key in whole_file]
    return numbered(rows_of(values), f"{name}: record")


def _rows_under_data(table: Record) -> list[Record]:
    """Return the rows of the three layouts in which pandas writes a list called "data".

    orient="table":             {"data": [{"id": "q1", "reply": "Yes"}]}
    orient="split", a frame:    {"data": [["Yes"]], "columns": ["reply"], "index": ["q1"]}
    orient="split", a series:   {"data": ["Yes"], "name": "reply", "index": ["q1"]}
    """
    data = table.fields["data"]
    if "columns" in table.fields:
        columns = [str(column) for column in table.get("columns", list, "a list")]
        for cells in data:
            if not isinstance(cells, list) or len(cells) != len(columns):
                table.fail("each row of 'data' must have a value for each of 'columns'")
        data = [dict(zip(columns, cells, strict=True)) for cells in data]
    elif "name" in table.fields:
        column = str(table.fields["name"] or KEYED_VALUE)
        data = [{column: value} for value in data]
    rows = numbered(data, f"{table.where}: record")

    if "index" in table.fields:
        labels = table.get("index", list, "a list")
        if len(labels) != len(rows):
            table.fail("'index' and 'data' differ in length")
        for label, row in zip(labels, rows, strict=True):
            row.fields = _with_index(row.fields, str(label))
    return rows


def _transposed(by_column: dict[str, dict[str, Json]]) -> dict[str, dict[str, Json]]:
    """Turn {column: {index: value}} into {index: {column: value}}."""
    by_index: dict[str, dict[str, Json]] = {}
    for column, values in by_column.items():
        for index, value in values.items():
            fields = by_index.setdefault(index, {})
            fields[column] = value
    return by_index


def _rows_by_index(by_index: dict[str, dict[str, Json]], name: str) -> list[Record]:
    """Return the rows of {index: {column: value}}."""
    return [
        Record(_with_index(fields, index), f"{name}: prediction {index}")
        for index, fields in by_index.items()
    ]


def _with_index(fields: dict[str, Json], index: str) -> dict[str, Json]:
    """Add a row's index to its fields, unless they have an id.

    An index that is a number is the question's position, `idx`. Any other is the question's id.
    """
    if not fields.keys().isdisjoint(ID_KEYS):
        return fields
    key = "idx" if index.isdecimal() else "id"
    return {key: index} | fields
