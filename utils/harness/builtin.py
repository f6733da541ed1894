"""Run lm-eval's own `qasper` task definitions on the pack's data."""

from collections import defaultdict
from functools import partial
from typing import Any

from datasets import Dataset

from ..data.papers import Paper
from ..messages import SeekqaError
from ..qasper import annotator_answers
from .signed_task import SignedTask
from .splits import to_dataset


class BuiltinTask(SignedTask):
    """Prompts and scores stay lm-eval's, so nothing is fitted to a window here."""

    def usable_questions(self) -> str:
        return "qasper_bool needs a yes/no answer, and qasper_freeform a free-form one."

    def make_docs(self, rows: Dataset) -> Dataset:
        papers = rows.to_list()
        docs = self.config.process_docs(to_dataset([self._hub_row(paper) for paper in papers]))
        # For `seekqa diff`: a built-in doc keeps one annotator's answer, and Answer-F1 needs all.
        answers: dict[tuple[str, str], list[str]] = defaultdict(list)
        for paper in papers:
            for question in paper["questions"]:
                answers[paper["title"], question["question"]] += annotator_answers(question)
        return to_dataset(
            [doc | {"annotator_answers": answers[doc["title"], doc["question"]]} for doc in docs]
        )

    def _hub_row(self, paper: Paper) -> dict[str, Any]:
        questions = paper["questions"]
        for question in questions:
            if len(annotator_answers(question)) < len(question["annotations"]):
                raise SeekqaError(
                    f"{list(self.dataset.files.values())[-1].path}: question {question['id']!r} "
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

    def prepare(self, chat: bool) -> dict[str, object]:
        shots = self.config.num_fewshot or 0
        if shots:
            train = self.make_docs(self.dataset["train"]).to_list()
            if shots >= len(train):  # lm-eval's sampler draws one spare
                raise SeekqaError(
                    f"{self.task_name}: {shots} shots need {shots + 1} train docs, but "
                    f"{self.dataset.files['train'].path} has {len(train)}. Lower --num_fewshot."
                )
            self.sampler.replace_df(train)
        return {
            "stop_seed": None,
            "shots": shots,
            "shot_seed": self.shot_seed if shots else None,
            "window": None,
            "trim": "none",
        }

    def aggregation(self) -> dict[str, Any]:
        # lm-eval bootstraps `f1` for minutes if it recognises the function. Wrapped, it does not.
        return {
            name: partial(function) if name == "f1" else function
            for name, function in super().aggregation().items()
        }
