"""Get a result for each request: from the store if it has one, and else from the backend."""

from collections.abc import Callable
from dataclasses import replace

from ..backends.base import Backend
from ..backends.jobs import Job
from ..backends.store import Store
from ..messages import log
from ..records.reply import Reply
from ..records.request import Request, Result
from .plan import Plan
from .watch import Watch


class Asker:
    """Fills in the `results` of one run's requests. The watch sees each reply first."""

    def __init__(self, backend: Backend, store: Store, watch: Watch) -> None:
        self._backend = backend
        self._store = store
        self._watch = watch

    def ask_only(self, requests: list[Request], count_question: Callable[[], object]) -> None:
        """Ask these requests, and none that follow from them. Call `count_question` for each."""
        receiver = _Receiver(self._store, self._watch, lambda request: [], count_question)
        self._backend.ask(receiver.open_jobs(requests), receiver, filler=requests[0])

    def ask_anew(self, requests: list[Request]) -> list[Result]:
        """The backend's own result for each request, whatever is kept. The requests stay open."""
        copies = [replace(request, repeats=1, results={}) for request in requests]
        jobs = [Job(copy, self._store.key(copy, 0)) for copy in copies]
        if jobs:
            receiver = _Receiver(self._store, self._watch, lambda request: [], lambda: None)
            self._backend.ask(jobs, receiver, filler=copies[0])
        return [self._store.fresh(job.key) or Reply() for job in jobs]

    def ask_all(self, task_name: str, plan: Plan, count_question: Callable[[], object]) -> None:
        """Ask all that is planned, and call `count_question` for each request."""
        receiver = _Receiver(self._store, self._watch, plan.follow_up, count_question)
        jobs = receiver.open_jobs(plan.first_requests)
        if receiver.reused:
            log.info(f"{task_name}: going on from {receiver.reused} kept replies.")
        self._backend.ask(jobs, receiver, filler=plan.first_requests[0])


class _Receiver:
    """Takes each result to its request, and finds the jobs that are open after that."""

    def __init__(
        self,
        store: Store,
        watch: Watch,
        follow_up: Callable[[Request], list[Request]],
        count_question: Callable[[], object],
    ) -> None:
        self._store = store
        self._watch = watch
        self._follow_up = follow_up
        self._count_question = count_question
        self._counted: set[Request] = set()
        self.reused = 0  # results of earlier runs

    def open_jobs(self, requests: list[Request]) -> list[Job]:
        """The jobs that the backend must do for these requests.

        A result that the store has is taken at once, which may open the jobs that follow from it.
        """
        jobs = []
        for request in requests:
            for repeat in range(request.repeats):
                job = Job(request, self._store.key(request, repeat), repeat)
                stored = self._store.fresh(job.key) or self._of_earlier_run(job)
                if stored is None:
                    jobs.append(job)
                else:
                    jobs += self._take(job, stored)
        return jobs

    def keep(self, job: Job, result: Result) -> None:
        self._store.put(job.key, result)
        self._count(job.request)  # Or the bar would stand still until the model's call returns.

    def accept(self, job: Job, result: Result) -> list[Job]:
        self._store.put(job.key, result)
        return self._take(job, result)

    def _take(self, job: Job, result: Result) -> list[Job]:
        """Give the result to its request, and return the jobs that this opens."""
        request = job.request
        if isinstance(result, Reply):
            result = self._watch.receive(job, result)
        request.results[job.repeat] = result
        if not request.is_answered:
            return []
        self._count(request)
        return self.open_jobs(self._follow_up(request))

    def _count(self, request: Request) -> None:
        if request not in self._counted:
            self._counted.add(request)
            self._count_question()

    def _of_earlier_run(self, job: Job) -> Result | None:
        """The result that an earlier run has kept for this job, if it may serve this run."""
        kept = self._store.kept(job.key)
        if kept is None or _has_ended_too_early(kept.result, job.request):
            return None
        if not self._watch.may_reuse(kept):
            return None
        self.reused += 1
        return kept.result


def _has_ended_too_early(result: Result, request: Request) -> bool:
    """Whether `hf-fast` ended the reply for another task's scorer, and this one would read on."""
    if not isinstance(result, Reply) or result.ending != "settled":
        return False
    return request.is_settled is None or not request.is_settled(result.text)
