"""Read the rows of a user's file, in any form that JSON tools, pandas or a spreadsheet write."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..messages import SeekqaError
from .fields import Record, numbered, rows_of
from .files import MAX_BYTES, json_values, read_file

_LINE_END = re.compile(r"\r\n?|\n")
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_MOST_TITLE_LINES = 10
Line = tuple[int, list[str]]  # the number of a row's first line, and its cells


# A list of texts, objects or lists, or a tuple of texts, as pandas writes one into a cell.
WRITTEN_LIST = re.compile(
    r"""\[(?:['"].*['"]|\{.*\}|\[.*\]|[\w.]*\(.*\))\]|\(['"].*['"],(?: ['"].*['"])?\)""", re.DOTALL
)


class TableRow(Record):
    """Its cells are all text, so null looks like an empty text, and a list like its print-out."""

    def reply(self, key: str) -> str:
        if WRITTEN_LIST.fullmatch(text := super().reply(key)):
            self.fail(
                f"the field {key!r} holds a list that was written as text",
                "Join it into one text. If a model wrote it so, save the file as JSON Lines.",
            )
        return text


def delimited_rows(text: str, name: str, id_keys: Sequence[str]) -> list[Record]:
    """The header is the first line that names one of `id_keys`. A title may stand above it."""
    id_cell = rf"""(?:^|[,;\t]) *"?(?:{"|".join(id_keys)})"? *(?:[,;\t]|$)"""
    opening = _LINE_END.split(text, maxsplit=_MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    skipped = next(
        (n for n, line in enumerate(opening) if re.search(id_cell, line, re.IGNORECASE)), 0
    )
    text = _LINE_END.split(text, maxsplit=skipped)[-1] if skipped else text
    # No column's name holds a delimiter, whereas replies hold them all.
    delimiter = max(",;\t", key=_LINE_END.split(text.lstrip(), maxsplit=1)[0].count)
    lines = _plain_lines(text) if delimiter == "\t" else None
    (_, header), *rows = lines or _quoted_lines(text, delimiter, name, skipped)
    names = [cell.strip().lower() for cell in header]
    if twice := [column for column in names if column and names.count(column) > 1]:
        raise SeekqaError(f"{name}: two columns are named {twice[0]!r}. Remove or rename one.")
    records: list[Record] = []
    for number, cells in rows:
        where = f"{name}: line {number + skipped}"
        if len(cells) > len(names):
            raise SeekqaError(
                f"{where} has {len(cells)} cells, but the header names {len(names)} columns. "
                "A reply that holds the delimiter must be in quotes."
            )
        if any(cells) and cells != header:
            records.append(
                TableRow(dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)), where)
            )
    return records


def _plain_lines(text: str) -> list[Line] | None:
    """The rows of a TSV in which a quotation mark is just text. None if it is not such a file."""
    lines = [
        (number, line.split("\t"))
        for number, line in enumerate(_LINE_END.split(text), 1)
        if line.strip()
    ]
    if len({len(cells) for _, cells in lines}) > 1:
        return None
    quoted = [cell for _, cells in lines for cell in cells if cell.startswith('"')]
    # A CSV writer quotes whole cells: all of them, or those with a quotation mark or a comma.
    has_reason = lines[0][1][-1] in quoted or any(re.search('[",]', cell[1:-1]) for cell in quoted)
    return None if has_reason and all(map(_QUOTED_CELL.fullmatch, quoted)) else lines


def _quoted_lines(text: str, delimiter: str, name: str, skipped: int) -> Iterator[Line]:
    csv.field_size_limit(MAX_BYTES)
    reader, start = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True), 1
    try:
        for cells in reader:
            if "".join(cells).strip() or len(cells) > 1:
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise SeekqaError(
            f"{name}: line {start + skipped} is neither JSON nor well-formed CSV or TSV ({error}). "
            "A reply that starts with a quotation mark must be quoted as a whole: write the file "
            "with a CSV library, or as JSON Lines."
        ) from None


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


ID_KEYS = ("id", "qid", "question_id")
KEYED_VALUE = "(value)"  # the column of a file that is one mapping from ids to values


def read_rows(path: Path, value_keys: Collection[str]) -> tuple[list[Record], str]:
    """The rows and the file's sha256. `value_keys` are the columns that the caller looks for."""
    content = read_file(path, parse=_json_or_table)
    return _as_rows(content.values, str(path), value_keys), content.sha256


def given_rows(rows: Any, name: str) -> list[Record]:
    """The rows of a DataFrame, or of any iterable of mappings."""
    if hasattr(rows, "reset_index"):
        rows = (
            rows.reset_index()
            if rows.index.name in ID_KEYS and rows.index.name not in rows
            else rows
        )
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
    if is_run(text):
        return run_rows(text, name)
    return delimited_rows(text, name, [*ID_KEYS, "idx"])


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
