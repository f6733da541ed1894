"""The class behind the pack's YAMLs. It adds fitted prompts, own history and clustered errors."""

from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from datasets import Dataset
from jinja2 import TemplateError
from lm_eval.utils import env as jinja_environment
from tqdm import tqdm

from ..backends.base import Backend
from ..backends.model_args import FoundTokenizer, ModelArgs
from ..backends.tokens import TokenCounter
from ..messages import SeekqaError
from ..metrics.statistics import mean
from ..protocols.qasper import passages
from ..protocols.scoring import Doc, Scores, scoring_of
from ..records.findings import Finding
from ..records.generation import LENGTH_ALIASES, Generation, with_one_reply_length
from ..records.options import RunOptions
from ..records.outcome import Metadata
from ..records.prompt import ChatTemplate, Prompt, Prompting
from ..records.question import Question
from ..records.reply import Reply
from ..records.request import Request, first_text
from ..records.setup import PAPER, Setup
from ..records.tokenizer import Tokenizer
from ..run.budget import ContextCounter
from ..run.fitted_plan import FittedPlan, RequestMaker
from ..run.own_history import OwnHistoryPlan
from ..run.plan import Plan
from ..run.prompts import Limit, Prompter, find_limit, keeps_system_text
from ..run.reasoning import ReasoningEnd
from ..run.retrieval import RetrievalMeter
from ..run.shown import ShownMeter
from . import scoring
from .contexts import Contexts, choose_contexts
from .describing import describe, protocol_text
from .docs import problems_of_docs
from .rows import RowMaker
from .shots import draw_shots
from .signed_task import SignedTask
from .splits import to_dataset
from .yaml_checks import checked, refuse_first
from .yaml_files import Config

# lm-eval compiles a template anew for each doc, and fitting renders each doc several times.
_compiled = cache(jinja_environment.from_string)


