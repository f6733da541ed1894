"""What every task of the pack overrides in lm-eval's class: its data, requests and saved config.

A run never writes to the task's config. What it learns is added in `dump_config`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from datasets import Dataset
from lm_eval.api.task import ConfigurableTask
from lm_eval.defaults import DEFAULT_OTHER_SEED

from ..backends.base import Generation
from ..backends.internals import Evaluation
from ..messages import log
from ..protocols.scoring import Doc
from ..records.description import Description
from ..records.reply import DOC_KEY
from ..records.setup import PAPER, chat_mode, signature
from . import signing
from .asking import Exchange
from .definition import Config, Definition
from .docs import (
    Contexts,
    check_takes_context,
    check_takes_history,
    choose_contexts,
    chosen_rows,
    evaluated_docs,
    load_splits,
    to_dataset,
)


class SignedTask(ConfigurableTask):
    description: Description

    def __init__(self, config: Config) -> None:
        self.definition = Definition.read(config)
        check_takes_context(self.definition)
        self.contexts: Contexts | None = None  # once the docs are made, if it takes `context`
        self.shot_seed: int | None = DEFAULT_OTHER_SEED
        # During a run: its exchange with the model, and the config to save if the run succeeds.
        self._running: tuple[Exchange, Config] | None = None
        self._saved: Config = {"metadata": {}}
        self._asked: dict[int, Doc] = {}  # after a run, by lm-eval's number
        super().__init__(config=self.definition.lm_eval_config())
        self.protocol_generation = dict(self.config.generation_kwargs or {})

    # What a subclass decides

    def make_docs(self, split: str) -> Dataset:
        return self.config.process_docs(self.dataset[split])

    def generation(self) -> Generation:
        return dict(self.config.generation_kwargs or {})

    def assign_ranks(self, rows: list[int], world_size: int) -> list[int]:
        return [place % world_size for place in range(len(rows))]

    def prepare(self, exchange: Exchange, options: dict[str, Any]) -> dict[str, Any]:
        """Get ready to build prompts, now that flags are final. Returns fields of the setup."""
        raise NotImplementedError

    def build(self, exchange: Exchange, options: dict[str, Any]) -> None:
        super().build_all_requests(**options)

    def collect(self, exchange: Exchange) -> None:
        exchange.receive(self.instances)
        super().apply_filters()

    # What lm-eval calls

    def download(self, *_: Any, **__: Any) -> None:
        self.dataset = load_splits(self.definition)

    @cached_property
    def eval_docs(self) -> Dataset:
        """Cached, since lm-eval asks for them four times."""
        docs = evaluated_docs(self.definition, self.dataset, self.make_docs)
        check_takes_history(self.definition, self.dataset, docs)
        setup, has_fields = self.definition.setup, {"id", "context"} <= set(docs.column_names)
        if not (self.definition.yaml.get("takes_context") and has_fields):
            return docs  # `check_docs` names a field that is missing
        rows, papers = docs.to_list(), self.dataset.records(self.definition.split)
        self.contexts = choose_contexts(setup.context or PAPER, rows, papers)
        if setup.context == PAPER and not setup.top_passages:
            return docs
        texts = (self.contexts.text(row, setup.top_passages) for row in rows)
        return to_dataset([row | {"context": text} for row, text in zip(rows, texts, strict=True)])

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
        self,
        *,
        rank: int = 0,
        limit: int | None = None,
        world_size: int = 1,
        samples: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, Doc]]:
        rows = chosen_rows(self.task_name, len(self.eval_docs), limit, samples)
        ranks = self.assign_ranks(list(rows), world_size)
        own = {row: rows[row] for row, owner in zip(rows, ranks, strict=True) if owner == rank}
        for number, doc in zip(own.values(), self.eval_docs.select(list(own)), strict=True):
            # After a run, a doc is as it was asked: within the budget, with any own history, and
            # with the record of its reply.
            asked = self._asked.get(number, doc)
            yield number, asked if asked.get("id") == doc.get("id") else doc

    def build_all_requests(self, **options: Any) -> None:
        evaluation, self._asked = Evaluation.join(self.task_name), {}
        with evaluation.ending_on_failure():
            exchange = Exchange(self.definition, evaluation, self.generation())
            self._running = exchange, self._sign(exchange, self.prepare(exchange, options), options)
            if options.get("cache_requests"):
                evaluation.warn_once(
                    "seekqa's tasks bypass --cache_requests: its key ignores the data and settings."
                )
            self.build(exchange, options | {"cache_requests": False})

    def construct_requests(self, doc: Doc, ctx: Any, **options: Any) -> Any:
        request = super().construct_requests(doc, ctx, **options)
        if self._running:
            self._running[0].adapt(request)
        return request

    def apply_filters(self) -> None:
        assert self._running, "lm-eval builds the requests first"
        exchange, saved = self._running
        with exchange.evaluation.ending_on_failure():
            self.collect(exchange)
        exchange.evaluation.leave(self.task_name)
        for request in self.instances if exchange.generation else []:
            self._asked[request.doc_id] = request.doc | {DOC_KEY: request.reply.to_save()}
        self._running, self._saved = None, saved

    def dump_config(self) -> Config:
        config = super().dump_config()
        return {**config, **self._saved, "metadata": config["metadata"] | self._saved["metadata"]}

    def sign_anew(self, **fields: Any) -> None:
        """For what only the replies show."""
        assert self._running
        line = signature(self.task_name, replace(self._setup, **fields))
        self._running[1]["metadata"]["signature"] = line
        log.info(f"Signature: {line}")

    def _sign(self, exchange: Exchange, fields: dict[str, Any], options: dict[str, Any]) -> Config:
        definition, description, total = self.definition, self.description, len(self.eval_docs)
        rows = list(
            chosen_rows(self.task_name, total, options.get("limit"), options.get("samples"))
        )
        setup = self._setup = replace(
            definition.setup,
            context=self.contexts and self.contexts.value,
            chat=chat_mode(
                options.get("apply_chat_template"),
                options.get("fewshot_as_multiturn"),
                fields["shots"],
            ),
            **fields,
            **signing.measured_fields(definition, description, self.dataset, rows, total),
            **signing.model_fields(exchange, self.protocol_generation, options),
        )
        model = setup.model_name or exchange.backend.model_name()
        metadata = signing.saved_metadata(
            self.task_name, setup, description, self.dataset, rows, model
        )
        log.info(f"Signature: {metadata['signature']}")
        metadata |= signing.backend_metadata(exchange, options)
        return {
            "task_alias": signing.alias(definition, description, setup),
            "num_fewshot": fields["shots"],
            "metadata": metadata,
        } | ({"generation_kwargs": exchange.generation} if exchange.generation else {})
