"""Ask the user's server for its window, and explain a request that failed."""

import asyncio
import json
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ....messages import SeekqaError
from ....records.responses import error_words
from ....records.secrets import Secrets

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
