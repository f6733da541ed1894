"""Which metrics a task reports, and how each becomes a figure with a standard error."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from ..backends.base import Backend
from ..messages import SeekqaError, log
from ..metrics.answer import opened_by
from ..metrics.statistics import UNDEFINED, Figure, clustered_stderr, mean
from ..protocols.qaspercut import answer_visible
from ..protocols.scoring import Doc, Scores, scoring_of
from ..records.reply import token_totals, tokens_text
from ..records.states import CUT_OFF, Advisor, Question, count_states, review
from .asking import cut_prompts
from .definition import Config

Aggregations = dict[str, Callable[..., Any]]

# What the task itself measures beside the scorer, and whether more of it is better.
_OWN_METRICS = {
    "trimmed": False,
    "empty": False,
    "shots_shown": True,
    CUT_OFF: False,
    "context_tokens": False,
}


class Scorecard:
    def __init__(self, config: Config) -> None:
        """`config` is what `with_metric_defaults` returns."""
        self._task, self.scoring = config["task"], scoring_of(config["process_results"])
        self.own_metrics = _own_metrics(config)
        names = (entry["metric"] for entry in config["metric_list"])
        self.scores = [
            name for name in names if name not in self.own_metrics and not name.endswith("_stderr")
        ]
        # Saved with the run, so that an interval needs no samples file.
        self.counts: dict[str, dict[str, int]] = {}
        if not self.scores:
            raise SeekqaError(f"{self._task}: `metric_list` names no score. Add one.")
        if config.get("repeats", 1) > 1 and not config.get("filter_list"):
            log.warning(f"{self._task}: without a filter_list, only the first repeat is scored.")

    def row(self, scores: Scores, own: Scores, reply: Any, cluster: str) -> Scores:
        """One question's values, each followed by its input to the standard error."""
        row = {name: scores[name] for name in self.scores if name in scores} | own
        row["empty"] = float(not self.scoring.answer(first_text(reply)))
        # lm-eval fills the Stderr column from `x_stderr`, if that comes after `x`.
        return row | {f"{name}_stderr": (cluster, value) for name, value in row.items()}

    def aggregations(self, listed: Aggregations) -> Aggregations:
        figures = dict.fromkeys(self.own_metrics, mean) | listed
        errors: Aggregations = {
            f"{name}_stderr": partial(self._stderr, name) if function is mean else _no_stderr
            for name, function in figures.items()
        }
        by_cluster = {
            f"{name}_stderr": partial(self._cluster_stderr, name)
            for name in self.scoring.per_cluster
        }
        return errors | dict(self.scoring.aggregations) | figures | by_cluster

    def _cluster_stderr(self, name: str, items: list[tuple[str, Any]]) -> Figure:
        values = self.scoring.per_cluster[name](value for _, value in items)
        return self._stderr(name, list(values.items()))

    def _stderr(self, name: str, items: list[tuple[str, float | None]]) -> Figure:
        clusters = [cluster for cluster, value in items if value is not None]
        self.counts[name] = {"n": len(clusters), "clusters": len(set(clusters))}
        return clustered_stderr(items)

    def rehearse(
        self,
        docs: Iterable[Doc],
        rows_for: Callable[[Doc, str], list[Scores]],
        aggregations: Aggregations,
    ) -> None:
        """Score made-up replies, so that what cannot work fails before any generation."""
        rows: list[Scores] = []
        missing = set(self.scores)
        for doc in docs:
            try:
                rows += rows_for(doc, str(next(iter(doc["answers"]), "")))
                missing -= rows[-1].keys()
                for name in rows[-1] if not missing else ():
                    aggregations[name]([row[name] for row in rows if name in row])
            except Exception as error:
                raise SeekqaError(
                    f"{self._task}: scoring a trial reply failed ({error!r}). Check "
                    "`metric_list`, `process_results`, and that `filter_list` ends in one reply."
                ) from error
            if not missing:
                return
        raise SeekqaError(
            f"{self._task}: `metric_list` names {', '.join(sorted(missing))}, which "
            "process_results does not give."
        )


