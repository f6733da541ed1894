"""Which metrics a task reports, and how each becomes a figure with a standard error."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..messages import SeekqaError
from ..metrics.statistics import UNDEFINED, clustered_stderr, mean
from ..protocols.evidence import EVIDENCE_F1
from ..protocols.scoring import Doc, Scores, Scoring, scoring_of
from ..records.question import Question
from ..records.states import CUT_OFF
from .yaml_files import Config

# By metric, the function that makes one figure of all questions' values.
Aggregations = dict[str, Callable[..., Any]]


def own_metrics(config: Config) -> dict[str, bool]:
    """What the task itself measures beside its scorer, each with whether more of it is better."""
    worse_if_more = dict.fromkeys(["trimmed", "empty", CUT_OFF, "context_tokens"], False)
    visible = config.get("visible") or {}
    better_if_more = dict.fromkeys(["shots_shown", *visible], True)
    scoring = scoring_of(config["process_results"])
    if scoring.score_evidence and not scoring.evidence_as_reply:  # It scores answers, and this too.
        better_if_more[EVIDENCE_F1] = True
    return worse_if_more | better_if_more


def with_metric_defaults(config: Config) -> Config:
    """The config with an aggregation and a direction in each entry of `metric_list`.

    lm-eval would choose them by the metric's name. But its `f1` is another formula, and its mean
    refuses a question that does not count.
    """
    directions = own_metrics(config)
    scorers_aggregations = scoring_of(config["process_results"]).aggregations
    entries = []
    for entry in config["metric_list"]:
        name = entry["metric"]
        filled = {"higher_is_better": directions.get(name, True)} | entry
        if entry.get("aggregation") in (None, "mean"):
            filled["aggregation"] = scorers_aggregations.get(name, mean)
        entries.append(filled)
    return config | {"metric_list": entries}


def listed_scores(config: Config) -> list[str]:
    """The scorer's metrics that the task reports, the headline first."""
    names = [entry["metric"] for entry in config["metric_list"]]
    own = own_metrics(config)
    scores = [name for name in names if name not in own and not name.endswith("_stderr")]
    if not scores:
        raise SeekqaError(f"{config['task']}: `metric_list` names no score. Add one.")
    return scores


def with_standard_errors(figures: Aggregations, scoring: Scoring) -> Aggregations:
    """The aggregations of these figures, and for each figure `x` that of a metric `x_stderr`.

    lm-eval fills its Stderr column from such a metric, if a question's values have it after `x`.
    """
    errors: Aggregations = {}
    for name, aggregation in figures.items():
        errors[f"{name}_stderr"] = clustered_stderr if aggregation is mean else _no_standard_error
    return errors | dict(scoring.aggregations) | figures


def _no_standard_error(values: object) -> object:
    return UNDEFINED


def counts_of(
    questions: Sequence[Question], aggregations: Aggregations, scoring: Scoring
) -> dict[str, dict[str, int]]:
    """For each mean, how many values and clusters it has, so that an interval needs no samples."""
    metrics = dict.fromkeys(name for question in questions for name in question.values)
    counts = {}
    for name in metrics:
        counted = [question for question in questions if question.values.get(name) is not None]
        if name in scoring.per_cluster:  # a mean over clusters, such as QuAC's HEQ-D
            by_cluster = scoring.per_cluster[name](question.values[name] for question in counted)
            counts[name] = {"n": len(by_cluster), "clusters": len(by_cluster)}
        elif aggregations.get(name) is mean:
            clusters = {question.cluster for question in counted}
            counts[name] = {"n": len(counted), "clusters": len(clusters)}
    return counts


def rehearse(
    config: Config,
    docs: Iterable[Doc],
    score_reply: Callable[[Doc, str], list[Scores]],
    aggregations: Aggregations,
) -> None:
    """Score gold answers as if they were replies, so that a broken scorer fails before any model.

    `score_reply` gives a doc's values under each filter. A scorer may give some metrics only for
    some docs, so this goes on until each listed metric has been seen.
    """
    rows: list[Scores] = []
    unseen = set(listed_scores(config))
    for doc in docs:
        try:
            gold_answer = next(iter(doc["answers"]), "")
            rows += score_reply(doc, str(gold_answer))
            unseen -= rows[-1].keys()
            if not unseen:
                for name in rows[-1]:
                    aggregations[name]([row[name] for row in rows if name in row])
                return
        except Exception as error:  # A user's hook can fail in any way.
            raise SeekqaError(
                f"{config['task']}: scoring a trial reply failed ({error!r}). Check "
                "`metric_list`, `process_results`, and that `filter_list` ends in one reply."
            ) from error
    raise SeekqaError(
        f"{config['task']}: `metric_list` names {', '.join(sorted(unseen))}, which "
        "process_results does not give."
    )
