"""Send requests to a server. One that fails is a failed reply; if all do, the run ends."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from tqdm import tqdm

from ....records.reply import Reply
from ....records.secrets import Secrets
from .base import Generation, Keep
from .http import Failure

_FAILURES_IN_A_ROW = 3  # after which the server itself is in doubt
# Where in the run the first requests lie. Neighbours would share a paper, all of whose questions a
# content filter may refuse.
_PROBES = (0, 1, 0.5, 0.25, 0.75, 0.125, 0.875)
_LONGEST_PAUSE = 10  # seconds between attempts, as in lm-eval

Batch = list[tuple[int, Any]]  # requests, each with its place


class _Outcome(NamedTuple):
    place: int
    reply: Reply
    failure: Failure | None


@dataclass
class Sender:
    send: Callable[[list[Any], Generation], list[Reply] | None]
    secrets: Secrets
    attempts: int
    batch_size: int = 1
    concurrency: int = 1
    _answerable: Any = None  # a request that the server has answered

    def ask(self, requests: list[Any], keep: Keep, answered: list[Any]) -> list[Reply]:
        self._answerable = self._answerable or next(iter(answered), None)
        replies, in_a_row, failure = {}, 0, None
        outcomes = self._outcomes(self._batches(requests))
        for place, reply, failure in tqdm(outcomes, "Requesting API", len(requests)):
            replies[place] = reply
            keep(requests[place].args, reply)
            if failure is None:
                self._answerable, in_a_row = requests[place], 0
            elif failure.is_too_long:
                raise failure.as_error()
            elif not failure.is_refusal:
                in_a_row += 1
            if in_a_row == _FAILURES_IN_A_ROW:
                if not self._answerable:
                    break
                if failure := self._attempt([(0, self._answerable)])[0].failure:
                    raise failure.as_error("The server has stopped answering")
                in_a_row = 0
        if failure and not self._answerable:
            raise failure.as_error(f"Every request failed, of {len(replies)} sent")
        return [replies[place] for place in range(len(requests))]

    def _batches(self, requests: list[Any]) -> list[Batch]:
        """Sorted, prompts that share a prefix follow each other, and so hit the server's cache."""
        ordered = sorted(enumerate(requests), key=lambda pair: [*map(str, pair[1].args[::-1])])
        groups = (list(own) for _, own in groupby(ordered, lambda pair: pair[1].args[1]))
        size = self.batch_size
        return [own[start : start + size] for own in groups for start in range(0, len(own), size)]

    def _outcomes(self, batches: list[Batch]) -> Iterator[_Outcome]:
        """Until a request is answered, it sends one at a time, and gives up after the probes."""
        for share in _PROBES:
            if batches and not self._answerable:
                yield from self._attempt(batches.pop(round(share * (len(batches) - 1))))
        waiting, running = deque(batches if self._answerable else []), set[Future[list[_Outcome]]]()
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            while waiting or running:
                while waiting and len(running) < self.concurrency:
                    running.add(pool.submit(self._attempt, waiting.popleft()))
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (outcome for future in done for outcome in future.result())
        finally:
            pool.shutdown(wait=False)

    def _attempt(self, batch: Batch, attempt: int = 1) -> list[_Outcome]:
        try:
            replies = self.send([request.args[0] for _, request in batch], batch[0][1].args[1])
            if not replies or len(replies) < len(batch):
                words = replies and replies[0].error
                raise LookupError(words or "the response does not hold a reply for each prompt")
        except AssertionError:  # lm-eval's own checks, as for a chat API without a chat template
            raise
        except Exception as error:  # each client library has errors of its own
            failure = Failure.of(error, self.secrets)
            if failure.may_pass and attempt < self.attempts:
                time.sleep(min(2 ** (attempt - 1), _LONGEST_PAUSE))
                return self._attempt(batch, attempt + 1)
            if len(batch) > 1 and not failure.may_pass:  # one of its prompts may be at fault
                return [outcome for pair in batch for outcome in self._attempt([pair])]
            return [_Outcome(place, Reply(error=failure.words), failure) for place, _ in batch]
        outcomes = []
        for (place, _), reply in zip(batch, replies, strict=False):
            words = reply.error and self.secrets.hidden(reply.error)
            outcomes.append(
                _Outcome(place, replace(reply, error=words), Failure(200, words) if words else None)
            )
        return outcomes
