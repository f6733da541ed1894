"""A request that failed: whose fault it may be, and what the user can do."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..messages import SeekqaError
from ..records.reply import Ending
from ..records.responses import error_words

FIT_PROMPTS = "add max_length=N,tokenizer=NAME to --metadata, where N is the server's context size"
_REFUSALS = (400, 413, 422)  # the statuses with which servers turn down one request
# Servers have no common code for a prompt that is too long, so their words must tell.
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|is too long|too many tokens|max_model_len|token limit"
    r"|maximum (?:\w+ ){0,2}(?:length|tokens)|max_new_tokens` must be|less than \d+ tokens",
    re.IGNORECASE,
)
_OUT_OF_RANGE = re.compile("too large|exceed|greater|at most|less than|between", re.IGNORECASE)
_STEPS = {
    None: "Check base_url, that the server is up, and `timeout` in --model_args",
    200: "Check base_url, and any proxy or login in between",
    400: f"Check your account and --gen_kwargs. If prompts are too long, {FIT_PROMPTS}",
    401: "Check the API key",
    402: "Check your credit",
    403: "Check the API key",
    404: "Check base_url and the model's name",
    429: "Check your quota",
}


@dataclass(eq=False)
class Failure(Exception):
    status: int | None  # None if no answer came
    words: str
    retry_after: float = 0.0  # seconds
    ending: Ending | None = None

    @classmethod
    def of_response(cls, status: int, text: str, headers: Mapping[str, str]) -> "Failure":
        from urllib3.exceptions import InvalidHeader
        from urllib3.util import Retry

        with suppress(ValueError):
            text = json.loads(text)
        failure = cls(status, f"HTTP {status}: {error_words(text)}")
        wait = headers.get("Retry-After") or "0"
        with suppress(InvalidHeader):  # it may be seconds or a date
            is_number = re.fullmatch(r"\d+(\.\d+)?", wait)
            failure.retry_after = float(wait) if is_number else Retry().parse_retry_after(wait)
        return failure

    @classmethod
    def of_error(cls, error: BaseException) -> "Failure":
        """Of requests, aiohttp or an API's own client."""
        response = getattr(error, "response", None)
        if status := getattr(response, "status_code", None) or getattr(error, "status", None):
            text = getattr(response, "text", None) or getattr(error, "message", "")
            return cls.of_response(status, text, getattr(response, "headers", {}))
        if "Timeout" in type(error).__name__:
            return cls(None, "timed out")
        while error.__context__:  # the outer errors only repeat the address
            error = error.__context__
        return cls(None, error_words(f"{type(error).__name__}: {error}"))

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or (self.may_be_refusal and bool(_TOO_LONG.search(self.words)))

    @property
    def may_be_refusal(self) -> bool:
        """Whether it may belong to its question, as a content filter's does."""
        return self.status in (200, *_REFUSALS, 403, 451, 500)

    @property
    def may_pass(self) -> bool:
        is_final = self.is_too_long or "insufficient_quota" in self.words
        return not is_final and (self.status in (None, 408, 409, 429) or (self.status or 0) >= 500)

    @property
    def is_overload(self) -> bool:
        return self.status in (429, 503, 529) or self.words == "timed out"

    def refused_field(self, fields: Iterable[str]) -> str | None:
        """The one of these that the API names, unless only its value is too large."""
        if self.status not in _REFUSALS or self.is_too_long or _OUT_OF_RANGE.search(self.words):
            return None
        return next((name for name in fields if re.search(rf"\b{name}\b", self.words)), None)

    def as_error(self) -> SeekqaError:
        if self.is_too_long:
            return SeekqaError(
                f"A prompt is too long for the server ({self.words}). To fit them, {FIT_PROMPTS}."
            )
        step = _STEPS.get(
            400 if self.status in _REFUSALS else self.status, "Check the server's log"
        )
        return SeekqaError(
            f"The server does not answer ({self.words}). {step}. Then repeat the command to go on."
        )
