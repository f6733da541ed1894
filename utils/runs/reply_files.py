"""Read saved replies, from lm-eval, OpenCompass, the data sets' own scripts, pandas or Excel."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..data.fields import Record, numbered, rows_of
from ..data.files import json_values, read_file
from ..messages import SeekqaError
from ..settings import whole_number
from .samples import logged_reply

_ID_KEYS = ("id", "qid", "question_id")
_REPLY_KEYS = ("reply", "prediction")
_SPAN_KEYS = ("best_span_str", "prediction_text", "predicted_answer")
_AUTHORS_KEYS = {"predicted_answer", "predicted_evidence"}
_FORMATS = (
    f"Give an lm-eval samples file, OpenCompass predictions, or rows with one of "
    f"{', '.join(_ID_KEYS)} and one of {', '.join(_REPLY_KEYS + _SPAN_KEYS)}."
)


class Reply(NamedTuple):
    text: str
    id: str | None = None
    position: int | None = None  # OpenCompass has no ids, only the question's place in the data
    gold: Any = None  # and the answers that it expected there
    sample: Record | None = None  # its line of an lm-eval samples file
    prediction: Record | None = None  # its line of the data set authors' prediction file


def read_replies(path: Path) -> list[Reply]:
    values = read_file(path, parse=_json_or_table).values
    whole = values[0] if len(values) == 1 else None
    if isinstance(whole, dict) and whole:
        if all(isinstance(row, dict) for row in whole.values()):
            return list(_from_nested(whole, str(path)))
        if isinstance(data := whole.get("data"), list):  # pandas' orient="split" or "table"
            columns = whole.get("columns")
            values = [[dict(zip(columns, row, strict=False)) for row in data] if columns else data]
        elif not whole.keys() & {*_ID_KEYS, *_REPLY_KEYS, "filtered_resps"}:  # SQuAD's
            answers = Record(whole, str(path))
            return [Reply(_span(answers, key), key) for key in whole]
    rows = numbered(rows_of(values), f"{path}: record")
    return [reply for row in rows for reply in _replies(row)]


def _json_or_table(text: str, name: str) -> list[Any]:
    if text.lstrip()[:1] in ("{", "[", ""):
        return json_values(text, name)
    import pandas

    # No column's name holds a delimiter, whereas replies hold them all.
    text = re.sub(r"\Asep=.\r?\n", "", text)  # Excel's hint
    header = text.lstrip().partition("\n")[0]
    try:
        cells = pandas.read_csv(
            io.StringIO(text),
            sep=max(",;\t", key=header.count),
            header=None,  # or a row with a cell too many would shift its columns
            dtype=str,
            na_filter=False,
        )
    except pandas.errors.ParserError as error:
        raise SeekqaError(
            f"{name}: neither JSON nor a well-formed CSV or TSV ({str(error).strip()}). The first "
            "line must name the columns, and a reply that holds the delimiter must be in quotes."
        ) from None
    names, *rows = cells.to_numpy().tolist()
    names = [each.strip().lower() for each in names]
    if twice := [each for each in names if each and names.count(each) > 1]:
        raise SeekqaError(f"{name}: two columns are named {twice[0]!r}. Remove or rename one.")
    return [[dict(zip(names, row, strict=True)) for row in rows if any(row) and row != names]]


def _from_nested(table: dict[str, dict[str, Any]], name: str) -> Iterator[Reply]:
    """Rows by index, as OpenCompass writes too, or pandas' default of columns by name."""
    if table.keys() & {*_REPLY_KEYS, *_SPAN_KEYS}:
        indices = dict.fromkeys(index for column in table.values() for index in column)
        table = {
            index: {key: column[index] for key, column in table.items() if index in column}
            for index in indices
        }
    for index, fields in table.items():
        placed = {"idx": index} if index.isdecimal() else {"id": index}
        own_id = fields.keys() & set(_ID_KEYS)
        yield from _replies(
            Record(fields if own_id else placed | fields, f"{name}: prediction {index}")
        )


def _replies(row: Record) -> Iterator[Reply]:
    fields = row.fields
    id_key = next((key for key in _ID_KEYS if key in fields), None)
    keys = [key for key in _REPLY_KEYS + _SPAN_KEYS if key in fields]
    if "filtered_resps" in fields:
        yield Reply(logged_reply(row), row.child("doc").text("id"), sample=row)
    elif len(keys) > 1:
        row.fail(f"either of {' and '.join(keys)} could be the reply", "Keep one of them.")
    elif isinstance(fields.get("qid"), list):  # the QuAC leaderboard has one line per dialogue
        columns = {key: row.get(key, list, "a list") for key in ("qid", "best_span_str")}
        for turn in row.zipped("turn", columns):
            yield from _replies(turn)
    elif id_key and (keys or fields.keys() & _AUTHORS_KEYS):
        identifier = row.reply(id_key).strip() or row.fail(f"the field {id_key!r} is empty")
        row.where += f" (id {identifier!r})"
        text = (
            "" if not keys else _span(row, keys[0]) if keys[0] in _SPAN_KEYS else row.reply(keys[0])
        )
        yield Reply(text, identifier, prediction=row if fields.keys() & _AUTHORS_KEYS else None)
    elif {"idx", "prediction"} <= fields.keys():
        if others := [
            key for key in fields if key.lower().endswith(("_id", "uid")) or key.lower() == "id"
        ]:
            row.fail(f"{others[0]!r} looks like an id, so position is not trusted", "Name it `id`.")
        position = whole_number(f"{row.where}: idx", fields["idx"])
        yield Reply(row.reply("prediction"), position=position, gold=fields.get("gold"))
    else:
        row.fail(f"not a known format of replies, with fields {list(fields)[:8]}", _FORMATS)


def _span(row: Record, key: str) -> str:
    """A span is the whole answer, not a reply of which only the first line counts."""
    return row.reply(key).replace("\n", " ")
