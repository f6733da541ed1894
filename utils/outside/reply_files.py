"""Read saved replies, from lm-eval, OpenCompass, a batch API, the authors' scripts or a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from ..data.fields import Record
from ..data.rows import ID_KEYS, KEYED_VALUE, given_rows, read_rows, row_id
from ..messages import SeekqaError
from ..records.reply import Reply
from ..records.responses import error_words, replies_in
from ..saved.files import logged_reply
from ..saved.samples import logged_record

PREDICTED_ANSWER = "predicted_answer"
PREDICTED_EVIDENCE = "predicted_evidence"

# The columns that hold a model's reply, of which only the first line counts,
_REPLY_KEYS = ("reply", "prediction")
# and those that hold a whole answer.
_ANSWER_KEYS = ("best_span_str", "prediction_text", PREDICTED_ANSWER, KEYED_VALUE)
# A line of a batch's output has one column of each of these two sets.
_BATCH_IDS = {"custom_id", "key"}
_BATCH_RESULTS = {"response", "result", "error", "status"}
_COLUMNS_NAMED = 40  # in an error


class Kind(Enum):
    """What a row holds, which decides how its text is scored."""

    REPLY = auto()
    SAMPLE = auto()  # a line of an lm-eval samples file
    BATCH = auto()  # a batch API's reply, which was made without stop strings
    ANSWER = auto()  # a whole answer, which may have several lines
    EVIDENCE = auto()  # the authors' `predicted_evidence`, and no answer


@dataclass(frozen=True)
class ReplyRow:
    """One reply, with the row that it was read from."""

    reply: Reply
    row: Record
    kind: Kind
    id: str | None  # None if the row has only its place, as OpenCompass's `idx`


def read_replies(source: Path | Iterable[Any], reply_key: str | None, where: str) -> list[ReplyRow]:
    """The replies in a file, a DataFrame or a list of rows, which errors call `where`.

    `reply_key` is the column of replies, if the user has named one.
    """
    if isinstance(source, Path):
        rows = read_rows(source, [*_text_keys(reply_key), "filtered_resps", "custom_id"]).rows
    else:
        rows = given_rows(source, where)
    replies = [reply for row in rows for reply in _replies_in_row(row, reply_key)]
    if not replies:
        raise SeekqaError(f"{where}: there are no rows. Give a row for each reply.")
    return replies


def _text_keys(reply_key: str | None) -> Sequence[str]:
    return [reply_key] if reply_key else [*_REPLY_KEYS, *_ANSWER_KEYS]


def _replies_in_row(row: Record, reply_key: str | None) -> Iterator[ReplyRow]:
    """Tell the row's format by its columns. All formats but one have one reply in a row."""
    columns = row.fields.keys()
    text_columns = _text_columns(row, reply_key)
    if "filtered_resps" in columns and not reply_key:
        doc = row.child("doc")
        yield ReplyRow(logged_record(doc, logged_reply(row)), row, Kind.SAMPLE, doc.text("id"))
    elif columns & _BATCH_IDS and columns & _BATCH_RESULTS and not text_columns:
        question_id = row.identify("custom_id" if "custom_id" in columns else "key")
        yield ReplyRow(_reply_from_batch(row), row, Kind.BATCH, question_id)
    elif len(text_columns) > 1:
        row.fail(
            f"either of {' and '.join(text_columns)} could be the reply",
            "Name one with --reply_key.",
        )
    elif isinstance(row.fields.get("qid"), list):  # QuAC's leaderboard has a row for each dialogue.
        lists = {key: row.get(key, list, "a list") for key in ("qid", "best_span_str")}
        for turn in row.zipped("turn", lists):
            yield from _replies_in_row(turn, reply_key)
    else:
        yield _plain_reply(row, text_columns[0] if text_columns else None, reply_key)


def _text_columns(row: Record, reply_key: str | None) -> list[str]:
    """The row's columns that may hold its text. A table's names are read in lower case."""
    found = []
    for key in _text_keys(reply_key):
        column = row.first_key([key, key.lower()])
        if column is not None:
            found.append(column)
    return found


def _plain_reply(row: Record, column: str | None, reply_key: str | None) -> ReplyRow:
    """The reply in this column, of a row that names its question by an id or by its place."""
    has_only_evidence = column is None and not reply_key and PREDICTED_EVIDENCE in row.fields
    question_id = row_id(row) if column or has_only_evidence else None
    if question_id and column is None:
        return ReplyRow(Reply(), row, Kind.EVIDENCE, question_id)
    if question_id and column:
        kind = Kind.ANSWER if column in _ANSWER_KEYS else Kind.REPLY
        return ReplyRow(Reply(_text_in(row, column)), row, kind, question_id)
    if "idx" in row.fields and column and (reply_key or column == "prediction"):
        _refuse_unread_id(row)
        return ReplyRow(Reply(_text_in(row, column)), row, Kind.REPLY, id=None)

    names = " or ".join(key for key in _text_keys(reply_key) if key != KEYED_VALUE)
    row.fail(
        f"not a known format of replies. Its columns are {list(row.fields)[:_COLUMNS_NAMED]}",
        f"A row needs an id ({' or '.join(ID_KEYS)}) and a reply ({names}). Name another "
        "column of replies with --reply_key.",
    )


def _refuse_unread_id(row: Record) -> None:
    """A row that has an id under another name may be in any order, whatever its `idx` says."""
    for key in row.fields:
        if key.lower() == "id" or key.lower().endswith(("_id", "uid")):
            row.fail(f"{key!r} looks like an id, so position is not trusted", "Name it `id`.")


def _text_in(row: Record, column: str) -> str:
    value = row.fields[column]
    if isinstance(value, bool) and column == PREDICTED_ANSWER:
        return "Yes" if value else "No"
    return row.reply(column)


def _reply_from_batch(row: Record) -> Reply:
    """The reply in a line of a batch's output, from OpenAI, vLLM, Anthropic or Gemini."""
    match row.fields:
        # Vertex has a status only if the request has failed.
        case {"status": str() | dict() as status} if status and not row.fields.get("response"):
            return Reply(error=error_words(row.fields.get("error") or status))
        case {"error": error} if error:
            return Reply(error=error_words(error))
        case {"response": {"status_code": int(status)} as response} if status != 200:
            return Reply(error=f"HTTP {status}: {error_words(response.get('body'))}")
        case {"result": {"type": "errored" | "canceled" | "expired"} as result}:
            return Reply(error=error_words(result))
        case {"response": {"body": body}} | {"result": {"message": body}} | {"response": body}:
            replies = replies_in(body)
            if replies:
                return replies[0]
    row.fail(
        "its response has a shape that seekqa does not know",
        "It reads the batch output of OpenAI, vLLM, Anthropic and Gemini. Otherwise give rows of "
        "`id` and `reply`.",
    )
