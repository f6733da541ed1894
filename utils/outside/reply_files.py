"""Read saved replies, from lm-eval, OpenCompass, a batch API, the authors' scripts or a table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data.fields import Record, require_unique
from ..data.rows import ID_KEYS, KEYED_VALUE, given_rows, read_rows, row_id
from ..messages import SeekqaError
from ..protocols.scoring import Doc
from ..records.hashing import digest
from ..records.reply import Reply
from ..records.responses import error_words, replies_in
from ..records.setting import whole_number
from ..saved.files import logged_reply
from ..saved.samples import logged_record

_REPLY_KEYS = ("reply", "prediction")
# Each of these holds a whole answer, and not a reply of which only the first line counts.
_SPAN_KEYS = ("best_span_str", "prediction_text", "predicted_answer", KEYED_VALUE)
_AUTHORS_KEYS = {"predicted_answer", "predicted_evidence"}
_BATCH_IDS, _BATCH_RESULTS = {"custom_id", "key"}, {"response", "result", "error", "status"}


class ReplyRow(NamedTuple):
    reply: Reply
    row: Record
    id: str | None = None  # None if the row has only its place, as `idx`
    is_whole_answer: bool = False
    is_sample: bool = False  # whether the row is a line of an lm-eval samples file
    is_authors: bool = False  # whether it is in the format of the data set authors' script
    is_from_batch: bool = False  # whether it is a batch API's output, made without stop strings


def batch_id(identifier: str) -> str:
    """A form of a question's id that every batch API takes."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "-", identifier)
    return plain if plain == identifier[:64] else f"{plain[-55:]}-{digest(identifier)}"


def read_replies(source: Path | Iterable[Any], reply_key: str | None, where: str) -> list[ReplyRow]:
    """From a file, a DataFrame or a list of rows."""
    keys = [reply_key] if reply_key else [*_REPLY_KEYS, *_SPAN_KEYS]
    if isinstance(source, Path):
        rows, _ = read_rows(source, [*keys, "filtered_resps", "custom_id"])
    else:
        rows = given_rows(source, where)
    if not (found := [reply for row in rows for reply in _replies(row, keys, bool(reply_key))]):
        raise SeekqaError(f"{where}: there are no rows. Give a row for each reply.")
    return found


def replies_by_id(
    replies: list[ReplyRow], docs: list[Doc], wanted_filter: str, where: str
) -> dict[str, ReplyRow]:
    own_ids = {batch_id(doc["id"]): doc["id"] for doc in docs}
    replies = [item._replace(id=own_ids.get(item.id or "", item.id)) for item in replies]
    # A request that failed may have been sent again, in any order and any number of times.
    kept_ones = [item for item in replies if not item.reply.error or item.is_sample]
    answered = {item.id for item in kept_ones}
    replies = [*kept_ones, *{item.id: item for item in replies if item.id not in answered}.values()]
    # A samples file repeats each question under every filter of its task.
    filters = [
        item.row.fields.get("filter") if item.is_sample else wanted_filter for item in replies
    ]
    kept = wanted_filter if wanted_filter in filters else filters[0]
    replies = [reply for reply, name in zip(replies, filters, strict=True) if name == kept]
    ids = [reply.id or _id_at(reply, docs) for reply in replies]
    require_unique(ids, "reply", where)
    missing = {doc["id"] for doc in docs} - set(ids)
    # In a table, a quotation mark that opens a cell runs over the next lines until it closes.
    for row in (reply.row for reply in replies if missing):
        later_lines = (
            cell.partition("\n")[2] for cell in row.fields.values() if isinstance(cell, str)
        )
        if lost := missing.intersection(re.split(r"[\r\n\t,;]", "\n".join(later_lines))):
            row.fail(
                f"a quotation mark opens a cell that takes in the row of {min(lost)!r}",
                "Write the file with a CSV library, or as JSON Lines.",
            )
    return dict(zip(ids, replies, strict=True))


