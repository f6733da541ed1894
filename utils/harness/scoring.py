"""Which metrics a task reports, and how each becomes a figure with a standard error."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..messages import SeekqaError
from ..metrics.statistics import UNDEFINED, clustered_stderr, mean
from ..protocols.scoring import Doc, Scores, Scoring, scoring_of
from ..records.question import Question
from ..records.states import CUT_OFF
from .definition import Config

Aggregations = dict[str, Callable[..., Any]]


def own_metrics(config: Config) -> dict[str, bool]:
    """What the task itself measures beside the scorer, and whether more of it is better."""
    costs = dict.fromkeys(["trimmed", "empty", CUT_OFF, "context_tokens"], False)
    return costs | dict.fromkeys(["shots_shown", *(config.get("visible") or {})], True)


def with_metric_defaults(config: Config) -> Config:
    """lm-eval's own defaults go by name: its `f1` is another formula, and its mean refuses None."""
    directions, entries = own_metrics(config), []
    for entry in config["metric_list"]:
        name, aggregation = entry["metric"], entry.get("aggregation")
        if aggregation in (None, "mean"):
            aggregation = scoring_of(config["process_results"]).aggregations.get(name, mean)
        default = {"higher_is_better": directions.get(name, True)}
        entries.append(default | entry | {"aggregation": aggregation})
    return config | {"metric_list": entries}


def listed_scores(config: Config) -> list[str]:
    """The scorer's metrics that the task reports, the headline first."""
    names, own = (entry["metric"] for entry in config["metric_list"]), own_metrics(config)
    if scores := [name for name in names if name not in own and not name.endswith("_stderr")]:
        return scores
    raise SeekqaError(f"{config['task']}: `metric_list` names no score. Add one.")


def with_standard_errors(figures: Aggregations, scoring: Scoring) -> Aggregations:
    """lm-eval fills the Stderr column from the metric `x_stderr`, if that comes after `x`."""
    errors: Aggregations = {
        f"{name}_stderr": clustered_stderr if function is mean else lambda _: UNDEFINED
        for name, function in figures.items()
    }
    return errors | dict(scoring.aggregations) | figures


def counts_of(
    questions: Sequence[Question], aggregations: Aggregations, scoring: Scoring
) -> dict[str, dict[str, int]]:
    """The questions and clusters behind each mean, so that an interval needs no samples file."""
    counts = {}
    for name in dict.fromkeys(name for question in questions for name in question.values):
        counted = [question for question in questions if question.values.get(name) is not None]
        if by_cluster := scoring.per_cluster.get(name):
            clusters = list(by_cluster(question.values[name] for question in counted))
        elif aggregations.get(name) is mean:
            clusters = [question.cluster for question in counted]
        else:
            continue
        counts[name] = {"n": len(clusters), "clusters": len(set(clusters))}
    return counts


def rehearse(
    config: Config,
    docs: Iterable[Doc],
    rows_for: Callable[[Doc, str], list[Scores]],
    aggregations: Aggregations,
) -> None:
    """Score made-up replies, so that what cannot work fails before any generation."""
    rows: list[Scores] = []
    missing = set(listed_scores(config))
    for doc in docs:
        try:
            rows += rows_for(doc, str(next(iter(doc["answers"]), "")))
            missing -= rows[-1].keys()
            for name in rows[-1] if not missing else ():
                aggregations[name]([row[name] for row in rows if name in row])
        except Exception as error:
            raise SeekqaError(
                f"{config['task']}: scoring a trial reply failed ({error!r}). Check "
                "`metric_list`, `process_results`, and that `filter_list` ends in one reply."
            ) from error
        if not missing:
            return
    raise SeekqaError(
        f"{config['task']}: `metric_list` names {', '.join(sorted(missing))}, which "
        "process_results does not give."
    )
