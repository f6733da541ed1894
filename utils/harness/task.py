"""The class behind the pack's YAMLs: it describes the task, asks its questions and scores them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from lm_eval.api.instance import Instance

from ..description import Description, definition_parts, packs_name
from ..messages import SeekqaError, log
from ..metrics.aggregate import UNDEFINED, Figure, clustered_stderr, mean
from ..protocols.scoring import Doc, Scores, scoring_of
from ..reply_checks import format_warnings, lost_answer_warnings
from .definition import Config, check_keys, full_metric_list, with_default_visibility
from .fitted_task import FittedTask
from .internals import apply_filters_to
from .own_history import Dialogues, check_every_turn, whole_dialogue_ranks

_DOC_FIELDS = ("id", "answers", "context")


class SeekqaTask(FittedTask):
    def __init__(self, config: Config) -> None:
        check_keys(config)
        config = with_default_visibility(config)
        self.scoring = scoring_of(config["process_results"])
        # What every task reports of itself, and whether more is better.
        self._own_metrics = {"trimmed": False, "empty": False, "shots_shown": True}
        self._own_metrics |= dict.fromkeys(config.get("visible") or {}, True)
        self._scored: list[tuple[str, Scores]] = []
        self._num_replies = 0
        self._dialogues: Dialogues | None = None
        super().__init__(config | {"metric_list": full_metric_list(config, self._own_metrics)})
        names = (entry["metric"] for entry in config["metric_list"])
        self._listed = [
            name for name in names if name not in self._own_metrics and not name.endswith("_stderr")
        ]
        self._check_docs()
        self.description = self._describe()
        self._rehearse()

    def _describe(self) -> Description:
        if not self._listed:
            raise SeekqaError(f"{self.task_name}: `metric_list` names no score. Add one.")
        yaml, metadata, parent = self.yaml, self.given_metadata, self.yaml.get("parent", {})
        aggregations = {entry["metric"]: entry["aggregation"] for entry in yaml["metric_list"]}
        parts = definition_parts(
            yaml,
            version=parent.get("version", metadata.get("version")),
            cluster=self.cluster,
            own_history=self.settings.own_history,
            metric_list={name: each for name, each in aggregations.items() if not packs_name(each)},
        )
        describe = partial(
            Description,
            corpus=self.dataset.corpus.name,
            cluster=self.cluster,
            headline=self._listed[0],
            averaged=[name for name in self._listed if aggregations[name] is mean],
            scorer=packs_name(yaml["process_results"]),
            parts=parts,
            place=parent.get("place", 0),
            label=yaml.get("label"),
            covered_by=yaml.get("covered_by"),
            filter=yaml["filter_list"][0]["name"] if yaml.get("filter_list") else "none",
        )
        others = yaml.get("compare_with", [])
        shows = str(metadata.get("shows", self.task_name))
        own = describe(shows=shows, compare_with=others, asks_only=yaml.get("asks_only"))
        name = parent.get("name", self.task_name)
        if name == self.task_name and parent.get("definition") in (None, own.definition):
            return own

        def own_words(key: str, default: str) -> str:
            return default if metadata.get(key) in (None, parent.get(key)) else str(metadata[key])

        self.config.metadata["protocol"] = own_words(
            "protocol", f"A variant of {name}. Its scores are not that task's."
        )
        shows = own_words("shows", f"a variant of {name}")
        return describe(shows=shows, parent=name, compare_with=list(dict.fromkeys([name, *others])))

    def _check_docs(self) -> None:
        for name in (*_DOC_FIELDS, self.cluster):
            if name not in self.features:
                raise SeekqaError(f"{self.task_name}: process_docs must give each doc `{name}`.")
        if len(self.eval_docs.unique("id")) < len(self.eval_docs):
            raise SeekqaError(f"{self.task_name}: process_docs must give each doc its own `id`.")
        if self.settings.own_history:
            check_every_turn(self.task_name, self.eval_docs)
        if self.config.repeats > 1 and not self.config.filter_list:
            log.warning(
                f"{self.task_name}: without a filter_list, only the first repeat is scored."
            )

    def _rehearse(self) -> None:
        """Score a made-up reply, so that what cannot work fails before any generation."""
        rows, missing = [], set(self._listed)
        for doc in self.eval_docs:
            try:
                for reply in self.filtered(doc, str(next(iter(doc["answers"]), ""))):
                    missing -= (scores := self.config.process_results(doc, [reply])).keys()
                    rows.append(self.scored_row(doc, reply, scores))
                for name in rows[-1] if not missing else ():
                    self.aggregation()[name]([row[name] for row in rows if name in row])
            except Exception as error:
                raise SeekqaError(
                    f"{self.task_name}: scoring a trial reply failed ({error!r}). Check "
                    "`metric_list`, `process_results`, and that `filter_list` ends in one reply."
                ) from error
            if not missing:
                return
        raise SeekqaError(
            f"{self.task_name}: `metric_list` names {', '.join(sorted(missing))}, but "
            f"process_results gives only {', '.join(scores)}."
        )

    def filtered(self, doc: Doc, reply: str) -> list[Any]:
        """What each pipeline of `filter_list` makes of a reply."""
        request = Instance("generate_until", doc, (), 0, resps=[reply] * self.config.repeats)
        apply_filters_to(self, [request])
        return list(request.filtered_resps.values())

    # Requests

    def construct_requests(self, doc: Doc, ctx: Any, **options: Any) -> Any:
        request = super().construct_requests(doc, ctx, **options)
        # For `hf-fast`. A filter may read any part of a reply.
        request.is_settled = None if self.config.filter_list else self.scoring.is_settled
        return request

    def assign_ranks(self, rows: list[int], world_size: int) -> list[int]:
        whole = self.settings.own_history and whole_dialogue_ranks(self.eval_docs, rows, world_size)
        return whole or super().assign_ranks(rows, world_size)

    def doc_iterator(self, **options: Any) -> Iterator[tuple[int, Doc]]:
        asked = self._dialogues.asked if self._dialogues else {}
        for number, doc in super().doc_iterator(**options):
            yield number, asked.get(doc["id"], doc)

    def build_all_requests(self, **options: Any) -> None:
        self._dialogues = None
        super().build_all_requests(**options)
        if self.settings.own_history:
            if options.get("world_size", 1) > 1 and self.backend.ranks_meet:
                raise SeekqaError(
                    f"{self.task_name}: with --batch_size auto, `hf` makes ranks wait for each "
                    "other, and their dialogues differ in length. Give a number."
                )
            ask = partial(self.build_request, options=options)
            self._dialogues = Dialogues(self.eval_docs, self.instances, ask)
            self.instances[:] = self._dialogues.first_wave()

    def collect_replies(self) -> None:
        self.filter_replies()
        while self._dialogues and (wave := self._dialogues.next_wave(self.instances, self._answer)):
            self.report_overflow(final=False)
            self.instances[:] = wave
            repeated = [request for request in wave for _ in range(request.repeats)]
            for request, reply in zip(repeated, self.run.lm.generate_until(repeated), strict=True):
                request.resps.append(reply)
            self.filter_replies()
        if self._dialogues:
            self.instances[:] = self._dialogues.chosen_requests()
        self.report_overflow(final=True)
        replies = [self._reply(request) for request in self.instances]
        self._scored, self._num_replies = [], len(replies)
        length = self.config.generation_kwargs["max_gen_toks"]
        for warning in lost_answer_warnings(replies, self.scoring.answer, length):
            log.warning(f"{self.task_name}: {warning}")

    def _reply(self, request: Any) -> str:
        return _first_text(request.filtered_resps[self.description.filter])

    def _answer(self, request: Any) -> str:
        return self.scoring.answer(self._reply(request))

    # Scores

    def process_results(self, doc: Doc, results: list[str]) -> Scores:
        scorer = self.config.process_results  # --predict_only replaces it with a string
        row = self.scored_row(doc, results[0], scorer(doc, results) if callable(scorer) else {})
        if len(self._scored) < self._num_replies:  # under the first filter
            self._scored.append((_first_text(results[0]), row))
            if len(self._scored) == self._num_replies:  # lm-eval has no hook after the last doc
                for warning in self.format_warnings(self._scored):
                    log.warning(f"{self.task_name}: {warning}")
        return row if callable(scorer) else {"bypass": None} | row

    def scored_row(self, doc: Doc, reply: str, scores: Scores) -> Scores:
        """The listed scores and the task's own metrics, each with its input to the Stderr."""
        row = {name: scores[name] for name in self._listed if name in scores}
        row |= self.shown_metrics(doc) | {
            "empty": float(not self.scoring.answer(_first_text(reply)))
        }
        # lm-eval fills the Stderr column from `x_stderr`, if that comes after `x`.
        cluster = doc[self.cluster]
        return row | {f"{name}_stderr": (cluster, value) for name, value in row.items()}

    def format_warnings(self, scored: list[tuple[str, Scores]]) -> Iterator[str]:
        return format_warnings(scored, self.description.headline, self.yaml.get("format_advice"))

    def aggregation(self) -> dict[str, Any]:
        figures: dict[str, Any] = dict.fromkeys(self._own_metrics, mean) | super().aggregation()
        errors = {
            f"{name}_stderr": partial(self._stderr, name) if function is mean else _no_stderr
            for name, function in figures.items()
        }
        return errors | dict(self.scoring.aggregations) | figures

    def _stderr(self, name: str, items: list[tuple[str, float | None]]) -> Figure:
        """It also saves the counts, so that an interval needs no samples file."""
        clusters = [cluster for cluster, value in items if value is not None]
        counts = {"n": len(clusters), "clusters": len(set(clusters))}
        self.config.metadata.setdefault("counts", {})[name] = counts
        return clustered_stderr(items)

    def higher_is_better(self) -> dict[str, bool]:
        return self._own_metrics | dict(super().higher_is_better())


def _first_text(reply: Any) -> str:
    """A filter may hand a user's scorer several repeats."""
    return str(next(iter(reply), "") if isinstance(reply, list) else reply)


def _no_stderr(_: object) -> Figure:
    return UNDEFINED