def _id_at(reply: ReplyRow, docs: list[Doc]) -> str:
    """OpenCompass has no ids, only each question's place in the data."""
    place = whole_number(f"{reply.row.where}: idx", reply.row.fields["idx"])
    if place not in range(len(docs)):
        return str(place)
    doc = docs[place]
    if reply.row.fields.get("gold") not in (None, doc["answers"], str(doc["answers"])):
        reply.row.fail(
            f"it has other gold answers than the question in place {place}, {doc['id']!r}",
            "OpenCompass matches by position: give the --data that it ran on, and join the shards "
            "of a split run, numbering them through.",
        )
    return str(doc["id"])


def _from_batch(row: Record) -> Reply:
    """A line of a batch's output, from OpenAI, vLLM, Anthropic or Gemini."""
    match row.fields:
        case {"status": str() | dict() as status} if status and not row.fields.get("response"):
            return Reply(error=error_words(row.fields.get("error") or status))  # Vertex's
        case {"error": error} if error:
            return Reply(error=error_words(error))
        case {"response": {"status_code": int(status)} as response} if status != 200:
            return Reply(error=f"HTTP {status}: {error_words(response.get('body'))}")
        case {"result": {"type": "errored" | "canceled" | "expired"} as result}:
            return Reply(error=error_words(result))
        case {"response": {"body": body}} | {"result": {"message": body}} | {"response": body}:
            if replies := replies_in(body):
                return replies[0]
    row.fail(
        "its response has a shape that seekqa does not know",
        "It reads the batch output of OpenAI, vLLM, Anthropic and Gemini. Otherwise give rows of "
        "`id` and `reply`.",
    )


def _replies(row: Record, keys: Sequence[str], is_named: bool) -> Iterator[ReplyRow]:
    fields = row.fields
    # A table's column names are read in lower case.
    found = [
        key if key in fields else key.lower() for key in keys if {key, key.lower()} & {*fields}
    ]
    is_authors = not is_named and bool(fields.keys() & _AUTHORS_KEYS)
    if "filtered_resps" in fields and not is_named:
        reply = logged_record(row.child("doc"), logged_reply(row))
        yield ReplyRow(reply, row, row.child("doc").text("id"), is_sample=True)
    elif fields.keys() & _BATCH_IDS and fields.keys() & _BATCH_RESULTS and not found:
        identifier = row.identify("custom_id" if "custom_id" in fields else "key")
        yield ReplyRow(_from_batch(row), row, identifier, is_from_batch=True)
    elif len(found) > 1:
        row.fail(
            f"either of {' and '.join(found)} could be the reply", "Name one with --reply_key."
        )
    elif isinstance(fields.get("qid"), list):  # the QuAC leaderboard has one line per dialogue
        columns = {key: row.get(key, list, "a list") for key in ("qid", "best_span_str")}
        for turn in row.zipped("turn", columns):
            yield from _replies(turn, keys, is_named)
    elif (found or is_authors) and (own_id := row_id(row)):
        is_span = bool(found) and found[0] in _SPAN_KEYS
        text = _text(row, found[0]) if found else ""
        yield ReplyRow(Reply(text), row, own_id, is_whole_answer=is_span, is_authors=is_authors)
    elif "idx" in fields and (is_named or "prediction" in fields) and found:
        if others := [
            key for key in fields if key.lower().endswith(("_id", "uid")) or key.lower() == "id"
        ]:
            row.fail(f"{others[0]!r} looks like an id, so position is not trusted", "Name it `id`.")
        yield ReplyRow(Reply(_text(row, found[0])), row)
    else:
        names = " or ".join(key for key in keys if key != KEYED_VALUE)
        row.fail(
            f"not a known format of replies. Its columns are {list(fields)[:40]}",
            f"A row needs an id ({' or '.join(ID_KEYS)}) and a reply ({names}). Name another "
            "column of replies with --reply_key.",
        )


def _text(row: Record, key: str) -> str:
    value: Any = row.fields[key]
    if isinstance(value, bool) and key == "predicted_answer":
        return "Yes" if value else "No"
    return row.reply(key)
