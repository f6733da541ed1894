"""Keep a server busy with a run's requests."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from ...records.reply import Reply
from ...records.request import Request
from ..jobs import Job, Receiver
from .failures import OVERLOADS, Failure
from .pace import Pace
from .patience import Patience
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
        """Hand `receiver` the reply to each job, and to each job that follows from those."""
        try:
            _run_to_end(self._ask(connect, jobs, receiver))
        except Failure as failure:
            raise failure.as_error() from None

    def probe(self, connect: Connect, request: Request) -> Reply:
        """The reply to a request that only tests the server. If it fails, the reply has an error.

        Only a server that stays overloaded ends the run, as it would fail the questions too.
        """
        try:
            return _run_to_end(self._probe(connect, request))
        except Failure as failure:
            if failure.status in OVERLOADS:
                raise failure.as_error() from None
            return Reply(error=failure.words)

    def greet(self, connect: Connect) -> Reply:
        """The reply to the greeting, which is sent only once."""
        if self._reply_to_greeting is None:
            self._reply_to_greeting = self.probe(connect, self._greeting)
        return self._reply_to_greeting

    async def _probe(self, connect: Connect, request: Request) -> Reply:
        async with connect() as send:
            [reply] = await self._retrier.with_retries(send, [request], attempts_at_500=2)
        return reply

    async def _ask(self, connect: Connect, jobs: list[Job], receiver: Receiver) -> None:
        queue = JobQueue(jobs)
        batch_size = self._batch_size if len(jobs) > _TOO_FEW_TO_BATCH else 1
        running: set[asyncio.Task[None]] = set()
        self._pace.start_epoch()
        async with connect() as send:
            try:
                while queue or running:
                    while queue and len(running) < self._most_in_flight():
                        work = self._ask_batch(send, queue.next_batch(batch_size), queue, receiver)
                        running.add(asyncio.create_task(work))
                    done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    _raise_any_error(done)
            finally:
                for task in running:
                    task.cancel()
                await asyncio.gather(*running, return_exceptions=True)

    async def _ask_batch(
        self, send: Send, batch: Batch, queue: JobQueue, receiver: Receiver
    ) -> None:
        replies = await self._retrier.replies(send, [job.request for job in batch.jobs])
        for job, reply in zip(batch.jobs, replies, strict=True):
            queue.release(receiver.accept(job, reply))
        queue.release(batch.held_back)

    def _most_in_flight(self) -> int:
        """One, until a request has worked: a wrong key or address should fail only once."""
        return self._pace.limit if self.has_had_answer else 1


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
