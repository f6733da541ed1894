"""Send requests to a server. One that fails is a failed reply; if all do, the run ends."""

import asyncio
import json
import re
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from tqdm import tqdm

from ..messages import SeekqaError
from ..records.credentials import Secrets
from ..records.reply import Reply
from ..records.responses import error_words
from .base import Generation, Keep

_SECONDS_TO_ANSWER = 10
_REFUSALS = (400, 413, 422)  # the statuses with which servers turn down one request
# Servers have no common code for a prompt that is too long, so their words must tell.
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|is too long|too many tokens|max_model_len|token limit"
    r"|maximum (?:\w+ ){0,2}(?:length|tokens)|max_new_tokens` must be|less than \d+ tokens",
    re.IGNORECASE,
)
_FIT_PROMPTS = (
    "add max_length=N (the server's context size) and tokenizer=NAME to --metadata, so that "
    "prompts are fitted to it"
)


def served_window(lm: Any) -> int | None:
    """The `max_model_len` that vLLM states for each model. None if the server does not say."""
    import requests

    url, found = re.subn(r"(?:/chat)?/completions/?(?=\?|$)", "/models", str(lm.base_url))
    if not found:
        return None
    try:
        options = {"headers": lm.header, "verify": lm.verify_certificate}
        entries = requests.get(url, timeout=_SECONDS_TO_ANSWER, **options).json()["data"]
        by_id = {entry["id"]: entry for entry in entries}
        own = by_id[lm.model] if len(entries) > 1 else entries[0]
        size = own.get("max_model_len") or by_id[own["parent"]]["max_model_len"]  # of an adapter
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return size if isinstance(size, int) and size > 0 else None


class Failure(NamedTuple):
    status: int | None  # None if no answer came
    words: str

    @classmethod
    def of(cls, error: BaseException, secrets: Secrets) -> "Failure":
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None) or getattr(error, "status", None)
        if status is None:  # the outer errors only repeat the address
            while error.__context__:
                error = error.__context__
            return cls(None, error_words(secrets.hidden(f"{type(error).__name__}: {error}")))
        text = secrets.hidden(getattr(response, "text", None) or getattr(error, "message", ""))
        with suppress(ValueError):
            text = json.loads(text)
        return cls(status, f"HTTP {status}: {error_words(text)}")

    @property
    def is_refusal(self) -> bool:
        """Whether the server is there, and may answer other requests."""
        return self.status in (200, *_REFUSALS)

    @property
    def is_too_long(self) -> bool:
        may_be = self.is_refusal or self.status == 500  # some servers refuse with that status
        return self.status == 413 or (may_be and bool(_TOO_LONG.search(self.words)))

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500

    def as_error(self, what: str = "A request failed") -> SeekqaError:
        if self.is_too_long:
            what, step = "A prompt is too long for the server", f"To go on, {_FIT_PROMPTS}"
        elif self.status in _REFUSALS:
            step = (
                f"Check --gen_kwargs and the model's name. If prompts are too long, {_FIT_PROMPTS}"
            )
        else:
            step = {
                None: "Check base_url, that the server is up, and `timeout` in --model_args",
                401: "Check the API key",
                403: "Check the API key",
                404: "Check base_url and the model's name",
                429: "Lower num_concurrent, or check your quota",
            }.get(self.status, "Check the server's log")
        return SeekqaError(
            f"{what} ({self.words}). {step}. With --use_cache, a repeated command keeps the "
            "replies so far."
        )


@contextmanager
def explaining_failures(secrets: Secrets) -> Iterator[None]:
    """For requests that lm-eval sends itself, where any failure ends the run."""
    from aiohttp import ClientError

    try:
        yield
    except (OSError, ClientError, asyncio.TimeoutError) as error:
        traceback.clear_frames(error.__traceback__)  # or its progress bar would end the output
        raise Failure.of(error, secrets).as_error() from None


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
