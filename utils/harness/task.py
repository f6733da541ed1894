"""The class behind the pack's YAMLs. It adds fitted prompts, own history and clustered errors."""

from functools import cached_property, partial
from typing import Any

from datasets import Dataset
from lm_eval.api.instance import Instance
from lm_eval.api.samplers import FirstNSampler

from ..adapter.internals import Evaluation, apply_filters_to
from ..backends import find_backend
from ..backends.base import Backend, Generation
from ..backends.tokens import Prompt
from ..messages import SeekqaError
from ..metrics.answer import opened_by, reasoning_end
from ..metrics.statistics import mean
from ..protocols.scoring import Doc, Scores, scoring_of
from ..records.question import Question
from ..records.setup import PAPER, Setup
from ..records.states import CUT_OFF
from ..run import prompts
from ..run.asking import (
    LENGTH_ALIASES,
    Conversation,
    Exchange,
    conversations,
    with_one_reply_length,
)
from ..run.fitting import ContextCounter
from ..run.prompts import NO_LIMIT, Limit, Prompter
from ..run.trial import Trial
from . import scoring
from .definition import Config, checked, describe, protocol_text
from .docs import Contexts, choose_contexts, problems_of_docs, to_dataset
from .signed_task import Plan, SignedTask, first_text

_PROMPT_OPTIONS = (
    "system_instruction", "apply_chat_template", "fewshot_as_multiturn", "chat_template",
)  # fmt: skip


