"""Collect a run's replies as lm-eval scores them, and then say what was found in them."""

from dataclasses import asdict
from typing import Any

from ...messages import log
from ...protocols.scoring import Doc, Scores
from ...records.findings import CUT_OFF, Advisor, count_states, review
from ...records.question import Question


class Review:
    """lm-eval has no hook after the last question, so the review ends when it has seen them all."""

    def __init__(self, task: str, requests: list[Any], advisor: Advisor) -> None:
        self._task, self._advisor = task, advisor
        self._requests = {request.doc["id"]: request for request in requests}
        self._questions: dict[str, Question] = {}
        self.findings: list[dict[str, Any]] | None = None  # as they are saved

    def metrics(self, doc: Doc) -> Scores:
        is_cut_off = getattr(self._requests.get(doc["id"]), "is_cut_off", None)
        return {} if is_cut_off is None else {CUT_OFF: float(is_cut_off)}

    def add(self, doc: Doc, reply: str, answer: str, values: Scores) -> None:
        """Only a question's first scoring counts, which is under the task's first filter."""
        if doc["id"] in self._questions or not (request := self._requests.get(doc["id"])):
            return
        self._questions[doc["id"]] = Question(
            request.doc_id,
            doc["id"],
            "",
            doc,
            "",
            reply,
            answer,
            values,
            has_failed=request.has_failed,
        )
        if len(self._questions) == len(self._requests):
            questions = list(self._questions.values())
            review(questions, self._advisor.headline)
            findings = count_states(questions, self._advisor.headline)
            for warning in self._advisor.warnings(findings):
                log.warning(f"{self._task}: {warning}")
            self.findings = [asdict(finding) for finding in findings]
