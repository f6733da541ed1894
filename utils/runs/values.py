"""A run's values of one metric, for each question and in total."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from ..messages import SeekqaError
from ..metrics.lenient import lenient_answer
from ..metrics.quac_official import NO_ANSWER
from ..metrics.significance import Items
from ..protocols.scoring import Scoring
from ..records.question import Question
from .run import Run, Total

ABSTAINED = "abstained"
_ALWAYS_MEANS = (ABSTAINED, "trimmed", "empty", "shots_shown", "answer_visible")


class NotScoredError(SeekqaError):
    """The run has no value of a metric, and none can be computed."""


def metrics_of(run: Run) -> list[str]:
    """Those that it reports, and those that follow from its replies, as after --predict_only."""
    return list(dict.fromkeys([*_computable(run), *run.totals, ABSTAINED]))


def _computable(run: Run) -> list[str]:
    about = run.description
    if about.per_annotation or not about.packs_scorer:
        return []
    return [
        about.headline,
        *about.averaged,
        *filter(None, [about.lenient_metric]),
        *about.scoring.per_cluster,
    ]


def is_mean(run: Run, metric: str) -> bool:
    """Whether the run's total is the mean of its questions' values."""
    if metric in run.description.scoring.per_cluster:
        return False
    is_counted = metric in run.totals and run.totals[metric].n is not None
    return is_counted or metric in (
        *run.description.averaged,
        run.description.lenient_metric,
        *_ALWAYS_MEANS,
    )


def clustered_values(run: Run, questions: Sequence[Question], metric: str) -> Items | None:
    """The cluster and value of each question that counts. None if the metric is not a mean."""
    if (per_cluster := run.description.scoring.per_cluster.get(metric)) and metric in questions[
        0
    ].values:
        return list(per_cluster(question.values[metric] for question in questions).items())
    if not is_mean(run, metric):
        return None
    values = ((question.cluster, value_of(run, question, metric)) for question in questions)
    return [(cluster, value) for cluster, value in values if value is not None]


def total_of(run: Run, metric: str, values: Items | None) -> Total:
    """As reported, unless the questions' `values` are newer or the only ones."""
    reported = run.totals.get(metric, Total(None))
    if values is not None and (metric not in run.totals or reported.is_outdated):
        mean = fmean(value for _, value in values) if values else None
        return replace(reported, value=mean, is_outdated=False)
    return reported


def value_of(run: Run, question: Question, metric: str) -> Any:
    """None if the question does not count."""
    if metric == ABSTAINED:
        return float(_abstains(run.description.scoring, question.reply))
    # The commands never run code that a saved run names, so a user's scorer is not called again.
    is_scored = question.values.keys() & {metric, run.description.headline}
    if not is_scored and not run.description.per_annotation:
        raise NotScoredError(
            f"{run.task} in {run.source.where} has a scorer of its own, and its samples hold no "
            "scores. Run it without --predict_only, or use `seekqa score --include_path`."
        )
    return question.values.get(metric)


def _abstains(scoring: Scoring, reply: str) -> bool:
    if scoring.lenient_answer:
        return scoring.lenient_answer(reply) == scoring.abstention
    return lenient_answer(reply, NO_ANSWER) == NO_ANSWER


def lenient_answer_of(run: Run, question: Question) -> str:
    """The plain answer if the task has no lenient rule, as lm-eval's own tasks have none."""
    rule = run.description.scoring.lenient_answer
    return rule(question.reply) if rule and question.id else question.answer
