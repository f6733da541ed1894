"""Collect a run's replies as lm-eval scores them, and then say what was found in them."""

from dataclasses import asdict
from typing import Any

from ...messages import log
from ...protocols.scoring import Doc, Scores
from ...records.findings import CUT_OFF, Advisor, Finding, Scored, find


class Review:
    """lm-eval has no hook after the last question, so the review ends when it has seen them all."""

    def __init__(self, task: str, requests: list[Any], failures: Finding, advisor: Advisor) -> None:
        self._task, self._failures, self._advisor = task, failures, advisor
        self._requests = {request.doc["id"]: request for request in requests}
        self._rows: dict[str, Scored] = {}
        self.findings: list[dict[str, Any]] | None = None  # as they are saved

    def metrics(self, doc: Doc) -> Scores:
        is_cut_off = getattr(self._requests.get(doc["id"]), "is_cut_off", None)
        return {} if is_cut_off is None else {CUT_OFF: float(is_cut_off)}

    def add(self, doc: Doc, reply: str, answer: str, values: Scores) -> None:
        """Only a question's first scoring counts, which is under the task's first filter."""
        if doc["id"] in self._rows or doc["id"] not in self._requests:
            return
        self._rows[doc["id"]] = Scored(reply, answer, values, self._requests[doc["id"]].has_failed)
        if len(self._rows) == len(self._requests):
            found = find(list(self._rows.values()), self._advisor.headline, self._failures)
            for warning in self._advisor.warnings(found):
                log.warning(f"{self._task}: {warning}")
            self.findings = [asdict(each) for each in found]
