"""The backend for a user's own system: a function from a question's row to a reply."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cache
from inspect import isawaitable
from threading import Thread
from typing import Any

from ..adapter.function import Function
from ..data.fields import Record
from ..data.rankings import given_context, with_texts_for_ids
from ..messages import SeekqaError, first_words_of, without_surrogates
from ..records.generation import stops_of
from ..records.own_settings import users_settings
from ..records.reply import Reply, Retrieved
from ..records.request import Request
from ..records.setting import UNKNOWN
from ..records.setup import FUNCTION, Setup
from .base import Window
from .jobs import Job, Receiver
from .lm_eval_backend import LmEvalBackend
from .tokens import TokenCounter

# The settings that say how a language model was asked. A function decides these for itself.
_OF_ITS_OWN_MODEL = (
    "chat", "system", "max_gen_toks", "gen_overrides", "forced", "think_end_token",
    "enable_thinking", "template_args", "sampling", "sampling_seed", "bos", "backend_cuts",
)  # fmt: skip
_WHAT_TO_RETURN = 'Return a text, or a dict such as {"reply": text, "context": passages}.'


class FunctionBackend(LmEvalBackend):
    """Calls a plain function for one question at a time, and an `async` one for several."""

    lm: Function
    takes_rows = True

    def identity(self) -> list[object]:
        """Nothing here shows an edit of the function, or of anything that it calls."""
        function = self.lm.answer
        name = getattr(function, "__qualname__", type(function).__qualname__)
        return [*super().identity(), name, users_settings(self.given.args)]

    def trusts_kept_replies(self) -> bool:
        return self.lm.resumes

    def may_change_unseen(self) -> bool:
        return True

    def signed(self, setup: Setup) -> Setup:
        unknown: dict[str, Any] = dict.fromkeys(_OF_ITS_OWN_MODEL, UNKNOWN)
        if setup.window is None:
            unknown |= {"window": UNKNOWN, "trim": UNKNOWN}
        return replace(setup, made_by=FUNCTION, **unknown)

    def window(self, is_capped: bool) -> Window | None:
        """A function has none of its own, but the setting `window` still fits its rows' prompts."""
        tokenizer = self.tokenizer_for_window() if is_capped else None
        return None if tokenizer is None else Window(TokenCounter(tokenizer), size=None)

    def has_chat_template(self) -> bool:
        return False

    def may_reason_unannounced(self) -> bool:
        return False

    def ask(self, jobs: list[Job], receiver: Receiver, filler: Request) -> None:
        waiting = deque(jobs)
        running: dict[Future[object], Job] = {}

        def accept(job: Job, returned: object) -> None:
            following = receiver.accept(job, _reply_of(returned, job.request))
            waiting.extendleft(following)  # A dialogue is finished before the next one starts.

        try:
            while waiting or running:
                if waiting and len(running) < self.lm.concurrency:
                    job = waiting.popleft()
                    with _naming_the_question(job.request):
                        # It gets a copy, since its history is also that of the later turns.
                        returned = self.lm.answer(deepcopy(job.request.row or {}))
                    if isawaitable(returned):
                        running[_start(returned)] = job
                    else:
                        accept(job, returned)
                    continue
                finished, _ = wait(running, return_when=FIRST_COMPLETED)
                # Replies come before any error, so that they are kept.
                for future in sorted(finished, key=_has_failed):
                    job = running.pop(future)
                    with _naming_the_question(job.request):
                        returned = future.result()
                    accept(job, returned)
        finally:
            for future in running:
                future.cancel()


def _start(awaitable: Awaitable[object]) -> Future[object]:
    async def finish() -> object:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(finish(), _event_loop())


def _has_failed(future: Future[object]) -> bool:
    return future.cancelled() or future.exception() is not None


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop for all runs, since a client such as `AsyncOpenAI` works only in its first loop.

    It has a thread of its own, since a notebook already runs a loop in the main thread.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="seekqa", daemon=True).start()
    return loop


@contextmanager
def _naming_the_question(request: Request) -> Iterator[None]:
    """An error of the user's function stays the cause, so that its traceback is printed too."""
    try:
        yield
    except Exception as error:
        raise SeekqaError(
            f"{request.task}: the function failed on question {request.doc['id']!r} "
            f"({first_words_of(error)}). The replies so far are kept. If your fix changes none "
            "of them, add resume=True to go on from there."
        ) from error


def _reply_of(returned: object, request: Request) -> Reply:
    """Check what the function has returned, and make a reply of it."""
    where = f"{request.task}: what the function returned for question {request.doc['id']!r}"
    if isinstance(returned, str):
        returned = {"reply": returned}
    if not isinstance(returned, Mapping) or "reply" not in returned:
        raise SeekqaError(f"{where} has no reply. {_WHAT_TO_RETURN}")
    record = Record(_as_json_values(returned, where), where)
    text = record.text("reply")

    fields = {key: value for key, value in record.fields.items() if key != "reply"}
    row = request.row or {}
    passages = dict(zip(row.get("passage_ids", []), row.get("passages", []), strict=True))
    for key in fields.keys() & Retrieved._fields:
        fields[key] = with_texts_for_ids(given_context(record, [key]), passages)
    if isinstance(fields.get("predicted_evidence"), str):
        record.fail("its predicted_evidence is one text", "Give a list of paragraphs.")
    return Reply(text, returned=fields).until(stops_of(request.generation))


def _as_json_values(returned: Mapping[str, object], where: str) -> object:
    """The fields as they will be saved. numpy's and torch's values become plain numbers."""

    def as_plain(value: Any) -> object:
        if not hasattr(value, "tolist"):
            raise TypeError(f"it holds a {type(value).__name__}")
        return value.tolist()

    try:
        text = json.dumps(dict(returned), default=as_plain, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise SeekqaError(
            f"{where} cannot be saved as JSON ({error}). Give texts, numbers, lists and dicts."
        ) from None
    return json.loads(without_surrogates(text))  # or lm-eval could save no samples file
