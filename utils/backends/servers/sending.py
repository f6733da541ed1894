"""Keep a server busy with a run's requests."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from ...messages import log
from ...records.reply import Reply
from ...records.request import Request
from ..jobs import Job, Receiver
from .failures import OVERLOADS, Failure
from .pace import Pace
from .patience import Patience, pause_before_round
from .queue import Batch, JobQueue
from .retrying import Retrier, Send

Value = TypeVar("Value")
# Opens connections to the server for the length of a `with` block, and gives the way to send.
Connect = Callable[[], AbstractAsyncContextManager[Send]]

# So few jobs are a trial's. Each is sent alone, since a response counts only its whole batch.
_TOO_FEW_TO_BATCH = 3


class Sender:
    """Sends several requests at once. All tasks share one, and so what it has learnt."""

    def __init__(
        self, greeting: Request, patience: Patience, batch_size: int, concurrency: int | None
    ) -> None:
        """`greeting` is a tiny request. Without a `concurrency`, the sender finds one itself."""
        self._greeting = greeting
        self._reply_to_greeting: Reply | None = None
        self._batch_size = batch_size
        self._pace = Pace(concurrency)
        self._retrier = Retrier(self._pace, patience, greeting)
        self.refused_fields: set[str] = set()  # those of a request that the server does not take

    @property
    def has_had_answer(self) -> bool:
        return self._retrier.has_had_answer

    def ask(self, connect: Connect, jobs: list[Job], receiver: Receiver) -> None:
        """Hand `receiver` the reply to each job, and to each job that follows from those.

        It raises the `Failure` with which the run cannot go on.
        """
        _run_to_end(self._ask(connect, jobs, receiver))

    def probe(self, connect: Connect, request: Request) -> Reply | Failure:
        """The reply to a request that only tests the server, or its failure.

        Only a server that stays overloaded ends the run, as it would fail the questions too.
        """
        try:
            return _run_to_end(self._probe(connect, request))
        except Failure as failure:
            if failure.status in OVERLOADS:
                raise failure.as_error() from None
            return failure.empty_reply or failure

    def greet(self, connect: Connect) -> Reply:
        """The reply to the greeting, which is sent only once."""
        if self._reply_to_greeting is None:
            self._reply_to_greeting = as_reply(self.probe(connect, self._greeting))
        return self._reply_to_greeting

    async def _probe(self, connect: Connect, request: Request) -> Reply:
        async with connect() as send:
            [reply] = await self._retrier.with_retries(send, [request], attempts_at_500=2)
        return reply

    async def _ask(self, connect: Connect, jobs: list[Job], receiver: Receiver) -> None:
        call = _Call(JobQueue(jobs), receiver)
        batch_size = self._batch_size if len(jobs) > _TOO_FEW_TO_BATCH else 1
        self._pace.start_epoch()
        async with connect() as send:
            while call.queue or call.failed:
                await self._empty_queue(send, call, batch_size)
                await self._ask_failed_again(send, call)

    async def _empty_queue(self, send: Send, call: "_Call", batch_size: int) -> None:
        running: set[asyncio.Task[None]] = set()
        try:
            while call.queue or running:
                while call.queue and len(running) < self._most_in_flight():
                    work = self._ask_batch(send, call.queue.next_batch(batch_size), call)
                    running.add(asyncio.create_task(work))
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                _raise_any_error(done)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _ask_batch(self, send: Send, batch: Batch, call: "_Call") -> None:
        outcomes = await self._retrier.outcomes(send, [job.request for job in batch.jobs])
        for job, outcome in zip(batch.jobs, outcomes, strict=True):
            call.note(job, outcome, rounds=0)
        call.queue.release(batch.held_back)

    async def _ask_failed_again(self, send: Send, call: "_Call") -> None:
        """After a pause, ask each failed job once more. They go one by one, to spare the server."""
        failed = call.failed
        call.failed = []
        if not failed:
            return
        seconds = max(one.pause for one in failed)
        with tqdm.external_write_mode():
            log.warning(f"Waiting {seconds:.0f} s to ask {len(failed)} failed questions again.")
        await asyncio.sleep(seconds)
        for job, rounds, _ in failed:
            outcome: Reply | Failure
            try:
                [outcome] = await self._retrier.with_retries(send, [job.request], attempts_at_500=1)
            except Failure as failure:
                outcome = failure
            call.note(job, outcome, rounds + 1)

    def _most_in_flight(self) -> int:
        """One, until a request has worked: a wrong key or address should fail only once."""
        return self._pace.limit if self.has_had_answer else 1


class _FailedJob(NamedTuple):
    """A job that is to be asked again, once all others have been."""

    job: Job
    rounds: int  # how often that has been done
    pause: float  # in seconds


@dataclass
class _Call:
    """The jobs of one call of `Sender.ask` that have no final reply yet."""

    queue: JobQueue
    receiver: Receiver
    failed: list[_FailedJob] = field(default_factory=list)

    def note(self, job: Job, outcome: Reply | Failure, rounds: int) -> None:
        """Hand on a job's outcome, unless it is a failure that may yet pass."""
        pause = pause_before_round(outcome, rounds) if isinstance(outcome, Failure) else None
        if pause is None:
            self.queue.release(self.receiver.accept(job, as_reply(outcome)))
        else:
            self.failed.append(_FailedJob(job, rounds, pause))


def as_reply(outcome: Reply | Failure) -> Reply:
    """A failure becomes a reply with an error, which scores as empty and marks the score."""
    if isinstance(outcome, Failure):
        return Reply(ending=outcome.ending, error=outcome.words)
    return outcome


def _raise_any_error(done: set[asyncio.Task[None]]) -> None:
    # Each task's error is fetched first, or asyncio would log those that are not raised.
    errors = [task.exception() for task in done]
    for error in errors:
        if error is not None:
            raise error


def _run_to_end(work: Coroutine[object, object, Value]) -> Value:
    """Run a coroutine from plain code, and return its result."""
    if not _is_in_event_loop():
        return asyncio.run(work)
    # A thread can have only one event loop. A notebook has its own, and so has a probe that is sent
    # in the middle of a run.
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(asyncio.run, work).result()


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
