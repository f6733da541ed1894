"""The plan of the pack's own tasks, whose prompts are fitted to the model's window."""

from collections.abc import Callable
from dataclasses import dataclass

from ..backends.base import Backend
from ..messages import log
from ..metrics.answer import opened_by
from ..protocols.scoring import Doc, Scores
from ..records.generation import Generation
from ..records.prompt import Prompt
from ..records.request import Request, Row
from ..records.setup import Setup
from ..records.states import CUT_OFF
from .plan import Plan
from .prompts import Prompter
from .reasoning import ReasoningEnd
from .retrieval import RetrievalMeter
from .shown import ShownMeter


@dataclass(frozen=True)
class RequestMaker:
    """Makes the request for any of a task's docs."""

    task_name: str
    cluster_field: str  # the field of a doc that names its paper or dialogue
    prompter: Prompter
    generation: Generation
    repeats: int
    is_settled: Callable[[str], bool] | None  # whether a partial reply can no longer change a score
    row_of: Callable[[Doc, Prompt], Row] | None  # for a backend that takes rows

    def request(self, doc: Doc, number: int) -> Request:
        prompt = self.prompter.prompt(doc)
        # After a prompt that ends in <think>, a reply's first line is not its answer.
        may_end_early = not opened_by(prompt)
        asked = self.prompter.as_asked(doc)
        return Request(
            prompt,
            self.generation,
            repeats=self.repeats,
            task=self.task_name,
            doc=asked,
            number=number,
            cluster=str(doc[self.cluster_field]),
            row=self.row_of(asked, prompt) if self.row_of else None,
            is_settled=self.is_settled if may_end_early else None,
        )


class FittedPlan(Plan):
    """A plan that also measures what each prompt showed, and whether its reply was cut off."""

    def __init__(
        self,
        setup: Setup,
        requests: list[Request],
        prompter: Prompter,
        meter: ShownMeter,
        retrieval: RetrievalMeter,
        backend: Backend,
        reasoning: ReasoningEnd,
    ) -> None:
        super().__init__(setup, requests)
        self._prompter = prompter
        self._meter = meter
        self._retrieval = retrieval
        self._backend = backend
        self._reasoning = reasoning

    def shows_any_shot(self) -> bool:
        return any(self._prompter.fit_of(request.doc).shots for request in self.scored_requests)

    def run_metrics(self) -> list[Scores]:
        requests = self.scored_requests
        # Neither a server nor lm-eval says which part of a prompt it cut.
        is_shown_known = not any(self._is_cut_by_backend(request) for request in requests)
        can_tell_cut_off = self._can_tell_cut_off(requests)
        measured = []
        for request, of_retrieval in zip(requests, self._retrieval_metrics(), strict=True):
            metrics = self._meter.of_prompt(request.doc, self._prompter)
            if not is_shown_known:
                is_cut = request.reply.is_prompt_cut or bool(metrics["trimmed"])
                metrics = dict.fromkeys(metrics) | {"trimmed": float(is_cut)}
            if can_tell_cut_off:
                metrics[CUT_OFF] = float(self._reasoning.is_cut_off(request.reply, request.prompt))
            measured.append(metrics | of_retrieval)
        return measured

    def _retrieval_metrics(self) -> list[Scores]:
        requests = self.scored_requests
        docs = [request.doc for request in requests]
        retrieved = [request.reply.retrieved for request in requests]
        measured = self._retrieval.measure(docs, retrieved, self._prompter.counter)
        for warning in measured.warnings:
            log.warning(f"{requests[0].task}: {warning}")
        return measured.metrics

    def _is_cut_by_backend(self, request: Request) -> bool:
        was_left_too_long = self._prompter.fit_of(request.doc).excess > 0  # as with trim=none
        return was_left_too_long or request.reply.is_prompt_cut

    def _can_tell_cut_off(self, requests: list[Request]) -> bool:
        """Whether the run knows that the model reasons, and can see where that ends."""
        if self._backend.think_end_token is not None:
            return not self._backend.hides_reasoning
        has_reasoned = any(request.reply.reasoning is not None for request in requests)
        return has_reasoned or bool(opened_by(requests[0].prompt))
