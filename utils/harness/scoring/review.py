"""Collect a run's questions as lm-eval scores them, and then say what was found in them."""

from dataclasses import asdict, replace
from typing import Any

from ...messages import log
from ...metrics.reasoning import opened_by
from ...protocols.scoring import Doc, Scores
from ...records.advice import Advisor
from ...records.findings import CUT_OFF, count_states, review
from ...records.question import Question
from ...records.reply import token_totals, tokens_text
from ..asking.backends.base import Backend
from ..asking.server_cuts import cut_prompts


class Review:
    """lm-eval has no hook after the last question, so the review ends when it has seen them all."""

    def __init__(
        self, task: str, requests: list[Any], advisor: Advisor, backend: Backend, is_fitted: bool
    ) -> None:
        self._task, self._advisor = task, advisor
        self._requests = {request.doc["id"]: request for request in requests}
        self._questions: dict[str, Question] = {}
        self.findings: list[dict[str, Any]] | None = None  # as they are saved
        if backend.is_api:
            words = [len(str(request.args[0]).split()) for request in requests]
            counts = [request.reply.prompt_tokens for request in requests]
            for request, is_cut in zip(
                requests, cut_prompts(words, counts, is_fitted), strict=True
            ):
                request.reply = replace(request.reply, is_prompt_cut=is_cut)
        self.has_cut_prompts = any(request.reply.is_prompt_cut for request in requests)
        token = backend.think_end_token
        self._knows_where_reasoning_ends = (
            not backend.hides_reasoning
            if token is not None
            else any(
                item.reply.reasoning is not None or opened_by(_text(item)) for item in requests
            )
        )

    def metrics(self, doc: Doc, shown: Scores) -> Scores:
        """`shown` are the metrics of the prompt as it was sent."""
        if (request := self._requests.get(doc["id"])) is None:
            return shown
        if self.has_cut_prompts:  # a server does not say which part it kept
            trimmed = float(request.reply.is_prompt_cut or bool(shown.get("trimmed")))
            shown = dict.fromkeys(shown) | {"trimmed": trimmed}
        if not self._knows_where_reasoning_ends:
            return shown
        is_cut_off = request.reply.is_cut_off(self._advisor.think_end_token, _text(request))
        return shown | {CUT_OFF: float(is_cut_off)}

    def add(self, doc: Doc, reply: str, answer: str, values: Scores) -> None:
        """Only a question's first scoring counts, which is under the task's first filter."""
        if doc["id"] in self._questions or not (request := self._requests.get(doc["id"])):
            return
        self._questions[doc["id"]] = Question(
            request.doc_id, doc["id"], "", doc, "", reply, answer, values, request.reply
        )
        if len(self._questions) == len(self._requests):
            self._conclude(list(self._questions.values()))

    def _conclude(self, questions: list[Question]) -> None:
        review(questions, self._advisor.headline)
        findings = count_states(questions, self._advisor.headline)
        for warning in self._advisor.warnings(findings):
            log.warning(f"{self._task}: {warning}")
        self.findings = [asdict(finding) for finding in findings]
        if (totals := token_totals([question.received for question in questions]))["questions"]:
            log.info(f"{self._task}: {tokens_text(totals)}.")


def _text(request: Any) -> str:
    """A chat server applies its own template, so its prompt is not known."""
    return request.args[0] if isinstance(request.args[0], str) else ""
