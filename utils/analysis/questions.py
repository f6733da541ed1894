"""`seekqa.questions`: every question of every run, as one DataFrame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import pandas

from ..runs.run import Run
from ..runs.saved import RunSource, read_all
from ..runs.values import NotScoredError, is_mean, metrics_of, value_of
from .names import model_names


def questions(*runs: RunSource | Sequence[RunSource]) -> pandas.DataFrame:
    """One row for each question of each run. Any notes are in `attrs["notes"]`."""
    notes: list[str] = []
    found = read_all(runs, notes)
    names = model_names(found, notes)
    frame = pandas.DataFrame(row for run in found for row in _rows(run, names[run]))
    frame.attrs["notes"] = list(dict.fromkeys(notes))
    return frame


def _rows(run: Run, model: str) -> Iterator[dict[str, Any]]:
    header = {"run": run.source.where, **asdict(run.setup), **asdict(run.draw)}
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
        }
        for name in metrics:
            with suppress(NotScoredError):
                value = value_of(run, question, name)
                # Other metrics, such as heq_d, log the input to their aggregation.
                is_score = is_mean(run, name) or isinstance(value, int | float)
                row[name] = float(value) if is_score and value is not None else float("nan")
        yield row | header
