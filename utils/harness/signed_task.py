"""What all of the pack's tasks share: verified data, typed settings, and a signed `Run`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property

from datasets import Dataset
from lm_eval.defaults import DEFAULT_OTHER_SEED

from .. import __version__
from ..adapter.callers import EvaluateCall
from ..adapter.task import AdaptedTask, BuildOptions
from ..backends.base import Backend
from ..messages import SeekqaError
from ..protocols.scoring import Doc, Scores, Scoring
from ..records.description import RUN_FORMAT, Description
from ..records.findings import Finding
from ..records.generation import Generation
from ..records.hashing import short_hash
from ..records.options import RunOptions
from ..records.outcome import Metadata, Outcome
from ..records.question import Question
from ..records.reply import DOC_KEY, Reply, token_totals
from ..records.request import Request, first_text
from ..records.setting import Content, Share
from ..records.setup import Setup, refuse_slips
from ..records.signature import chat_mode, signature
from ..records.states import REPLY_RULES
from ..run.plan import Plan
from ..run.reasoning import ReasoningEnd
from ..run.run import Run
from .docs import kept_rows, problems_of_settings, with_rewrites
from .evaluations import CallState, state_of
from .splits import Splits, load_splits, to_dataset
from .yaml_checks import refuse_first
from .yaml_files import Config, lm_eval_config, with_inherited_metadata


class SignedTask(AdaptedTask):
    """A task that a `Run` can run. A subclass gives `plan` and `score`, and sets the next two."""

    description: Description
    scoring: Scoring
    dataset: Splits
    is_in_family = False  # `Family` sets it.

    def __init__(self, config: Config) -> None:
        self.yaml = with_inherited_metadata(config)
        metadata = self.yaml["metadata"]
        refuse_slips(metadata)
        self.setup = Setup.from_metadata(metadata)  # as the user asked for it
        self.shown_name: str = self.yaml.get("task_alias") or self.yaml["task"]
        self.format_advice: str | None = self.yaml.get("format_advice")
        self.expects_chat_template = bool(metadata.get("expects_chat_template"))
        self.shot_seed: int | None = DEFAULT_OTHER_SEED
        self._started: tuple[Run, CallState] | None = None

        split_key = "test_split" if config.get("test_split") else "validation_split"
        self._splits = load_splits(self.yaml, self.setup.split, split_key)
        self.split = str(self._splits.setup.split)
        super().__init__(config=lm_eval_config(self.yaml) | {split_key: self.split})
        # lm-eval later writes --gen_kwargs into the config.
        self.protocol_generation: Generation = dict(self.config.generation_kwargs or {})

    # The run

    def start_run(self, call: EvaluateCall, options: BuildOptions) -> None:
        state = state_of(call)
        backend = state.backend_for(self.yaml["metadata"])
        if options.cache_requests:
            backend.shared.warn_once(
                "seekqa's tasks bypass --cache_requests: its key ignores the settings."
            )
        docs = self.doc_iterator(
            rank=options.rank,
            limit=options.limit,
            world_size=options.world_size,
            samples=options.samples,
        )
        run_options = RunOptions(
            rows=list(self.chosen_rows(options.limit, options.samples)),
            docs=list(docs),
            prompting=options.prompting,
            generation=self.generation(call.gen_kwargs, backend.given.get("max_gen_toks")),
        )
        run = Run(self, backend, run_options, state.evaluation)
        with state.evaluation.closing_on_error():
            plan = run.plan_and_try()
        if call.writes_out:
            self.write_out(plan.first_requests)
        self._started = run, state

    def finish_run(self) -> Outcome:
        assert self._started is not None, "the adapter starts a run before it finishes one"
        run, state = self._started
        self._started = None  # Or the task would keep the model in memory.
        with state.evaluation.closing_on_error():
            outcome = run.execute()
        state.note_finished_run()
        return outcome

    def generation(self, gen_kwargs: Generation, length_in_model_args: object) -> Generation:
        """The generation arguments in force. lm-eval has written `gen_kwargs` into the config."""
        return dict(self.config.generation_kwargs or {})

    def plan(self, backend: Backend, options: RunOptions, reasoning: ReasoningEnd) -> Plan:
        raise NotImplementedError

    def score(self, request: Request, measured: Scores) -> Question:
        filtered = request.filtered[self.description.filter]
        values = self.values_of(request.doc, filtered, measured)
        return self.question(request.number, request.doc, request.reply, filtered, values)

    def values_of(self, doc: Doc, filtered: object, measured: Scores) -> Scores:
        """A question's value of each metric, for what the task's filter made of its reply."""
        values: Scores = self.process_results(doc, [filtered])
        return values

    def rank_groups(self, rows: list[int]) -> list[object]:
        """With own history, a dialogue's turns must all be asked by one rank."""
        if not self.setup.own_history:
            return super().rank_groups(rows)
        return list(self.eval_docs.select(rows)["dialogue_id"])

    # What a run is saved with, also one that was made outside lm-eval

    def question(
        self, number: int, doc: Doc, received: Reply, filtered: object, values: Scores
    ) -> Question:
        """The record of a scored question. `filtered` is what the filter made of `received`."""
        text = first_text(filtered)
        return Question(
            number=number,
            id=doc.get("id"),
            cluster=str(doc[self.description.cluster]),
            doc=doc | {DOC_KEY: received.to_save()},
            context="",
            reply=text,
            answer=self.scoring.answer(text),
            values=values,
            received=received,
        )

    def setup_of(self, rows: Sequence[int]) -> Setup:
        """The setup of a run that asks these rows of `eval_docs`, as far as the data decides it.

        Call it after any few-shot examples are drawn, since it names each file that was read.
        """
        files = {
            split: Content(file.records_sha256, file.sha256[:12])
            for split, file in self.dataset.files.items()
        }
        evaluated_file = files.pop(self.split)
        doc_choice = "all"
        if len(rows) < len(self.all_docs):
            doc_choice = short_hash(sorted(self._kept_rows[row] for row in rows))
        return replace(
            self.setup,
            version=str(self.yaml["metadata"].get("version", "Yaml")),  # lm-eval's word for none
            definition=self.description.definition,
            split=self.split,
            data=evaluated_file,
            train=next(iter(files.values()), None),
            origin=self.dataset.origin,
            docs=Share(len(rows), len(self.all_docs)),
            doc_choice=doc_choice,
            context=None,
            seekqa=__version__,
        )

    def setup_with_shots(self, options: RunOptions, shots: int) -> Setup:
        """The setup of a run with these options and this many few-shot examples."""
        prompting = options.prompting
        chat = chat_mode(prompting.chat_template, prompting.is_multiturn, shots)
        return replace(self.setup_of(options.rows), shots=shots, chat=chat)

    def saved_metadata(
        self, setup: Setup, questions: list[Question], findings: list[Finding]
    ) -> Metadata:
        replies = [question.received for question in questions]
        answering_models = [reply.model for reply in replies if reply.model]
        return {
            "signature": signature(self.task_name, setup),
            "seekqa_version": __version__,
            "run_format": RUN_FORMAT,
            "reply_rules": REPLY_RULES,
            "description": asdict(self.description),
            "model": setup.model_name,
            "answered_by": answering_models[0] if answering_models else None,
            "official": setup.origin == "official",
            "data_files": {split: asdict(file) for split, file in self.dataset.files.items()},
            "doc_choice": setup.doc_choice,
            "findings": [asdict(finding) for finding in findings],
            "tokens": token_totals(replies),
        }

    # The docs

    def make_docs(self, split: str) -> Dataset:
        return self.config.process_docs(self.dataset[split])

    @cached_property
    def all_docs(self) -> Dataset:
        """All docs of the evaluated split, with any rewritten questions."""
        has_records = len(self.dataset[self.split]) > 0
        docs = self.make_docs(self.split) if has_records else to_dataset([])
        if len(docs) == 0:
            asks_only = self.yaml.get("asks_only")
            kind = f"question with {asks_only}" if asks_only else "question"
            raise SeekqaError(
                f"{self.dataset.files[self.split].path} has no usable {kind} for "
                f"{self.yaml['task']}. Give a file that has some."
            )
        refuse_first(self.yaml["task"], problems_of_settings(self.yaml, self.dataset, docs))
        if self.setup.questions:
            docs, signed_file = with_rewrites(docs, self.setup.questions)
            self.setup = replace(self.setup, questions=signed_file)
        return docs

    @cached_property
    def eval_docs(self) -> Dataset:
        """The docs that the settings leave to be asked. lm-eval reads them four times."""
        if len(self._kept_rows) == len(self.all_docs):
            return self.all_docs
        return to_dataset(self.all_docs.select(self._kept_rows).to_list())

    @cached_property
    def _kept_rows(self) -> list[int]:
        """For each of `eval_docs`, its row in `all_docs`."""
        cluster_field = self.yaml.get("cluster") or "title"  # lm-eval's own tasks have only titles.
        return kept_rows(self.all_docs, self.setup, cluster_field)

    # lm-eval's other ways to the data

    def download(self, *args: object, **options: object) -> None:
        self.dataset = self._splits

    def validation_docs(self) -> Dataset:
        return self.eval_docs

    def test_docs(self) -> Dataset:
        return self.eval_docs

    def fewshot_docs(self) -> list[Doc]:
        """None yet: lm-eval asks before it sets the number of shots.

        `plan` reads train if needed.
        """
        return []

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.shot_seed = seed
        super().set_fewshot_seed(seed)
