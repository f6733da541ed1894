"""Keep a server busy, wait out what passes, and never take an outage for a reply."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from random import SystemRandom
from typing import Any, TypeVar

from tqdm import tqdm

from ...messages import log
from ...records.reply import Reply
from ..base import Accept, Arguments, Job
from .client import Failure

Result = TypeVar("Result")
Send = Callable[[list[Arguments]], Awaitable[list[Reply]]]  # raises a `Failure`
Connect = Callable[[], AbstractAsyncContextManager[Send]]

_LEVELS = (1, 4, 16, 32)  # numbers of requests in flight
_GAIN = 1.2  # in throughput, for which a higher level is worth it
_FEW = 3  # requests, too few to batch
_ATTEMPTS, _LONGEST_PAUSE = 7, 20  # about 40 seconds in all
_JITTER = SystemRandom()  # which leaves the seeded generator alone
_PATIENCE = 70  # seconds without a reply under a rate limit, since most are by the minute


class Pace:
    """How many requests are in flight: the user's number, or the fewest that are fast."""

    def __init__(self, given: int) -> None:
        self._given, self._level, self._ceiling = given, 1, float(_LEVELS[-1])
        self._totals = {level: [0.0, 0.0] for level in _LEVELS}  # replies, and their seconds
        self.epoch = self._rounds = self._replies = 0
        self._since: float | None = None

    @property
    def limit(self) -> int:
        return self._given or min(self._level, int(self._ceiling))

    def start_over(self) -> None:
        """Requests that are under way tell nothing of what follows."""
        self.epoch, self._replies, self._since = self.epoch + 1, 0, None

    def note_start(self) -> int:
        self._since = self._since or time.monotonic()
        return self.epoch

    def note_overload(self, epoch: int, has_paused: bool) -> None:
        if epoch == self.epoch:
            self._ceiling = max(1.0, (0.9 if has_paused else 0.7) * self.limit)
            self.start_over()

    def note_reply(self, epoch: int) -> None:
        if self._ceiling < self._level:  # it recovers by one request in each round
            self._ceiling += 1 / self._ceiling
            self._since = None
        elif epoch == self.epoch and self._since:
            self._replies += 1
            if self._replies >= max(2, self._level):
                self._end_round(time.monotonic() - self._since)

    def _end_round(self, seconds: float) -> None:
        replies, earlier = self._totals[self._level]
        self._totals[self._level] = [replies + self._replies, earlier + seconds]
        rates = [count / spent if spent else None for count, spent in self._totals.values()]
        place, self._rounds = 0, self._rounds + 1
        while place + 1 < len(rates) and (rate := rates[place]):
            if (higher := rates[place + 1]) and higher < _GAIN * rate:
                break
            place += 1
        if self._rounds >= 8 and self._rounds.bit_count() == 1:  # a first timing may mislead
            place += 1 if self._rounds.bit_length() % 2 == 0 else -1
        level = _LEVELS[max(0, min(place, len(_LEVELS) - 1))]
        self._replies, self._since = 0, time.monotonic()
        if level != self._level:
            self._level = level
            self.start_over()


