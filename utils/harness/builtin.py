"""Run lm-eval's own `qasper` task definitions on the pack's data."""

from collections import defaultdict
from functools import partial
from typing import Any

from datasets import Dataset

from ..data.qasper import Paper
from ..messages import SeekqaError
from ..metrics.statistics import mean
from ..protocols.qasper import annotator_answers
from ..protocols.scoring import Doc, Scores
from ..records.description import STOCK_TASKS, of_stock_task
from ..records.setting import UNKNOWN
from ..run.asking import Exchange
from ..run.trial import Trial
from .definition import Config
from .docs import to_dataset
from .signed_task import SignedTask


class BuiltinTask(SignedTask):
    """Prompts and scores stay lm-eval's, so nothing is fitted to a window here."""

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
        papers = self.dataset[split].to_list()
        rows = [self._hub_row(paper, split) for paper in papers]
        docs = self.config.process_docs(to_dataset(rows))
        # For `seekqa diff`: a built-in doc keeps one annotator's answer, and Answer-F1 needs all.
        answers: dict[tuple[str, str], list[str]] = defaultdict(list)
        for paper in papers:
            for question in paper["questions"]:
                answers[paper["title"], question["question"]] += annotator_answers(question)
        return to_dataset(
            [doc | {"annotator_answers": answers[doc["title"], doc["question"]]} for doc in docs]
        )

    def _hub_row(self, paper: Paper, split: str) -> dict[str, Any]:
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

    def prepare(self, exchange: Exchange, trial: Trial) -> dict[str, Any]:
        shots = self.config.num_fewshot or 0
        if shots:
            train = self.make_docs("train").to_list()
            if shots >= len(train):  # lm-eval's sampler draws one spare
                raise SeekqaError(
                    f"{self.task_name}: {shots} shots need {shots + 1} train docs, but "
                    f"{self.dataset.files['train'].path} has {len(train)}. Lower --num_fewshot."
                )
            self.sampler.replace_df(train)
        unfitted = {"stop_seed": None, "window": None, "trim": "none", "backend_cuts": UNKNOWN}
        return unfitted | {"shots": shots, "shot_seed": self.shot_seed if shots else None}

    def process_results(self, doc: Doc, results: list[Any]) -> Scores:
        scores: Scores = super().process_results(doc, results)
        if self.description.choices:
            return scores
        return scores | {"empty": float(not results[0].strip())}

    def higher_is_better(self) -> dict[str, bool]:
        own = {} if self.description.choices else {"empty": False}
        return dict(super().higher_is_better()) | own

    def aggregation(self) -> dict[str, Any]:
        # lm-eval bootstraps `f1` for minutes if it recognises the function. Wrapped, it does not.
        return {"empty": mean} | {
            name: partial(function) if name == "f1" else function
            for name, function in super().aggregation().items()
        }
