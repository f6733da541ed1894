"""`seekqa.questions`: every question of every run, as one DataFrame."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas

from ..records.question import Question
from ..records.setting import UNKNOWN, Role, as_word
from ..records.setup import OWN_PREFIX, SETTINGS, names_of
from ..saved.groups import FIXED_GROUPINGS, groups_of
from ..saved.metrics import IncomparableError, is_mean, metrics_of, value_of
from ..saved.reading import RunSource, read_all
from ..saved.run import SavedRun
from .naming import model_names
from .selecting import users_factors

Row = dict[str, Any]

_SETTINGS = names_of(Role.MEASURED, Role.ASKED, Role.DRAW, Role.MODEL)
_OF_THE_REPLY = ("reasoning", "ending", "prompt_tokens", "reply_tokens", "error")
_WHOLE_NUMBERS = [
    *(name for name in _SETTINGS if SETTINGS[name].is_number),
    *("prompt_tokens", "reply_tokens", "turn"),
]
# A function's `context` is the passages that it read, and the column of that name is the setting.
_RENAMED = {"context": "retrieved"}


def questions(*runs: RunSource | Sequence[RunSource]) -> pandas.DataFrame:
    """One row for each question of each run. Any notes are in `attrs["notes"]`."""
    notes: list[str] = []
    saved_runs = read_all(runs, notes)
    names = model_names(saved_runs, notes)
    rows: list[Row] = []
    function_fields: list[Mapping[str, Any]] = []  # for each row, what a function returned with it
    for run in saved_runs:
        of_run = run.read_questions()
        rows += _rows(run, of_run, names[run])
        function_fields += [question.received.returned or {} for question in of_run]

    frame = pandas.DataFrame(rows).astype(dict.fromkeys(_WHOLE_NUMBERS, "Int64"))
    _add_columns(frame, pandas.DataFrame(function_fields))
    frame.attrs["notes"] = list(dict.fromkeys(notes))
    return frame


def _add_columns(frame: pandas.DataFrame, function_fields: pandas.DataFrame) -> None:
    """Add the fields of a user's function. One whose name is taken gets a prefix."""
    for field, column in function_fields.items():
        name = _RENAMED.get(field, field)
        while name in frame:
            name = OWN_PREFIX + name
        frame[name] = column


def _rows(run: SavedRun, questions: list[Question], model: str) -> Iterator[Row]:
    of_run = {"run": run.source.where, **_settings_of(run)}
    metrics = metrics_of(run)
    groups = {name: groups_of(run, questions, name) for name in FIXED_GROUPINGS}
    for place, question in enumerate(questions):
        row = {
            "model": model,
            "task": run.task,
            "id": question.id,
            "cluster": question.cluster,
            "question": question.doc["question"],
            "references": question.doc["answers"],
            "reply": question.reply,
            "answer": question.answer,
        }
        row |= {name: getattr(question.received, name) for name in _OF_THE_REPLY}
        row["states"] = list(question.states)
        row |= {name: labels[place] if labels else None for name, labels in groups.items()}
        yield row | _scores_of(run, question, metrics) | of_run


def _scores_of(run: SavedRun, question: Question, metrics: list[str]) -> dict[str, float]:
    scores = {}
    for metric in metrics:
        with suppress(IncomparableError):
            value = value_of(run, question, metric)
            # A metric such as heq_d logs the input to its aggregation, and no score.
            is_score = is_mean(run, metric) or isinstance(value, int | float)
            scores[metric] = float(value) if is_score and value is not None else math.nan
    return scores


def _settings_of(run: SavedRun) -> Row:
    """The columns of a run's settings. The column `unknown` lists those that it does not record."""
    columns: Row = {}
    for name in _SETTINGS:
        value = run.setup[name]
        if value is None or value is UNKNOWN:
            columns[name] = None
        else:
            columns[name] = value if SETTINGS[name].is_number else as_word(value)
    columns["unknown"] = [name for name in _SETTINGS if run.setup[name] is UNKNOWN]
    return columns | {name: run.model.traits[name] for name in users_factors([run])}
