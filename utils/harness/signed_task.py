"""The run of every task of the pack: fit the prompts, ask the model, record and score.

A run never writes to the task's config. What it learns is added in `dump_config`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, NamedTuple

from datasets import Dataset
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.defaults import DEFAULT_OTHER_SEED
from lm_eval.evaluator_utils import print_writeout

from .. import __version__
from ..adapter.internals import Evaluation, running_evaluation
from ..adapter.saving import Saver
from ..backends import find_backend
from ..backends.base import Generation
from ..messages import SeekqaError, log, printable
from ..protocols.scoring import Doc, Scores, Scoring
from ..records.description import RUN_FORMAT, Description
from ..records.findings import Finding, count_states, warnings_of
from ..records.hashing import digest
from ..records.model_args import is_another_name
from ..records.question import Question
from ..records.reply import DOC_KEY, Reply, token_totals, tokens_text
from ..records.setting import Content, Share
from ..records.setup import Setup, refuse_slips
from ..records.signature import chat_mode, signature
from ..records.states import REPLY_RULES, review
from ..run.asking import Exchange, FollowUp, Progress
from ..run.trial import Trial
from .definition import Config, lm_eval_config, with_inherited_metadata
from .docs import Splits, load_splits, problems_of_settings, to_dataset, with_rewrites


class Plan(NamedTuple):
    first: list[Instance]  # the requests that can be asked at once
    scored: dict[Any, Instance]  # those that are to be scored, once all have been asked
    size: int
    follow_up: FollowUp = lambda request: []


class SignedTask(ConfigurableTask):
    dataset: Splits
    description: Description
    scoring: Scoring

    def __init__(self, config: Config) -> None:
        self.yaml = with_inherited_metadata(config)
        refuse_slips(self.yaml["metadata"])
        self.setup = Setup.from_metadata(self.yaml["metadata"])  # as the user asked for it
        key = "test_split" if config.get("test_split") else "validation_split"
        self._splits = load_splits(self.yaml, self.setup.split, key)
        self.split = str(self._splits.setup.split)
        self.shot_seed: int | None = DEFAULT_OTHER_SEED
        self._running: tuple[Exchange, Trial, Setup, Plan] | None = None
        self._asked: dict[int, Doc] = {}  # after a run, by lm-eval's number
        self._saved: Config = {"metadata": {}}
        super().__init__(config=lm_eval_config(self.yaml) | {key: self.split})
        self.protocol_generation = dict(self.config.generation_kwargs or {})

    # The run

    def build_all_requests(self, **options: Any) -> None:
        """Fit the prompts. lm-eval is shown no request, since the task asks the model itself."""
        evaluation, self._asked = running_evaluation(), {}
        backend = find_backend(evaluation, self.yaml["metadata"])
        if evaluation.tracker:  # from Python, the log and the results are the caller's
            backend.secrets.hide_in_logs()
            evaluation.tracker.__class__ = Saver
        if options.get("cache_requests"):
            backend.warn("seekqa's tasks bypass --cache_requests: its key ignores the settings.")
        exchange = Exchange(self.task_name, backend, self.generation(evaluation), options)
        trial = Trial(exchange, self.setup.ignore_faults, may_be_cut=self.setup.trim == "none")
        fields = self.prepare(exchange, trial)
        turns = options.get("apply_chat_template"), options.get("fewshot_as_multiturn")
        rows = list(self._chosen_rows(options.get("limit"), options.get("samples")))
        setup = self.setup_of(rows, chat=chat_mode(*turns, fields["shots"]), **fields)
        super().build_all_requests(**exchange.options | {"cache_requests": False})
        for request in self.instances:
            exchange.adapt(request, request.doc[self.description.cluster])
        self._running = exchange, trial, setup, (plan := self.plan(exchange, self.instances[:]))
        if backend.lm is None:  # the caller must ask, as it would for any task
            return
        if evaluation.writes_out:
            print_writeout(self)
        self.instances.clear()
        evaluation.shared(Progress).expect(plan.size)
        if exchange.sent and plan.first:
            trial.run(plan.first)
            log.info(f"{self.task_name}: {trial.summary(setup.window)}")

    def apply_filters(self) -> None:
        """Ask, record and score. lm-eval calls it when its own requests are answered."""
        assert self._running, "lm-eval builds the requests first"
        (exchange, trial, setup, plan), self._running = self._running, None
        backend, evaluation = exchange.backend, exchange.backend.evaluation
        if backend.lm is None:  # the caller has asked, and only the texts are known
            for request in plan.first:
                request.results = [*map(backend.reply_of, request.resps)]
        else:
            with evaluation.shared(Progress).counting(evaluation, trial.check) as check:
                exchange.ask(plan.first, plan.follow_up, check)
        self.instances[:] = requests = [*plan.scored.values()]
        super().apply_filters()
        prompts = backend.of_all_ranks([digest(item.args[0], 16) for item in requests])
        for request in requests if exchange.sent else []:
            request.results[0] = trial.marked_if_cut(request.results[0])
        questions = self.score(exchange, requests) if exchange.sent else []
        self._asked = {question.number: question.doc for question in questions}
        questions = backend.of_all_ranks(questions)
        replies = [question.received for question in questions]
        setup = replace(setup, **exchange.fields(self.protocol_generation, replies))
        if any(reply.is_prompt_cut for reply in replies):
            setup = replace(setup, backend_cuts="yes")
        if prompts:  # only the first rank reports
            self._save(exchange, replace(setup, prompts=digest(sorted(prompts), 12)), questions)

    def dump_config(self) -> Config:
        config = super().dump_config()
        return {**config, **self._saved, "metadata": config["metadata"] | self._saved["metadata"]}

    # Its steps, which a subclass extends

    def make_docs(self, split: str) -> Dataset:
        return self.config.process_docs(self.dataset[split])

    def generation(self, evaluation: Evaluation) -> Generation:
        return dict(self.config.generation_kwargs or {})

    def prepare(self, exchange: Exchange, trial: Trial) -> dict[str, Any]:
        """Get ready to build prompts, now that flags are final. Returns fields of the setup."""
        raise NotImplementedError

    def plan(self, exchange: Exchange, requests: list[Instance]) -> Plan:
        return Plan(requests, dict(enumerate(requests)), len(requests))

    def score(self, exchange: Exchange, requests: list[Instance]) -> list[Question]:
        questions = []
        for request in requests:
            doc, scored = request.doc, request.filtered_resps[self.description.filter]
            values = self.process_results(doc, [scored])
            questions.append(self.question(request.doc_id, doc, request.results[0], scored, values))
        return questions

    def question(
        self, number: int, doc: Doc, received: Reply, scored: Any, values: Scores
    ) -> Question:
        """`scored` is what the task's filter made of the reply."""
        text, cluster = first_text(scored), str(doc[self.description.cluster])
        doc, answer = doc | {DOC_KEY: received.to_save()}, self.scoring.answer(text)
        return Question(number, doc.get("id"), cluster, doc, "", text, answer, values, received)

    # What a run is saved with, also one that was made outside lm-eval

    def setup_of(self, rows: Sequence[int], **fields: Any) -> Setup:
        """Of a run that asks these rows of the docs. `fields` say how it asks them."""
        files = {
            split: Content(file.records_sha256, file.sha256[:12])
            for split, file in self.dataset.files.items()
        }
        among_all = sorted(self._kept_rows[row] for row in rows)
        measured: dict[str, Any] = {
            "version": str(self.yaml["metadata"].get("version", "Yaml")),  # lm-eval's word for none
            "definition": self.description.definition,
            "split": self.split,
            "data": files.pop(self.split),
            "train": next(iter(files.values()), None),
            "origin": self.dataset.origin,
            "docs": Share(len(rows), len(self.all_docs)),
            "doc_choice": "all" if len(rows) == len(self.all_docs) else digest(among_all),
            "context": None,
            "seekqa": __version__,
        }
        return replace(self.setup, **measured | fields)

    def saved_metadata(self, setup: Setup, questions: list[Question]) -> Config:
        review(questions, self.description.headline)
        return {
            "signature": signature(self.task_name, setup),
            "seekqa_version": __version__,
            "run_format": RUN_FORMAT,
            "reply_rules": REPLY_RULES,
            "description": asdict(self.description),
            "model": setup.model_name,
            "answered_by": next(filter(None, (item.received.model for item in questions)), None),
            "official": setup.origin == "official",
            "data_files": {split: asdict(file) for split, file in self.dataset.files.items()},
            "doc_choice": setup.doc_choice,
            "findings": [*map(asdict, count_states(questions, self.description.headline))],
            "tokens": token_totals([question.received for question in questions]),
        }

    def _save(self, exchange: Exchange, setup: Setup, questions: list[Question]) -> None:
        backend, metadata = exchange.backend, self.saved_metadata(setup, questions)
        metadata |= {  # what lm-eval does not save of a model that it is given as an object
            "model": setup.model_name or backend.model_name(),
            "backend_model": backend.model_name(),
            "server": backend.server,
            **backend.facts(),
            "bos_tokens": next(iter(exchange.bos_tokens() or ()), None),
        }
        findings = [Finding(**fields) for fields in metadata["findings"]]
        for warning in warnings_of(findings, self.yaml.get("format_advice")):
            log.warning(f"{self.task_name}: {warning}")
        if metadata["tokens"]["questions"]:
            log.info(f"{self.task_name}: {tokens_text(metadata['tokens'])}.")
        log.info(f"Signature: {metadata['signature']}")
        # lm-eval's table gets pasted into papers, so the task's name there has the marks.
        answered, asked = metadata["answered_by"], backend.model_name()
        alias: list[Any] = [
            self.yaml.get("task_alias") or self.task_name,
            self.description.remarks and f"({self.description.remarks})",
            setup.label and f"[{setup.label}]",
            setup.split != "validation" and f"[{setup.split} split]",
            setup.origin != "official" and f"[{setup.origin} data]",
            is_another_name(answered, asked) and f"[answered by {printable(answered)}]",
            *(f"[{finding}]" for finding in findings if finding.marks_the_score),
        ]
        self._saved = {
            "task_alias": " ".join(filter(None, alias)),
            "num_fewshot": setup.shots,
            "metadata": metadata,
        } | ({"generation_kwargs": exchange.generation} if exchange.generation else {})

    # The docs

    def download(self, *_: Any, **__: Any) -> None:
        self.dataset = self._splits

    @cached_property
    def eval_docs(self) -> Dataset:
        """Cached, since lm-eval asks for them four times."""
        if len(self._kept_rows) == len(self.all_docs):
            return self.all_docs
        return to_dataset(self.all_docs.select(self._kept_rows).to_list())

    @cached_property
    def _kept_rows(self) -> list[int]:
        """Those that `questions` and `clusters` leave. A hash orders the clusters in every run."""
        docs, key = self.all_docs, self.yaml.get("cluster") or "title"
        rows = list(range(len(docs)))
        if self.setup.questions:
            rows = [row for row, old in enumerate(docs["original_question"]) if old is not None]
        if self.setup.clusters:
            clusters = list(docs[key])
            ordered = sorted({clusters[row] for row in rows}, key=lambda one: str(digest([one])))
            kept = set(ordered[: self.setup.clusters])
            rows = [row for row in rows if clusters[row] in kept]
        return rows

    @cached_property
    def all_docs(self) -> Dataset:
        docs = self.make_docs(self.split) if len(self.dataset[self.split]) else []
        if not len(docs):
            kind = f" with {self.yaml['asks_only']}" if self.yaml.get("asks_only") else ""
            raise SeekqaError(
                f"{self.dataset.files[self.split].path} has no usable question{kind} for "
                f"{self.yaml['task']}. Give a file that has some."
            )
        for problem in problems_of_settings(self.yaml, self.dataset, docs):
            raise SeekqaError(f"{self.yaml['task']}: {problem}")
        if self.setup.questions:
            docs, signed = with_rewrites(docs, self.setup.questions)
            self.setup = replace(self.setup, questions=signed)
        return docs

    def validation_docs(self) -> Dataset:
        return self.eval_docs

    test_docs = validation_docs

    def fewshot_docs(self) -> list[Doc]:
        """lm-eval asks before it sets the number of shots; `prepare` reads train if needed."""
        return []

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.shot_seed = seed
        super().set_fewshot_seed(seed)

    def doc_iterator(
        self, *, rank: int = 0, limit: int | None = None, world_size: int = 1, samples: Any = None
    ) -> Iterator[tuple[int, Doc]]:
        rows = self._chosen_rows(limit, samples)
        # Own history needs a dialogue on one rank, but lm-eval fails if a rank gets nothing.
        groups = list(self.eval_docs.select(rows)["dialogue_id"]) if self.setup.own_history else []
        groups = groups if len(set(groups)) >= world_size else list(rows)
        ranks = {group: place % world_size for place, group in enumerate(dict.fromkeys(groups))}
        own = [row for row, group in zip(rows, groups, strict=True) if ranks[group] == rank]
        for row, doc in zip(own, self.eval_docs.select(own), strict=True):
            # After a run, a doc is as it was asked, and has the record of its reply.
            asked = self._asked.get(rows[row], doc)
            yield rows[row], asked if asked.get("id") == doc.get("id") else doc

    def _chosen_rows(self, limit: int | None, samples: Sequence[int] | None) -> dict[int, int]:
        """Each row to ask, with lm-eval's number for it, which is its place in `--samples`."""
        total = len(self.eval_docs)
        rows = samples or range(min(int(limit or total), total))
        if wrong := [row for row in rows if row not in range(total)]:
            raise SeekqaError(
                f"--samples: {self.task_name} has docs 0 to {total - 1}, and no doc {wrong[0]!r}."
            )
        return {row: place for place, row in enumerate(rows)}


def first_text(reply: Any) -> str:
    """A filter may hand a user's scorer several repeats."""
    return str(next(iter(reply), "") if isinstance(reply, list) else reply)