class SeekqaTask(SignedTask):
    is_in_family = False  # whether it was asked for by its family's name

    def __init__(self, config: Config) -> None:
        config = scoring.with_metric_defaults(checked(config))
        self.scoring = scoring_of(config["process_results"])
        self._scores = scoring.listed_scores(config)
        self.contexts: Contexts | None = None  # once the docs are made, if it takes `context`
        self._prompter: Prompter | None = None  # during a run
        self._exchange: Exchange | None = None
        self._shown: dict[str, Scores] = {}  # by id, the metrics of what a run showed and received
        self._rows: dict[str | None, Scores] = {}  # by id, those that lm-eval has yet to fetch
        super().__init__(config)
        self.config.generation_kwargs = with_one_reply_length(self.config.generation_kwargs)
        self.protocol_generation = dict(self.config.generation_kwargs)
        self.description = describe(self.yaml, self.setup, self.dataset.corpus.name, self._scores)
        if protocol := protocol_text(self.yaml, self.description.parent):
            self.config.metadata["protocol"] = protocol
        scoring.rehearse(self.yaml, self.eval_docs, self._rehearsed_rows, self.aggregation())

    @cached_property
    def eval_docs(self) -> Dataset:
        self.yaml["cluster"] = self.yaml.get("cluster") or f"{self.dataset.corpus.unit}_id"
        for problem in problems_of_docs(self.all_docs, self.yaml["cluster"]):
            raise SeekqaError(f"{self.yaml['task']}: {problem}")
        docs = super().eval_docs
        if not self.yaml.get("takes_context"):
            return docs
        rows, top = docs.to_list(), self.setup.top_passages
        papers = self.dataset.records(self.split)
        self.contexts = choose_contexts(self.setup.context or PAPER, rows, papers)
        if self.setup.context == PAPER and not top:
            return docs
        return to_dataset([row | {"context": self.contexts.text(row, top)} for row in rows])

    # Prompts

    def generation(self, evaluation: Evaluation) -> Generation:
        """A reply length in --gen_kwargs beats one in --model_args, which beats the task's."""
        generation = super().generation(evaluation)
        flagged = evaluation.command.get("gen_kwargs") or {}
        given = (evaluation.model_args | self.yaml["metadata"]).get("max_gen_toks")
        if given and not flagged.keys() & {"max_gen_toks", *LENGTH_ALIASES}:
            generation["max_gen_toks"] = given
        return with_one_reply_length(generation, self.protocol_generation["max_gen_toks"])

    def prepare(self, exchange: Exchange, trial: Trial) -> dict[str, Any]:
        backend, options = exchange.backend, exchange.options
        limit = prompts.find_limit(backend, self.setup, exchange.generation["max_gen_toks"])
        prompts.check_system_text(self.yaml, options, limit)
        if self.yaml["metadata"].get("expects_chat_template") and not options["chat_template"]:
            # A base model has none to apply, and a family's other tasks may be what is wanted.
            has_one = backend.has_chat_template
            if has_one or (has_one is None and not self.is_in_family):
                trial.stop("It is worded for a chat model. Add --apply_chat_template")
        self._exchange = exchange
        self._prompter = self.prompter(self.config.num_fewshot, backend, limit)
        shots, counter = self._prompter.shots, self._prompter.counter
        # A doc that was drawn with `stop_seed` has it as a field.
        is_drawn = "stop_seed" in self.features or (shots and shots.depends_on_stop_seed)
        return {
            "context": self.contexts and self.contexts.value,
            "stop_seed": self.setup.stop_seed if is_drawn else None,
            "shots": shots.count if shots else 0,
            "shot_seed": self.shot_seed if shots and shots.is_seeded else None,
            "window": limit.size,
            "backend_cuts": limit.backend_cuts,
            "budget_tokenizer": counter.identity if counter and self.setup.budget else None,
        }

    def prompter(self, shots: int, backend: Backend, limit: Limit = NO_LIMIT) -> Prompter:
        budget, counter = self.setup.budget, None
        if prompts.counts_context(self.yaml, self.setup) and (budget or backend.lm is not None):
            tokenizer, reason = backend.tokenizer(may_fetch=bool(budget or limit.fitter))
            if tokenizer is None and budget:
                raise SeekqaError(
                    f"{self.task_name}: budget={budget} counts the model's tokens, but no "
                    f"tokenizer {reason}. Name one by adding tokenizer=NAME to --metadata."
                )
            counter = None if tokenizer is None else ContextCounter(tokenizer)
        cluster = self.description.cluster
        pool = prompts.draw_shots(self.config, self.dataset, shots, self.shot_seed, cluster)
        return Prompter(self.yaml, self.setup, pool, limit, counter)

    @cached_property
    def no_backend(self) -> Backend:
        """Outside a run, only the settings can name a tokenizer."""
        return find_backend(Evaluation(), self.yaml["metadata"])

    def named_tokenizer(self) -> Any:
        tokenizer, reason = self.no_backend.tokenizer(may_fetch=True)
        if tokenizer is None:
            raise SeekqaError(f"No tokenizer {reason}. Check --tokenizer.")
        return tokenizer

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> Any:
        template = doc_to_text or self.config.doc_to_text
        if isinstance(template, str) and template not in self.features:
            return prompts.rendered(template, doc, self.task_name)
        return super().doc_to_text(doc, doc_to_text)

    def fewshot_context(
        self, doc: Doc, num_fewshot: int, prompter: Prompter | None = None, **options: Any
    ) -> Prompt:
        prompter = prompter or self._prompter or self.prompter(num_fewshot, self.no_backend)
        options.setdefault("gen_prefix", self.doc_to_prefix(doc))
        return prompter.prompt(doc, partial(self._assemble, options))

    def _assemble(self, options: dict[str, Any], doc: Doc, shots: list[Doc]) -> Prompt:
        self.sampler = FirstNSampler(shots)
        return super().fewshot_context(doc, len(shots), **options)

    # Requests

    def construct_requests(self, doc: Doc, ctx: Any, **options: Any) -> Instance:
        doc = self._prompter.as_asked(doc) if self._prompter else doc
        request = super().construct_requests(doc, ctx, **options)
        # Lets `hf-fast` stop a reply early, unless a filter may read any part of it.
        may_stop = self.scoring.is_settled and not (self.config.filter_list or opened_by(ctx))
        request.is_settled = self._is_settled if may_stop else None
        return request

    def _is_settled(self, reply: str) -> bool:
        assert self.scoring.is_settled and self._exchange
        may_reason = self._exchange.marker or reasoning_end(reply)
        return not may_reason and self.scoring.is_settled(reply)

    def plan(self, exchange: Exchange, requests: list[Instance]) -> Plan:
        prompter = self._prompter
        assert prompter
        prompter.require_fit([request.doc for request in requests])
        if not self.setup.own_history:
            return super().plan(exchange, requests)
        if exchange.backend.lm is None:
            raise SeekqaError(
                f"{self.task_name}: own_history asks the model for each later turn, and the model "
                "was not found. Run the task through lm-eval's evaluate or simple_evaluate."
            )
        options = {key: exchange.options.get(key) for key in _PROMPT_OPTIONS}
        chosen = {request.doc["id"]: request for request in requests}

        def next_turn(conversation: Conversation, **fields: Any) -> Instance:
            assert prompter
            doc = conversation.turns.pop(0) | fields
            prompt = self.fewshot_context(doc, self.config.num_fewshot, **options)
            prompter.require_fit([doc])
            number = chosen[doc["id"]].doc_id if doc["id"] in chosen else -1
            metadata = self.task_name, number, self.config.repeats
            request = self.construct_requests(doc, prompt, metadata=metadata)
            request.conversation, request.goes_on = conversation, bool(conversation.turns)
            exchange.adapt(request, doc["dialogue_id"])
            if doc["id"] in chosen:
                chosen[doc["id"]] = request
            return request

        def follow_up(request: Instance) -> list[Instance]:
            if not request.goes_on:
                return []
            doc, reply = request.doc, first_text(self.filtered(request.doc, request.resps)[0])
            question = doc.get("original_question") or doc["question"]
            pair = {"question": question, "answer": self.scoring.answer(reply)}
            failed = doc.get("failed_turns", 0) + bool(request.results[0].error)
            fields = {"failed_turns": failed} if failed else {}
            return [next_turn(request.conversation, history=[*doc["history"], pair], **fields)]

        needed = conversations(self.all_docs.to_list(), chosen)
        size = sum(len(conversation.turns) for conversation in needed)
        return Plan([*map(next_turn, needed)], chosen, size, follow_up)

    # Scores

    def score(self, exchange: Exchange, requests: list[Instance]) -> list[Question]:
        assert self._prompter
        prompter, backend, self._rows = self._prompter, exchange.backend, {}
        self._prompter = self._exchange = None  # they would keep the model in memory
        shown = [prompter.metrics(request.doc, self.doc_to_text) for request in requests]
        replies, token = [request.results[0] for request in requests], backend.think_end_token
        # Neither a server nor a backend says which part of a prompt it cut.
        is_unseen = any(reply.is_prompt_cut for reply in replies) or any(
            prompter.fits[request.doc["id"]].excess for request in requests
        )
        has_reasoned = any(reply.reasoning is not None for reply in replies)
        has_reasoned = has_reasoned or bool(opened_by(requests[0].args[0]))
        knows_reasonings_end = has_reasoned if token is None else not backend.hides_reasoning
        for request, reply, own in zip(requests, replies, shown, strict=True):
            if is_unseen:
                is_cut = reply.is_prompt_cut or bool(own["trimmed"])
                own = dict.fromkeys(own) | {"trimmed": float(is_cut)}
            if knows_reasonings_end:
                own[CUT_OFF] = float(exchange.is_cut_off(reply, request.args[0]))
            self._shown[request.doc["id"]] = own
        questions = super().score(exchange, requests)
        self._rows = {question.id: question.values for question in questions}
        return questions

    def process_results(self, doc: Doc, results: list[Any]) -> Scores:
        if doc["id"] in self._rows:  # under the first filter, which `score` has applied already
            return self._rows.pop(doc["id"])
        scorer = self.config.process_results  # --predict_only replaces it with a string
        scores = scorer(doc, results) if callable(scorer) else {}
        row = self.row(doc, results[0], scores, self._shown.get(doc["id"], {}))
        return row if callable(scorer) else {"bypass": None} | row

    def row(self, doc: Doc, reply: Any, scores: Scores, shown: Scores) -> Scores:
        """One question's values, each followed by its input to the standard error."""
        row = {name: scores[name] for name in self._scores if name in scores} | shown
        row["empty"] = float(not self.scoring.answer(first_text(reply)))
        cluster = doc[self.yaml["cluster"]]
        return row | {f"{name}_stderr": (cluster, value) for name, value in row.items()}

    def filtered(self, doc: Doc, replies: list[str]) -> list[Any]:
        """What each pipeline of `filter_list` makes of a question's replies."""
        request = Instance("generate_until", doc, (), 0, resps=replies)
        apply_filters_to(self, [request])
        return list(request.filtered_resps.values())

    def _rehearsed_rows(self, doc: Doc, reply: str) -> list[Scores]:
        texts = self.filtered(doc, [reply] * self.config.repeats)
        return [self.process_results(doc, [text]) for text in texts]

    def aggregation(self) -> scoring.Aggregations:
        figures = dict.fromkeys(scoring.own_metrics(self.yaml), mean) | super().aggregation()
        return scoring.with_standard_errors(figures, self.scoring)

    def higher_is_better(self) -> dict[str, bool]:
        return scoring.own_metrics(self.yaml) | dict(super().higher_is_better())

    def saved_metadata(self, setup: Setup, questions: list[Question]) -> Config:
        metadata = super().saved_metadata(setup, questions)
        if not callable(self.config.process_results):  # the commands will score the samples
            metadata["reply_rules"] = None
        return metadata | {"counts": scoring.counts_of(questions, self.aggregation(), self.scoring)}
