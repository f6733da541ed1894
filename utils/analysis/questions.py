"""`seekqa.questions`: every question of every run, as one DataFrame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pandas

from ..records.setting import UNKNOWN, Role, as_word
from ..records.setup import SETTINGS, Setup, names_of
from ..saved.reading import RunSource, read_all
from ..saved.run import IncomparableError, SavedRun, is_mean, metrics_of, value_of
from .wording import model_names

_SETTINGS = names_of(Role.MEASURED, Role.ASKED, Role.DRAW, Role.MODEL)
_OF_THE_REPLY = ("reasoning", "ending", "prompt_tokens", "reply_tokens", "error")


def questions(*runs: RunSource | Sequence[RunSource]) -> pandas.DataFrame:
    """One row for each question of each run. Any notes are in `attrs["notes"]`."""
    notes: list[str] = []
    found = read_all(runs, notes)
    names = model_names(found, notes)
    frame = pandas.DataFrame(row for run in found for row in _rows(run, names[run]))
    numbers = [name for name in _SETTINGS if SETTINGS[name].is_number]
    frame = frame.astype(dict.fromkeys([*numbers, "prompt_tokens", "reply_tokens"], "Int64"))
    frame.attrs["notes"] = list(dict.fromkeys(notes))
    return frame


def _rows(run: SavedRun, model: str) -> Iterator[dict[str, Any]]:
    header = {"run": run.source.where, **_columns(run.setup)}
    metrics = metrics_of(run)
    for question in run.read_questions():
        row = {
            "model": model,
            "task": run.task,
            "id": question.id,
            "cluster": question.cluster,
            "question": question.doc["question"],
            "references": question.doc["answers"],
            "reply": question.reply,
            "answer": question.answer,
            **{name: getattr(question.received, name) for name in _OF_THE_REPLY},
            "states": list(question.states),
        }
        for name in metrics:
            with suppress(IncomparableError):
                value = value_of(run, question, name)
                # Other metrics, such as heq_d, log the input to their aggregation.
                is_score = is_mean(run, name) or isinstance(value, int | float)
                row[name] = float(value) if is_score and value is not None else float("nan")
        yield row | header


def _columns(setup: Setup) -> dict[str, Any]:
    """A number, or the signature's word. `unknown` tells an unknown setting from an unset one."""
    unknown = [name for name in _SETTINGS if setup[name] is UNKNOWN]
    columns: dict[str, Any] = dict.fromkeys(_SETTINGS)
    for name in _SETTINGS:
        if setup[name] is not None and name not in unknown:
            columns[name] = setup[name] if SETTINGS[name].is_number else as_word(setup[name])
    return columns | {"unknown": unknown}
