"""A metric's value for each question: as logged, or else from the pack's own scorer.

The commands never run code that a saved run names, so a user's scorer has only its logged values.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..messages import SeekqaError
from ..metrics.significance import Items
from ..protocols.scoring import Doc, Metric
from .run import Question, Run

_ALWAYS_MEANS = ("trimmed", "empty", "shots_shown", "answer_visible")


class NotScoredError(SeekqaError):
    """The run has no value of a metric, and none can be computed."""


def metrics_of(run: Run) -> list[str]:
    """Those that it reports, and those that follow from its replies, as after --predict_only."""
    return list(dict.fromkeys([*_computable(run), *run.totals]))


def _computable(run: Run) -> list[str]:
    about = run.description
    if about.per_annotation or not about.packs_scorer:
        return []
    return [about.headline, *about.averaged]


def is_mean(run: Run, metric: str) -> bool:
    """Whether the run's total is the mean of its questions' values."""
    is_counted = metric in run.totals and run.totals[metric].n is not None
    return is_counted or metric in (*run.description.averaged, *_ALWAYS_MEANS)


def clustered_values(run: Run, questions: Sequence[Question], metric: str) -> Items | None:
    """The cluster and value of each question that counts. None if the metric is not a mean."""
    if not is_mean(run, metric):
        return None
    values = ((question.cluster, value_of(run, question, metric)) for question in questions)
    return [(cluster, value) for cluster, value in values if value is not None]


def total_of(run: Run, metric: str) -> float | None:
    """As reported, or else the mean of the questions' values."""
    if metric in run.totals or metric not in metrics_of(run):
        return run.reported(metric)
    values = clustered_values(run, run.questions, metric)
    return fmean(value for _, value in values) if values else None


def value_of(run: Run, question: Question, metric: str) -> Any:
    """None if the question does not count."""
    if metric not in question.values:
        question.values = {metric: None} | rescored(run, question) | question.values
    return question.values[metric]


def rescored(
    run: Run, question: Question, doc: Doc | None = None, formula: Metric | None = None
) -> dict[str, Any]:
    """Today's scores of its reply: against another `doc`, or under one `formula`, if given."""
    doc, scorer = doc or question.doc, run.description.packs_scorer
    if scorer is None or (question.id is None and formula is None):
        raise NotScoredError(
            f"{run.task} in {run.source.where} has a scorer of its own, and its samples hold no "
            "scores. Run it without --predict_only, or use `seekqa score --include_path`."
        )
    try:
        if formula is None:
            return scorer(doc, [question.reply])
        return {formula.name: formula.score(doc, question.answer) if formula.counts(doc) else None}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise NotScoredError(
            f"{run.task} in {run.source.where} cannot be scored: a field of its docs is missing or "
            f"damaged ({error!r})."
        ) from None