def with_metric_defaults(config: Config) -> Config:
    """Fill in each metric's aggregation and direction, and the hook of `answer_visible`.

    lm-eval's own defaults go by name: its `f1` is another formula, and its mean refuses None.
    """
    if any(entry["metric"] == "answer_visible" for entry in config["metric_list"]):
        config = {"visible": {"answer_visible": answer_visible}} | config
    directions, entries = _own_metrics(config), []
    for entry in config["metric_list"]:
        name, aggregation = entry["metric"], entry.get("aggregation")
        if aggregation in (None, "mean"):
            aggregation = scoring_of(config["process_results"]).aggregations.get(name, mean)
        default = {"higher_is_better": directions.get(name, True)}
        entries.append(default | entry | {"aggregation": aggregation})
    return config | {"metric_list": entries}


def first_text(reply: Any) -> str:
    """A filter may hand a user's scorer several repeats."""
    return str(next(iter(reply), "") if isinstance(reply, list) else reply)


def _own_metrics(config: Mapping[str, Any]) -> dict[str, bool]:
    return _OWN_METRICS | dict.fromkeys(config.get("visible") or {}, True)


def _no_stderr(_: object) -> Figure:
    return UNDEFINED


class Review:
    """lm-eval has no hook after the last question, so the review ends when it has seen them all."""

    def __init__(
        self, task: str, requests: list[Any], advisor: Advisor, backend: Backend, is_fitted: bool
    ) -> None:
        self._task, self._advisor = task, advisor
        self._requests = {request.doc["id"]: request for request in requests}
        self._questions: dict[str, Question] = {}
        self.findings: list[dict[str, Any]] | None = None  # as they are saved
        if backend.is_api:
            words = [len(str(request.args[0]).split()) for request in requests]
            counts = [request.reply.prompt_tokens for request in requests]
            for request, is_cut in zip(
                requests, cut_prompts(words, counts, is_fitted), strict=True
            ):
                request.reply = replace(request.reply, is_prompt_cut=is_cut)
        self.has_cut_prompts = any(request.reply.is_prompt_cut for request in requests)
        token = backend.think_end_token
        self._knows_where_reasoning_ends = (
            not backend.hides_reasoning
            if token is not None
            else any(
                item.reply.reasoning is not None or opened_by(_text(item)) for item in requests
            )
        )

    def metrics(self, doc: Doc, shown: Scores) -> Scores:
        """`shown` are the metrics of the prompt as it was sent."""
        if (request := self._requests.get(doc["id"])) is None:
            return shown
        if self.has_cut_prompts:  # a server does not say which part it kept
            trimmed = float(request.reply.is_prompt_cut or bool(shown.get("trimmed")))
            shown = dict.fromkeys(shown) | {"trimmed": trimmed}
        if not self._knows_where_reasoning_ends:
            return shown
        is_cut_off = request.reply.is_cut_off(self._advisor.think_end_token, _text(request))
        return shown | {CUT_OFF: float(is_cut_off)}

    def add(self, doc: Doc, reply: str, answer: str, values: Scores) -> None:
        """Only a question's first scoring counts, which is under the task's first filter."""
        if doc["id"] in self._questions or not (request := self._requests.get(doc["id"])):
            return
        self._questions[doc["id"]] = Question(
            request.doc_id, doc["id"], "", doc, "", reply, answer, values, request.reply
        )
        if len(self._questions) == len(self._requests):
            self._conclude(list(self._questions.values()))

    def _conclude(self, questions: list[Question]) -> None:
        review(questions, self._advisor.headline)
        findings = count_states(questions, self._advisor.headline)
        for warning in self._advisor.warnings(findings):
            log.warning(f"{self._task}: {warning}")
        self.findings = [asdict(finding) for finding in findings]
        if (totals := token_totals([question.received for question in questions]))["questions"]:
            log.info(f"{self._task}: {tokens_text(totals)}.")


def _text(request: Any) -> str:
    """A chat server applies its own template, so its prompt is not known."""
    return request.args[0] if isinstance(request.args[0], str) else ""
