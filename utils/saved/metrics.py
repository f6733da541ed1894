"""Which metrics a saved run has, with their values for each question and in total."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..messages import SeekqaError
from ..metrics.statistics import Items, mean_of_items
from ..protocols.abstention import ABSTENTION_METRICS, abstention_value
from ..protocols.contexts import EVIDENCE_RECALL
from ..protocols.evidence import EVIDENCE_F1
from ..records.question import Question
from .run import SavedRun, Total

# These are means whatever the task, though older runs do not say so.
_ALWAYS_MEANS = (
    *ABSTENTION_METRICS, "trimmed", "empty", "shots_shown", "answer_visible", EVIDENCE_RECALL,
)  # fmt: skip


class IncomparableError(SeekqaError):
    """A run has no value of a metric, or none that can stand beside another run's."""


def metrics_of(run: SavedRun) -> list[str]:
    """The metrics that a run reports, and those that can be computed from its replies."""
    description = run.description
    of_scorer = []
    if description.packs_scorer and not description.per_annotation:
        of_scorer = [description.headline, *description.averaged]
        if description.lenient_metric:
            of_scorer.append(description.lenient_metric)
        of_scorer += description.scoring.per_cluster
    return list(dict.fromkeys([*of_scorer, *run.totals, *ABSTENTION_METRICS]))


def is_mean(run: SavedRun, metric: str) -> bool:
    """Whether the run's total is the mean of its questions' values."""
    description = run.description
    if metric in description.scoring.per_cluster:
        return False
    if metric in (*description.averaged, description.lenient_metric, *_ALWAYS_MEANS):
        return True
    if metric == EVIDENCE_F1 and description.scoring.score_evidence:
        return True
    return metric in run.totals and run.totals[metric].n is not None  # Only a mean has a count.


def value_of(run: SavedRun, question: Question, metric: str) -> Any:
    """One question's value, or None if the question does not count for this metric."""
    description = run.description
    if metric in ABSTENTION_METRICS:
        return abstention_value(metric, description.scoring, question.doc, question.reply)
    # The commands never run code that a saved run names, so a user's scorer is not called again.
    is_scored = metric in question.values or description.headline in question.values
    if not is_scored and not description.per_annotation:
        raise IncomparableError(
            f"{run.task} in {run.source.where} has a scorer of its own, and its samples hold no "
            "scores. Run it without --predict_only, or use `seekqa score --include_path`."
        )
    return question.values.get(metric)


def clustered_values(run: SavedRun, questions: Sequence[Question], metric: str) -> Items | None:
    """The cluster and value of each question that counts. None if the metric is not a mean.

    For a mean over clusters, such as QuAC's HEQ-D, there is one value for each cluster.
    """
    by_cluster = run.description.scoring.per_cluster.get(metric)
    if by_cluster and metric in questions[0].values:
        return list(by_cluster(question.values[metric] for question in questions).items())
    if not is_mean(run, metric):
        return None
    items = []
    for question in questions:
        value = value_of(run, question, metric)
        if value is not None:
            items.append((question.cluster, value))
    return items


def total_of(run: SavedRun, metric: str, values: Items | None) -> Total:
    """The reported total, or the mean of the questions' `values` if it is missing or outdated."""
    reported = run.totals.get(metric, Total(None))
    if values is None or _is_reported(run, metric):
        return reported
    return replace(reported, value=mean_of_items(values), is_outdated=False)


def current_total(run: SavedRun, metric: str) -> Total:
    """The total by today's rules. The samples are read only if that needs them."""
    values = None
    if metric in metrics_of(run) and not _is_reported(run, metric):
        values = clustered_values(run, run.questions, metric)
    return total_of(run, metric, values)


def _is_reported(run: SavedRun, metric: str) -> bool:
    return metric in run.totals and not run.totals[metric].is_outdated


def is_right_choice(question: Question) -> bool:
    """For lm-eval's yes/no task: whether the likeliest choice is the annotator's real answer."""
    return bool(question.answer.lower() == question.doc["answer"])


def lenient_answer_of(run: SavedRun, question: Question) -> str:
    """What the lenient metric scores. Without such a metric, as in lm-eval's tasks, the answer."""
    rule = run.description.scoring.lenient_answer
    if rule is None or question.id is None:
        return question.answer
    return rule(question.reply)
