"""Send one batch to a server until it is answered, or until it is clear whose fault it is."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from itertools import count

from tqdm import tqdm

from ...messages import log
from ...records.reply import Reply
from ...records.request import Request
from .failures import Failure
from .pace import Pace
from .patience import Patience, pause_after

Send = Callable[[list[Request]], Awaitable[list[Reply]]]  # one attempt; raises a `Failure`

# How often a request must fail, while another works in between, before that counts as its own
# fault. Status 500 needs more, since a server that crashes now and then gives it too.
_FAILURES_OF_A_REFUSAL = 3
_FAILURES_OF_A_REFUSAL_WITH_500 = 6
_QUIET_SECONDS = 10  # between two messages that the run is waiting


class Retrier:
    """Waits out the failures that pass, and never takes an outage for a reply."""

    def __init__(self, pace: Pace, patience: Patience, greeting: Request) -> None:
        """`greeting` is a tiny request, which any working server answers."""
        self._pace = pace
        self._patience = patience
        # A request that shows whether the server works: the shortest that has been answered.
        self._control = greeting
        self._control_length = math.inf
        self._gives_counts = False  # whether any reply has come with a count of tokens
        # These three are times of `time.monotonic`.
        self._last_answer = 0.0
        self._paused_until = 0.0  # as the server asked, for all requests
        self._quiet_until = 0.0

    @property
    def has_had_answer(self) -> bool:
        return self._last_answer > 0

    async def outcomes(self, send: Send, batch: list[Request]) -> list[Reply | Failure]:
        """For each request its reply, or the failure that is its own. Any other failure is raised.

        A server that is out of credit gives the same status as a content filter does. So a failure
        is a request's own only if it repeats, while the control request works each time between.
        """
        failures = 0
        while True:
            try:
                attempts_at_500 = 1 if failures else 2
                return list(await self.with_retries(send, batch, attempts_at_500))
            except Failure as failure:
                if not self._may_be_its_own(failure):
                    raise
                if len(batch) > 1:
                    return await self._one_by_one(send, batch)
                failures += 1
                if failures >= _failures_needed(failure):
                    return [self._verdict(failure)]
                latest = failure
            if not await self._control_works_at_once(send):
                failures = 0  # They were the server's, which has recovered since.
            elif latest.is_timeout:  # It has had several attempts, and each was a long wait.
                return [latest]

    def _may_be_its_own(self, failure: Failure) -> bool:
        if failure.is_timeout:
            return self.has_had_answer
        return failure.may_be_refusal and not failure.is_too_long

    def _verdict(self, failure: Failure) -> Reply | Failure:
        """An empty reply that keeps coming is the model's, if this server never gives counts."""
        if failure.empty_reply is not None and not self._gives_counts:
            return failure.empty_reply
        return failure

    async def with_retries(
        self, send: Send, batch: list[Request], attempts_at_500: float = math.inf
    ) -> list[Reply]:
        """Try until the batch is answered, or raise its last `Failure` once patience is spent.

        `attempts_at_500` is a lower limit for status 500, which may be a refusal and never pass.
        """
        started = time.monotonic()
        attempts = 0
        while True:
            try:
                return await self._attempt(send, batch)
            except Failure as failure:
                attempts += 1
                silence = time.monotonic() - max(self._last_answer, started)
                if self._patience.is_spent(failure, attempts, silence, self.has_had_answer):
                    raise
                is_plain_500 = failure.is_server_error and not failure.is_rate_limit
                if is_plain_500 and attempts >= attempts_at_500:
                    raise
                await self._pause(failure, attempts)

    async def _one_by_one(self, send: Send, batch: list[Request]) -> list[Reply | Failure]:
        """One refused prompt must not cost the others of its batch."""
        outcomes = []
        for request in batch:
            outcomes += await self.outcomes(send, [request])
        return outcomes

    async def _control_works_at_once(self, send: Send) -> bool:
        """False if it works only after a wait. If it does not work even then, this raises."""
        try:
            await self.with_retries(send, [self._control], attempts_at_500=1)
        except Failure:
            await self._wait_for_control(send)
            return False
        return True

    async def _wait_for_control(self, send: Send) -> None:
        """Status 200 with no reply is an outage too, if the server has answered before."""
        for attempts in count(1):
            try:
                await self.with_retries(send, [self._control])
                return
            except Failure as failure:
                may_pass = failure.status == HTTPStatus.OK and self.has_had_answer
                if not may_pass or attempts >= self._patience.attempts:
                    raise
                await self._pause(failure, attempts)

    async def _attempt(self, send: Send, batch: list[Request]) -> list[Reply]:
        while time.monotonic() < self._paused_until:
            await asyncio.sleep(self._paused_until - time.monotonic())
        epoch = self._pace.note_start()
        try:
            replies = await send(batch)
        except Failure as failure:
            self._paused_until = max(self._paused_until, time.monotonic() + failure.retry_after)
            if failure.is_overload:
                self._pace.note_overload(epoch, has_paused=failure.retry_after > 0)
            raise
        self._last_answer = time.monotonic()
        self._pace.note_reply(epoch)
        length = len(str(batch[0].prompt))
        self._gives_counts = self._gives_counts or replies[0].prompt_tokens is not None
        if length < self._control_length and replies[0].text:
            self._control = batch[0]
            self._control_length = length
        return replies

    async def _pause(self, failure: Failure, attempts: int) -> None:
        seconds = failure.retry_after or pause_after(attempts)
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + max(_QUIET_SECONDS, seconds)
            with tqdm.external_write_mode():
                log.warning(f"Waiting {seconds:.0f} s to try again ({failure.words}).")
        await asyncio.sleep(seconds)


def _failures_needed(failure: Failure) -> int:
    return _FAILURES_OF_A_REFUSAL_WITH_500 if failure.is_server_error else _FAILURES_OF_A_REFUSAL
