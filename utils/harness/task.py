"""The class behind the pack's YAMLs. It adapts lm-eval's calls to the modules beside it."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.samplers import FirstNSampler

from ..backends import find_backend
from ..backends.base import Backend, Generation
from ..backends.internals import Evaluation, apply_filters_to
from ..backends.tokens import Prompt
from ..messages import SeekqaError
from ..metrics.answer import opened_by
from ..protocols.scoring import Doc, Scores
from ..records.reply import token_totals
from ..records.states import Advisor
from . import definition as keys
from . import docs as own_history
from .asking import Exchange, with_one_reply_length
from .definition import Config
from .docs import check_docs
from .fitting import ContextCounter, context_counter
from .prompts import (
    Limit,
    Prompter,
    ShotPool,
    check_chat_template,
    draw_shots,
    find_limit,
    rendered,
)
from .scoring import Aggregations, Review, Scorecard, first_text, with_metric_defaults
from .signed_task import SignedTask

_PROMPT_OPTIONS = (
    "system_instruction", "apply_chat_template", "fewshot_as_multiturn", "chat_template",
)  # fmt: skip


class SeekqaTask(SignedTask):
    def __init__(self, config: Config) -> None:
        config = with_metric_defaults(keys.checked(config))
        self.scorecard = Scorecard(config)
        self.scoring = self.scorecard.scoring
        self._prompter: Prompter | None = None
        self._dialogues: own_history.Dialogues | None = None
        self._review: Review | None = None
        super().__init__(config)
        self.config.generation_kwargs = with_one_reply_length(self.config.generation_kwargs)
        self.protocol_generation = dict(self.config.generation_kwargs)
        self.description = self.definition.describe(self.dataset.corpus, self.scorecard.scores)
        if protocol := self.definition.protocol_text(self.description):
            self.config.metadata["protocol"] = protocol
        check_docs(self.definition, self.eval_docs, self.description.cluster)
        self.scorecard.rehearse(self.eval_docs, self._trial_rows, self.aggregation())

    # Prompts

    def generation(self) -> Generation:
        return with_one_reply_length(super().generation(), self.protocol_generation["max_gen_toks"])

    def prepare(self, exchange: Exchange, options: dict[str, Any]) -> dict[str, Any]:
        setup, shots = self.definition.setup, self._shots(self.config.num_fewshot)
        limit = find_limit(exchange.backend, setup, exchange.generation["max_gen_toks"])
        check_chat_template(self.definition, options, limit)
        if setup.own_history:
            own_history.check_backend(
                self.task_name, exchange.backend, options.get("world_size", 1)
            )
        counter = context_counter(exchange.backend, self.definition, is_fitted=bool(limit.fitter))
        self._prompter = Prompter(self.definition, self.doc_to_text, shots, limit, counter)
        # A doc that was drawn with `stop_seed` has it as a field.
        is_drawn = "stop_seed" in self.features or (shots and shots.depends_on_stop_seed)
        return {
            "stop_seed": setup.stop_seed if is_drawn else None,
            "shots": shots.count if shots else 0,
            "shot_seed": self.shot_seed if shots and shots.is_seeded else None,
            "window": limit.size,
            "backend_cuts": limit.backend_cuts,
            "budget_tokenizer": counter.identity if counter and setup.budget else None,
        }

    def _shots(self, count: int) -> ShotPool | None:
        return draw_shots(
            self.config, self.dataset, count, self.shot_seed, self.description.cluster
        )

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> Any:
        template = doc_to_text or self.config.doc_to_text
        if isinstance(template, str) and template not in self.features:
            return rendered(template, doc, self.task_name)
        return super().doc_to_text(doc, doc_to_text)

    def fewshot_context(self, doc: Doc, num_fewshot: int, **options: Any) -> Prompt:
        prompter = self._prompter if self._running else None
        prompter = prompter or self._prompter_without_model(num_fewshot)
        return prompter.prompt(doc, partial(self._assemble, options))

    def unfitted_prompts(self) -> Iterator[tuple[Doc, str]]:
        """Each doc with the prompt that a run would build if it had no window or chat template."""
        prompter = self._prompter_without_model(self.config.num_fewshot)
        for doc in self.eval_docs:
            assemble = partial(self._assemble, {"gen_prefix": self.doc_to_prefix(doc)})
            yield prompter.as_asked(doc), prompter.prompt(doc, assemble)

    def _prompter_without_model(self, num_fewshot: int) -> Prompter:
        counter = self.named_counter() if self.definition.setup.budget else None
        return Prompter(
            self.definition, self.doc_to_text, self._shots(num_fewshot), Limit(), counter
        )

    def named_counter(self) -> ContextCounter | None:
        return context_counter(self._named_backend, self.definition)

    def named_tokenizer(self) -> Any:
        tokenizer, reason = self._named_backend.tokenizer(may_fetch=True)
        if tokenizer is None:
            raise SeekqaError(f"No tokenizer {reason}. Check --tokenizer.")
        return tokenizer

    @cached_property
    def _named_backend(self) -> Backend:
        """Outside a run, only the settings can name a tokenizer."""
        return find_backend(Evaluation(), self.definition.metadata)

    def _assemble(self, options: dict[str, Any], doc: Doc, shots: list[Doc]) -> Prompt:
        self.sampler = FirstNSampler(shots)
        return super().fewshot_context(doc, len(shots), **options)

    # Requests

    def construct_requests(self, doc: Doc, ctx: Any, **options: Any) -> Any:
        doc = self._prompter.as_asked(doc) if self._prompter else doc
        request = super().construct_requests(doc, ctx, **options)
        # Lets `hf-fast` stop a reply early, unless a filter may read any part of it.
        request.is_settled = None if self.config.filter_list else self.scoring.is_settled
        return request

    def assign_ranks(self, rows: list[int], world_size: int) -> list[int]:
        ranks = []
        if self.definition.setup.own_history:
            ranks = own_history.whole_dialogue_ranks(self.eval_docs, rows, world_size)
        return ranks or super().assign_ranks(rows, world_size)

    def build(self, exchange: Exchange, options: dict[str, Any]) -> None:
        assert self._prompter
        super().build(exchange, options)
        self._dialogues = None
        if self.definition.setup.own_history:
            ask = partial(self._request, {key: options.get(key) for key in _PROMPT_OPTIONS})
            self._dialogues = own_history.Dialogues(self.eval_docs, self.instances, ask)
            self.instances[:] = self._dialogues.first_wave()
        self._prompter.require_fit()
        prompt = self.instances[0].arguments[0]
        end = opened_by(prompt) if isinstance(prompt, str) else None
        if end and exchange.backend.think_end_token is None:
            exchange.backend.warn(
                "The chat template opens a <think> block, so reasoning would be scored as the "
                f"answer. Add think_end_token={end!r} to --model_args, and raise max_gen_toks."
            )

    def _request(self, options: dict[str, Any], doc: Doc, number: int) -> Any:
        """One more request, as lm-eval's `build_all_requests` makes them."""
        prefix, shots = self.doc_to_prefix(doc), self.config.num_fewshot
        prompt = self.fewshot_context(doc, shots, gen_prefix=prefix, **options)
        metadata = (self.task_name, number, self.config.repeats)
        return self.construct_requests(doc, prompt, metadata=metadata)

    def collect(self, exchange: Exchange) -> None:
        assert self._prompter
        super().collect(exchange)
        if dialogues := self._dialogues:
            while wave := dialogues.next_wave(self.instances, self._answer):
                self._prompter.require_fit()
                self.instances[:] = wave
                exchange.generate(wave)
                super().collect(exchange)
            self.instances[:] = dialogues.chosen_requests
        self._prompter.close()
        advisor = self.advisor(
            exchange.backend.think_end_token, exchange.generation["max_gen_toks"]
        )
        is_fitted = bool(self.definition.setup.budget) or self._prompter.has_trimmed
        self._review = Review(self.task_name, self.instances, advisor, exchange.backend, is_fitted)
        if self._review.has_cut_prompts:
            self.sign_anew(backend_cuts="yes")

    def _answer(self, request: Any) -> str:
        return self.scoring.answer(first_text(request.filtered_resps[self.description.filter]))

    def advisor(self, think_end_token: object, max_gen_toks: int | None = None) -> Advisor:
        advice = self.definition.yaml.get("format_advice")
        return Advisor(self.description.headline, think_end_token, advice, max_gen_toks)

    # Scores

    def process_results(self, doc: Doc, results: list[str]) -> Scores:
        scorer = self.config.process_results  # --predict_only replaces it with a string
        own = self._prompter.metrics(doc) if self._prompter else {}
        own = self._review.metrics(doc, own) if self._review else own
        scores = scorer(doc, results) if callable(scorer) else {}
        row = self.scorecard.row(scores, own, results[0], doc[self.description.cluster])
        if self._review:
            reply = first_text(results[0])
            self._review.add(doc, reply, self.scoring.answer(reply), row)
        return row if callable(scorer) else {"bypass": None} | row

    def filtered(self, doc: Doc, reply: str) -> list[Any]:
        """What each pipeline of `filter_list` makes of a reply."""
        request = Instance("generate_until", doc, (), 0, resps=[reply] * self.config.repeats)
        apply_filters_to(self, [request])
        return list(request.filtered_resps.values())

    def _trial_rows(self, doc: Doc, reply: str) -> list[Scores]:
        return [self.process_results(doc, [text]) for text in self.filtered(doc, reply)]

    def aggregation(self) -> Aggregations:
        return self.scorecard.aggregations(super().aggregation())

    def higher_is_better(self) -> dict[str, bool]:
        return self.scorecard.own_metrics | dict(super().higher_is_better())

    def dump_config(self) -> Config:
        config = super().dump_config()
        if "signature" in config["metadata"]:
            config["metadata"]["counts"] = dict(self.scorecard.counts)
        # These are of the whole run. One of several ranks sees only a part, and under
        # --predict_only nothing is scored, so the commands then count the samples.
        if self._review and len(self.instances) == self.scorecard.counts.get("empty", {}).get("n"):
            config["metadata"]["tokens"] = token_totals([item.reply for item in self.instances])
            if callable(self.config.process_results):
                config["metadata"]["findings"] = self._review.findings
        return config
