"""One model on one task: plan, try, ask, score, sign."""

from dataclasses import replace

from ..backends.base import Backend, WindowLearned
from ..messages import log
from ..records.hashing import short_hash
from ..records.options import RunOptions
from ..records.outcome import Outcome, SignedResult
from ..records.question import Question
from ..records.request import Request
from ..records.signature import joined_names
from .asking import Asker
from .decoding import Decoding
from .evaluation import Evaluation
from .faults.fault import Circumstances
from .kept import drop_outdated_replies
from .plan import Plan
from .reasoning import ReasoningEnd
from .signing import signed_result
from .task import Task
from .trial import ask_trial_questions, trial_summary
from .watch import Watch


class Run:
    """Asks a model a task's questions, and gives scores that say how they were made."""

    def __init__(
        self, task: Task, backend: Backend, options: RunOptions, evaluation: Evaluation
    ) -> None:
        self._task = task
        self._backend = backend
        self._options = options
        self._evaluation = evaluation
        self._decoding = Decoding(backend, options, task.protocol_generation)
        is_thinking_off = backend.template_arguments().get("enable_thinking") is False
        self._reasoning = ReasoningEnd(backend.think_end_token, is_thinking_off)
        self._store = evaluation.open_store(task.task_name, backend, self._decoding.is_repeatable)
        circumstances = Circumstances(task, backend, options.prompting, self._reasoning, evaluation)
        self._watch = Watch(circumstances, self._store)
        self._asker = Asker(backend, self._store, self._watch)
        self._tried_plan: Plan | None = None

    def execute(self) -> Outcome:
        """Do the whole run."""
        plan = self.plan_and_try()
        requests = self._ask(plan)
        questions = self._score(plan, requests)
        signed = self._sign(plan, requests, questions)
        return Outcome(requests, questions, signed)

    def plan_and_try(self) -> Plan:
        """Do the first two steps, unless they are done.

        They find nearly all that can be wrong. So a caller with several runs should call this for
        all of them before it executes any.
        """
        if self._tried_plan is None:
            try:
                plan = self._plan()
                self._try(plan)
            except WindowLearned:  # A server that states no window has named it in a refusal.
                plan = self._plan()
                self._try(plan)
            self._evaluation.progress.expect(plan.size)
            self._tried_plan = plan
        return self._tried_plan

    def _plan(self) -> Plan:
        """The requests to ask, with their prompts fitted to the model's window."""
        as_sent = replace(
            self._options, prompting=self._decoding.prompting, generation=self._decoding.sent
        )
        return self._task.plan(self._backend, as_sent, self._reasoning)

    def _try(self, plan: Plan) -> None:
        """Ask a few of the planned questions, and stop if they show a fault of the setup."""
        requests = plan.first_requests
        self._watch.before_asking(plan)
        drop_outdated_replies(requests, self._backend, self._decoding, self._store, self._asker)
        if not self._decoding.generates_text:  # Likelihoods show none of the faults.
            return
        exchanges = ask_trial_questions(requests, self._asker, self._watch.circumstances)
        self._watch.after_trial(exchanges)
        setup = self._decoding.signed(plan.setup, [exchange.reply for exchange in exchanges])
        log.info(f"{self._task.task_name}: {trial_summary(setup, self._watch.circumstances)}")

    def _ask(self, plan: Plan) -> list[Request]:
        """Ask all that is planned, and return the requests that are to be scored."""
        with self._evaluation.progress.counting() as count_question:
            self._asker.ask_all(self._task.task_name, plan, count_question)
        return plan.scored_requests

    def _score(self, plan: Plan, requests: list[Request]) -> list[Question]:
        """A scored question for each request. Likelihoods are left for lm-eval to score."""
        if self._decoding.generates_text:
            self._watch.correct_replies(requests)
        self._remove_secrets(requests)
        self._task.filter_responses(requests)
        if not self._decoding.generates_text:
            return []
        return [
            self._task.score(request, run_metrics)
            for request, run_metrics in zip(requests, plan.run_metrics(), strict=True)
        ]

    def _remove_secrets(self, requests: list[Request]) -> None:
        """lm-eval saves each request's generation arguments with the samples."""
        for request in requests:
            request.generation = self._backend.secrets.without(request.generation)

    def _sign(
        self, plan: Plan, requests: list[Request], questions: list[Question]
    ) -> SignedResult | None:
        """What is to be saved with the scores of all ranks. Only the first rank gets it."""
        gather = self._backend.of_all_ranks
        prompt_hashes = gather([short_hash(request.prompt, 16) for request in requests])
        faults = gather(sorted(self._watch.ignored_faults))
        questions = gather(questions)
        if not prompt_hashes:
            return None

        replies = [question.received for question in questions]
        if any(
            question.received.error or question.doc.get("failed_turns") for question in questions
        ):
            self._evaluation.has_failed_requests = True
        setup = replace(
            self._watch.signed(self._decoding.signed(plan.setup, replies)),
            think_end_token=self._reasoning.signed(),
            faults=joined_names(faults),
            prompts=short_hash(sorted(prompt_hashes), 12),
        )
        if any(reply.is_prompt_cut for reply in replies):
            setup = replace(setup, backend_cuts="yes")
        setup = self._backend.signed(setup)
        return signed_result(self._task, self._backend, self._decoding, setup, questions)
