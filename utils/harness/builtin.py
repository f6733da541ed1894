"""Run lm-eval's own `qasper` task definitions on the pack's data."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from datasets import Dataset

from ..backends.base import Backend
from ..data.qasper import Paper
from ..messages import SeekqaError
from ..metrics.statistics import mean
from ..protocols.qasper import annotator_answers
from ..protocols.scoring import Doc, Scores
from ..records.description import STOCK_TASKS, of_stock_task
from ..records.options import RunOptions
from ..records.setting import UNKNOWN
from ..run.plan import Plan
from ..run.reasoning import ReasoningEnd
from .scoring import Aggregations
from .signed_task import SignedTask
from .splits import Row, to_dataset
from .yaml_files import Config


class BuiltinTask(SignedTask):
    """`qasper_bool` or `qasper_freeform`. Prompts and scores stay lm-eval's, so none is fitted."""

    def __init__(self, config: Config) -> None:
        if config["task"] not in STOCK_TASKS:
            raise SeekqaError(
                f"{config['task']}: BuiltinTask runs only {' and '.join(STOCK_TASKS)}."
            )
        super().__init__(config)
        if self.setup.budget:
            raise SeekqaError(
                f"{self.task_name} cannot take a budget: its prompts are lm-eval's own, and stay "
                "as they are. Use qaspercut_abstract, or qasper_full with context=abstract."
            )
        self.description = of_stock_task(self.task_name, config)
        self.scoring = self.description.scoring

    def make_docs(self, split: str) -> Dataset:
        """lm-eval's docs, each of which has one annotator's answer, with all annotators' added.

        `seekqa diff` needs them all for Answer-F1.
        """
        papers = self.dataset[split].to_list()
        hub_rows = [self._hub_row(paper, split) for paper in papers]
        docs = self.config.process_docs(to_dataset(hub_rows))
        answers: dict[tuple[str, str], list[str]] = defaultdict(list)  # by title and question
        for paper in papers:
            for question in paper["questions"]:
                answers[paper["title"], question["question"]] += annotator_answers(question)
        return to_dataset(
            [doc | {"annotator_answers": answers[doc["title"], doc["question"]]} for doc in docs]
        )

    def _hub_row(self, paper: Paper, split: str) -> Row:
        """The paper in the layout of the Hub's data set, which lm-eval's `process_docs` reads."""
        questions = paper["questions"]
        for question in questions:
            if len(annotator_answers(question)) < len(question["annotations"]):
                raise SeekqaError(
                    f"{self.dataset.files[split].path}: question {question['id']!r} "
                    "has an annotation with no answer of any kind, which lm-eval's qasper tasks "
                    "cannot read. Set its unanswerable, yes_no or free_form_answer, or remove it."
                )
        return {
            "title": paper["title"],
            "abstract": paper["abstract"],
            "qas": {
                "question": [question["question"] for question in questions],
                "answers": [{"answer": question["annotations"]} for question in questions],
            },
        }

    def plan(self, backend: Backend, options: RunOptions, reasoning: ReasoningEnd) -> Plan:
        if backend.takes_rows:
            raise SeekqaError(
                f"{self.task_name} is lm-eval's task, and needs a language model. For a function, "
                "use qasper_full."
            )
        shots = self.config.num_fewshot or 0
        if shots:
            self._give_sampler_its_docs(shots)
        requests = self.stock_requests(options.prompting, self.description.cluster)
        for request in requests:
            request.generation = options.generation
        setup = replace(
            self.setup_with_shots(options, shots),
            shot_seed=self.shot_seed if shots else None,
            stop_seed=None,
            window=None,
            trim="none",
            backend_cuts=UNKNOWN,
        )
        return Plan(setup, requests)

    def _give_sampler_its_docs(self, shots: int) -> None:
        train = self.make_docs("train").to_list()
        needed = shots + 1  # lm-eval's sampler draws one spare.
        if len(train) < needed:
            raise SeekqaError(
                f"{self.task_name}: {shots} shots need {needed} train docs, but "
                f"{self.dataset.files['train'].path} has {len(train)}. Lower --num_fewshot."
            )
        self.sampler.replace_df(train)

    def process_results(self, doc: Doc, results: list[object]) -> Scores:
        scores: Scores = super().process_results(doc, results)
        if self.description.choices:
            return scores
        return scores | {"empty": float(not str(results[0]).strip())}

    def higher_is_better(self) -> dict[str, bool]:
        directions = dict(super().higher_is_better())
        if not self.description.choices:
            directions["empty"] = False
        return directions

    def aggregation(self) -> Aggregations:
        aggregations: Aggregations = {"empty": mean} | super().aggregation()
        if "f1" in aggregations:
            # lm-eval bootstraps `f1` for minutes if it knows the function. Wrapped, it does not.
            aggregations["f1"] = partial(aggregations["f1"])
        return aggregations
