"""Read saved replies, from lm-eval, OpenCompass, the QuAC leaderboard or plain JSON Lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..data.fields import Record, numbered, rows_of
from ..data.files import read_file
from ..settings import whole_number
from .samples import logged_reply


class Reply(NamedTuple):
    text: str
    id: str | None = None
    position: int | None = None  # OpenCompass has no ids, only the question's place in the data
    gold: Any = None  # and the answers that it expected there
    stop_seed: int | None = None


def read_replies(path: Path) -> list[Reply]:
    values = read_file(path).values
    first = values[0] if len(values) == 1 else None
    if isinstance(first, dict) and first and all(key.isdecimal() for key in first):
        return [
            _opencompass(Record(row, f"{path}: prediction {key}"), int(key))
            for key, row in first.items()
        ]
    return [
        reply for row in numbered(rows_of(values), f"{path}: record") for reply in _replies(row)
    ]


def _replies(row: Record) -> Iterator[Reply]:
    if "filtered_resps" in row.fields:
        doc = row.child("doc")
        yield Reply(logged_reply(row), doc.text("id"), stop_seed=doc.fields.get("stop_seed"))
    elif "qid" in row.fields:
        turns = [row]
        if isinstance(row.fields["qid"], list):  # the leaderboard has one line per dialogue
            turns = row.zipped("turn", {key: row.texts(key) for key in ("qid", "best_span_str")})
        for turn in turns:
            # A span is the whole answer, not a reply of which only the first line counts.
            yield Reply(turn.text("best_span_str").replace("\n", " "), turn.text("qid"))
    elif {"idx", "prediction"} <= row.fields.keys():
        yield _opencompass(row, whole_number(f"{row.where}: idx", row.fields["idx"]))
    elif {"id", "reply"} & row.fields.keys():
        identifier = row.identify("id")
        yield Reply(row.text("reply"), identifier)
    else:
        row.fail(
            "not a known format of replies",
            "Give an lm-eval samples file, JSON Lines of `id` and `reply`, OpenCompass "
            "predictions, or the QuAC leaderboard's `qid` and `best_span_str`.",
        )


def _opencompass(row: Record, position: int) -> Reply:
    return Reply(row.text("prediction"), position=position, gold=row.fields.get("gold"))