class Sender:
    """All tasks of a run share one, and so what it has learnt of the server."""

    def __init__(
        self, greeting: Arguments, attempts: int, batch_size: int, concurrency: int
    ) -> None:
        """`greeting` is a tiny request. 0 stands for a number that the user did not give."""
        self._batch_size, self._pace = batch_size, Pace(concurrency)
        self._attempts, self._patience = attempts or _ATTEMPTS, 10 if attempts else _PATIENCE
        self._greeting, self._greeted = greeting, list[Reply]()
        self._control = greeting  # the shortest request that has worked, once one has
        self._control_length = float("inf")
        self.answered_at = self._resume_at = self._said_until = 0.0
        self.refused_fields: set[str] = set()

    def ask(self, connect: Connect, jobs: list[Job], accept: Accept) -> None:
        try:
            _run(self._ask(connect, jobs, accept))
        except Failure as failure:
            raise failure.as_error() from None

    def probe(self, connect: Connect, arguments: Arguments) -> Reply:
        """For a request that is no question, and whose refusal tells nothing."""

        async def once() -> Reply:
            async with connect() as send:
                return (await self._retried(send, [arguments], attempts_at_500=2))[0]

        try:
            return _run(once())
        except Failure as failure:
            if failure.status and failure.is_overload:
                raise failure.as_error() from None
            return Reply(error=failure.words)

    def greet(self, connect: Connect) -> Reply:
        self._greeted = self._greeted or [self.probe(connect, self._greeting)]
        return self._greeted[0]

    async def _ask(self, connect: Connect, jobs: list[Job], accept: Accept) -> None:
        """A text's first question goes ahead, so that its others find it in the prefix cache."""
        by_text = defaultdict(list)
        for job in jobs:
            by_text[job.request.cluster].append(job)
        texts, ready, running = deque(by_text.values()), deque[Job](), set[asyncio.Task[None]]()
        is_few = len(jobs) <= _FEW

        async def work(batch: list[Job], later: list[Job]) -> None:
            replies = await self._replies(send, [job.request.args for job in batch])
            for job, reply in zip(batch, replies, strict=True):
                ready.extend(accept(job, reply))
            ready.extend(later)

        self._pace.start_over()
        async with connect() as send:
            try:
                while texts or ready or running:
                    while (texts or ready) and len(running) < self._limit:
                        batch, later = list[Job](), list[Job]()
                        while (texts or ready) and len(batch) < (1 if is_few else self._batch_size):
                            first, *others = [ready.popleft()] if ready else texts.popleft()
                            batch, later = [*batch, first], later + others
                        running.add(asyncio.create_task(work(batch, later)))
                    done, running = await asyncio.wait(running, return_when="FIRST_COMPLETED")
                    for error in [*filter(None, (task.exception() for task in done))]:
                        raise error
            finally:
                for task in running:
                    task.cancel()
                await asyncio.gather(*running, return_exceptions=True)

    @property
    def _limit(self) -> int:
        return self._pace.limit if self.answered_at else 1

    async def _replies(self, send: Send, batch: list[Arguments]) -> list[Reply]:
        """A failure is its question's only if it repeats, while another request keeps working."""
        repeats, attempts = 0, min(2, self._attempts)
        while True:
            try:
                return await self._retried(send, batch, attempts_at_500=1 if repeats else attempts)
            except Failure as failure:
                if failure.is_too_long or not failure.may_be_refusal:
                    raise
                if len(batch) > 1:
                    return [(await self._replies(send, [one]))[0] for one in batch]
                if (repeats := repeats + 1) > (5 if failure.status == 500 else 2):
                    return [Reply(ending=failure.ending, error=failure.words)]
            try:
                await self._retried(send, [self._control], attempts_at_500=1)
            except Failure:  # the server is at fault, and may recover
                await self._retried(send, [self._control])
                repeats = 0

    async def _retried(
        self, send: Send, batch: list[Arguments], attempts_at_500: int = 0
    ) -> list[Reply]:
        """tenacity takes over only after a failure, as it costs as much as sending a request."""
        try:
            return await self._once(send, batch)
        except Failure as failure:
            unreported = [failure]
        import tenacity

        async def attempt() -> list[Reply]:
            if unreported:
                raise unreported.pop()
            return await self._once(send, batch)

        def gives_up(state: Any) -> bool:
            failure, most = state.outcome.exception(), self._attempts
            if failure.status == 429 or failure.retry_after:
                silence = time.monotonic() - max(self.answered_at, state.start_time)
                return bool(state.attempt_number > 2 and silence > self._patience)
            if failure.status is None and (failure.is_overload or not self.answered_at):
                most = min(most, 3)  # a timeout is long, and a wrong address stays wrong
            most = attempts_at_500 if failure.status == 500 and attempts_at_500 else most
            return bool(state.attempt_number >= most)

        def pause(state: Any) -> float:
            failure = state.outcome.exception()
            return 0.0 if failure.retry_after else backoff(state) * _JITTER.uniform(1, 1.5)

        backoff = tenacity.wait_exponential(0.5, _LONGEST_PAUSE)
        may_pass = tenacity.retry_if_exception(lambda error: getattr(error, "may_pass", False))
        return await tenacity.AsyncRetrying(
            retry=may_pass, stop=gives_up, wait=pause, before_sleep=self._say, reraise=True
        )(attempt)

    def _say(self, state: Any) -> None:
        failure = state.outcome.exception()
        if time.monotonic() > self._said_until:
            seconds = failure.retry_after or state.next_action.sleep
            self._said_until = time.monotonic() + max(10, seconds)
            with tqdm.external_write_mode():
                log.warning(f"Waiting {seconds:.0f} s to try again ({failure.words}).")

    async def _once(self, send: Send, batch: list[Arguments]) -> list[Reply]:
        while (wait := self._resume_at - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        epoch = self._pace.note_start()
        try:
            replies = await send(batch)
        except Failure as failure:
            self._resume_at = max(self._resume_at, time.monotonic() + failure.retry_after)
            if failure.is_overload:
                self._pace.note_overload(epoch, bool(failure.retry_after))
            raise
        if (length := len(str(batch[0][0]))) < self._control_length:
            self._control, self._control_length = batch[0], length
        self.answered_at = time.monotonic()
        self._pace.note_reply(epoch)
        return replies


def _run(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # as in a notebook, or for a probe in the middle of a run
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