class SeekqaTask(SignedTask):
    """Any of the pack's own tasks, or a user's variant or protocol."""

    def __init__(self, config: Config) -> None:
        config = scoring.with_metric_defaults(checked(config))
        self.scoring = scoring_of(config["process_results"])
        self._listed_scores = scoring.listed_scores(config)
        self.contexts: Contexts | None = None  # set with the docs, if the task takes `context`
        # After a run, lm-eval asks for each question's values. These two are by the question's id.
        self._measured: dict[str, Scores] = {}  # what the run has measured, such as `trimmed`
        self._unfetched: dict[str, Scores] = {}  # all values under the first filter
        super().__init__(config)

        self.config.generation_kwargs = with_one_reply_length(self.config.generation_kwargs)
        self.protocol_generation = dict(self.config.generation_kwargs)
        corpus = self.dataset.corpus.name
        self.description = describe(self.yaml, self.setup.own_history, corpus, self._listed_scores)
        protocol = protocol_text(self.yaml, self.description.parent)
        if protocol:
            self.config.metadata["protocol"] = protocol
        scoring.rehearse(self.yaml, self.eval_docs, self._score_made_up_reply, self.aggregation())

    @cached_property
    def eval_docs(self) -> Dataset:
        """The docs to ask, each with the context that the settings choose for it."""
        self.yaml["cluster"] = self.yaml.get("cluster") or f"{self.dataset.corpus.unit}_id"
        refuse_first(self.yaml["task"], problems_of_docs(self.all_docs, self.yaml["cluster"]))
        docs = super().eval_docs
        if not self.yaml.get("takes_context"):
            return docs
        rows = docs.to_list()
        papers = self.dataset.records(self.split)
        self.contexts = choose_contexts(self.setup.context or PAPER, rows, papers)
        top_passages = self.setup.top_passages
        if self.setup.context == PAPER and not top_passages:
            return docs
        for row in rows:
            row["context"] = self.contexts.text(row, top_passages)
            if self.contexts.unranked:
                row["is_unranked"] = row["id"] in self.contexts.unranked
        return to_dataset(rows)

    # The plan

    def generation(self, gen_kwargs: Generation, length_in_model_args: object) -> Generation:
        """A reply length in --gen_kwargs beats one in --model_args, which beats the task's."""
        generation = super().generation(gen_kwargs, length_in_model_args)
        has_length_in_flag = any(key in gen_kwargs for key in ("max_gen_toks", *LENGTH_ALIASES))
        if length_in_model_args and not has_length_in_flag:
            generation["max_gen_toks"] = length_in_model_args
        return with_one_reply_length(generation, self.protocol_generation["max_gen_toks"])

    def plan(self, backend: Backend, options: RunOptions, reasoning: ReasoningEnd) -> Plan:
        prompter = self._prompter_for_run(backend, options)
        # A filter may read any part of a reply, so with one, no reply is settled early.
        is_settled = None if self.config.filter_list else self.scoring.is_settled
        maker = RequestMaker(
            self.task_name,
            self.description.cluster,
            prompter,
            options.generation,
            self.config.repeats,
            is_settled=reasoning.unless_reasoning(is_settled) if is_settled else None,
            row_of=self.row_maker(options.generation).row if backend.takes_rows else None,
        )
        docs = tqdm(options.docs, f"{self.task_name}: prompts", leave=False, delay=1)
        requests = [maker.request(doc, number) for number, doc in docs]
        prompter.require_fit([request.doc for request in requests])

        setup = self._setup_with(prompter, options)
        plan = FittedPlan(setup, requests, prompter, self.meter, self.retrieval, backend, reasoning)
        if self.setup.own_history:
            return OwnHistoryPlan(plan, self.all_docs.to_list(), maker, self._answer_of)
        return plan

    def _prompter_for_run(self, backend: Backend, options: RunOptions) -> Prompter:
        limit = find_limit(backend, self.setup, options.generation["max_gen_toks"])
        self._require_system_role(options.prompting, limit)
        counter = None
        if self.meter.counts_tokens:
            # To fill in `context_tokens` alone is no reason to look for a tokenizer on the Hub.
            is_needed = bool(self.setup.budget or limit.fitter)
            counter = self._counter(backend.tokenizer(may_fetch=is_needed))
        return self._prompter(self.config.num_fewshot, options.prompting, limit, counter)

    def plain_prompter(self, shots: int, prompting: Prompting, limit: Limit) -> Prompter:
        """A prompter for use outside a run, where there is no backend."""
        counter = self._counter(self._model_args.tokenizer()) if self.setup.budget else None
        return self._prompter(shots, prompting, limit, counter)

    def row_maker(self, generation: Generation) -> RowMaker:
        """What makes the rows for `seekqa export` and for a user's function."""
        has_tokenizer = self.yaml["metadata"].get("tokenizer")
        return RowMaker(
            records={record["id"]: record for record in self.dataset.records(self.split)},
            cluster_field=self.description.cluster,
            generation=generation,
            ranking_of=self._ranking_of,
            counter=TokenCounter(self.named_tokenizer()) if has_tokenizer else None,
        )

    def _ranking_of(self, doc: Doc) -> list[str] | None:
        """The passages that the settings choose for a doc, if its context is a list of them."""
        if self.contexts is None:
            return None
        return self.contexts.ranking(doc, self.setup.top_passages)

    def _prompter(
        self, shots: int, prompting: Prompting, limit: Limit, counter: ContextCounter | None
    ) -> Prompter:
        pool = draw_shots(
            self.config, self.dataset, shots, self.shot_seed, self.description.cluster
        )
        assemble = partial(self.assemble, prompting=prompting)
        return Prompter(self.task_name, self.setup, assemble, pool, limit, counter)

    def _counter(self, found: FoundTokenizer) -> ContextCounter | None:
        if found.tokenizer is not None:
            return ContextCounter(found.tokenizer)
        if self.setup.budget:
            raise SeekqaError(
                f"{self.task_name}: budget={self.setup.budget} counts the model's tokens, but no "
                f"tokenizer {found.why_none}. Name one with the setting tokenizer=NAME, in "
                "--metadata or as a keyword."
            )
        return None

    def _require_system_role(self, prompting: Prompting, limit: Limit) -> None:
        template = prompting.chat_template
        has_system_text = prompting.system_instruction or self.yaml.get("description")
        if template and has_system_text and not keeps_system_text(template, limit):
            raise SeekqaError(
                f"{self.task_name}: the model's chat template refuses or drops a system role. "
                "Leave out --system_instruction and `description`, and put the text into "
                "doc_to_text in a variant."
            )

    def _setup_with(self, prompter: Prompter, options: RunOptions) -> Setup:
        """The setup of a run whose prompts this prompter makes."""
        shots = prompter.shots
        # A doc whose turn was drawn with `stop_seed` has that seed as a field.
        has_drawn_turns = "stop_seed" in self.features or (shots and shots.depends_on_stop_seed)
        fitter = prompter.limit.fitter
        budget_counter = prompter.counter if self.setup.budget else None
        return replace(
            self.setup_with_shots(options, shots.count if shots else 0),
            context=self.contexts.value if self.contexts else None,
            stop_seed=self.setup.stop_seed if has_drawn_turns else None,
            shot_seed=self.shot_seed if shots and shots.is_seeded else None,
            window=prompter.limit.size,
            backend_cuts=prompter.limit.backend_cuts,
            counted=fitter.counter.method if fitter else None,
            budget_tokenizer=budget_counter.identity if budget_counter else None,
        )

    @cached_property
    def meter(self) -> ShownMeter:
        counts_tokens = bool(self.yaml.get("takes_context") or self.setup.budget)
        return ShownMeter(self.yaml.get("visible") or {}, counts_tokens, self.doc_to_text)

    @cached_property
    def retrieval(self) -> RetrievalMeter:
        return RetrievalMeter(
            scoring=self.scoring,
            shown=self.meter if self.description.takes_context else None,
            paragraphs_of=self._paragraphs_of,
            best_passages_of=self._ranking_of if self.setup.top_passages else None,
        )

    def _paragraphs_of(self, doc: Doc) -> list[str]:
        return self._paragraphs_by_paper.get(doc.get("paper_id", ""), [])

    @cached_property
    def _paragraphs_by_paper(self) -> dict[str, list[str]]:
        return {paper["id"]: passages(paper) for paper in self.dataset.records(self.split)}

    @cached_property
    def _model_args(self) -> ModelArgs:
        """Outside a run, only the settings can say anything of a model."""
        return ModelArgs(self.yaml["metadata"])

    def named_tokenizer(self) -> Tokenizer:
        """The tokenizer that the settings name."""
        found = self._model_args.tokenizer()
        if found.tokenizer is None:
            raise SeekqaError(f"No tokenizer {found.why_none}. Check --tokenizer.")
        return found.tokenizer

    # lm-eval's ways to a prompt

    def doc_to_text(self, doc: Doc, doc_to_text: object = None) -> Any:
        template = doc_to_text or self.config.doc_to_text
        is_jinja = isinstance(template, str) and template not in self.features
        if not is_jinja:  # It is a function, or the name of a field.
            return super().doc_to_text(doc, doc_to_text)
        try:
            return str(_compiled(template).render(doc))
        except TemplateError as error:
            raise SeekqaError(
                f"{self.task_name}: `doc_to_text` failed ({error}). A doc has: {', '.join(doc)}."
            ) from None

    def fewshot_context(
        self,
        doc: Doc,
        num_fewshot: int,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        chat_template: ChatTemplate | None = None,
        gen_prefix: str | None = None,
    ) -> Prompt:
        """A doc's prompt, for a caller outside a run. The YAML's `gen_prefix` always applies."""
        template = chat_template if apply_chat_template else None
        prompting = Prompting(template, system_instruction, fewshot_as_multiturn)
        return self.plain_prompter(num_fewshot, prompting, Limit()).prompt(doc)

    # The scores

    def filter_responses(self, requests: list[Request]) -> None:
        """On a task that asks for evidence, what a system retrieved replaces its reply first."""
        for request in requests:
            named = self.retrieval.as_reply(request.doc, request.reply.retrieved)
            if named is not None:
                request.results[0] = replace(request.reply, text=named)
        super().filter_responses(requests)

    def score(self, request: Request, measured: Scores) -> Question:
        question = super().score(request, measured)
        self._measured[request.doc["id"]] = measured
        self._unfetched[request.doc["id"]] = question.values
        return question

    def process_results(self, doc: Doc, results: list[object]) -> Scores:
        """lm-eval calls this for each filter in turn. The run has scored the first already."""
        if doc["id"] in self._unfetched:
            return self._unfetched.pop(doc["id"])
        return self.values_of(doc, results[0], self._measured.get(doc["id"], {}))

    def values_of(self, doc: Doc, filtered: object, measured: Scores) -> Scores:
        if not self._has_scorer:
            return {"bypass": None} | self.row(doc, filtered, {}, measured)
        scores = self.config.process_results(doc, [filtered])
        return self.row(doc, filtered, scores, measured)

    def row(self, doc: Doc, filtered: object, scores: Scores, measured: Scores) -> Scores:
        """A question's listed scores and measures, followed by the input to each standard error."""
        values = {name: scores[name] for name in self._listed_scores if name in scores}
        values |= {name: measured[name] for name in measured if name in self._metric_names}
        values["empty"] = float(not self.scoring.answer(first_text(filtered)))
        cluster = doc[self.yaml["cluster"]]
        for_errors = {f"{name}_stderr": (cluster, value) for name, value in values.items()}
        return values | for_errors

    @cached_property
    def _metric_names(self) -> set[str]:
        return {*self._listed_scores, *scoring.own_metrics(self.yaml)}

    def filtered(self, doc: Doc, text: str) -> list[object]:
        """What each pipeline of `filter_list` makes of this text, as the reply to every repeat."""
        request = Request("", {}, repeats=self.config.repeats, doc=doc)
        request.results = dict.fromkeys(range(request.repeats), Reply(text))
        self.filter_responses([request])
        return list(request.filtered.values())

    def aggregation(self) -> scoring.Aggregations:
        figures = dict.fromkeys(scoring.own_metrics(self.yaml), mean) | super().aggregation()
        return scoring.with_standard_errors(figures, self.scoring)

    def higher_is_better(self) -> dict[str, bool]:
        return scoring.own_metrics(self.yaml) | dict(super().higher_is_better())

    def saved_metadata(
        self, setup: Setup, questions: list[Question], findings: list[Finding]
    ) -> Metadata:
        metadata = super().saved_metadata(setup, questions, findings)
        if not self._has_scorer:  # The commands will then score the samples, by their own rules.
            metadata["reply_rules"] = None
        metadata["counts"] = scoring.counts_of(questions, self.aggregation(), self.scoring)
        return metadata

    @property
    def _has_scorer(self) -> bool:
        """False under --predict_only, for which lm-eval replaces the scorer with a string."""
        return callable(self.config.process_results)

    def _answer_of(self, request: Request) -> str:
        """The answer in a request's reply, as it would be scored."""
        self.filter_responses([request])
        return self.scoring.answer(first_text(request.filtered[self.description.filter]))

    def _score_made_up_reply(self, doc: Doc, text: str) -> list[Scores]:
        return [self.values_of(doc, filtered, {}) for filtered in self.filtered(doc, text)]
