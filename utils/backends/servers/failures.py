"""A request that a server did not answer, and what that failure means."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ...messages import SeekqaError
from ...records.reply import Ending, Reply
from ...records.responses import error_words

FIT_PROMPTS = "add max_length=N to --metadata, where N is the server's context size"
OVERLOADS = (429, 503, 529)  # the statuses of a server that has too much to do
_TIMED_OUT = "timed out"
_BAD_REQUESTS = (400, 413, 422)
# The statuses that may be meant for one prompt alone. Content filters use all of these, and a
# status of 200 here is a response without a reply in it.
_POSSIBLE_REFUSALS = (200, *_BAD_REQUESTS, 403, 451, 500)
# No answer at all, a timeout, a conflict and a rate limit. Any status from 500 on may pass too.
_PASSING = (None, 408, 409, 429)

# Servers have no common code for a prompt that is too long, so their words must tell. Examples:
# "maximum context length is 600 tokens", "`inputs` must have less than 600 tokens".
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|is too long|too many tokens|max_model_len|token limit"
    r"|maximum (?:\w+ ){0,2}(?:length|tokens)|max_new_tokens` must be|less than \d+ tokens",
    re.IGNORECASE,
)
# The window in such words: "context size (512 tokens)", "700 tokens > 600 maximum".
_WINDOW = re.compile(
    r"(?:context[ _](?:length|size|window)|max_model_len|n_ctx|allowed|less than|must be <=)"
    r"\W*(?:is|of)?\W*(\d{2,})|> (\d+) maximum",
    re.IGNORECASE,
)
# Words for a field that is known but has a wrong value, as in "max_tokens is too large".
_OUT_OF_RANGE = re.compile("too large|exceed|greater|at most|less than|between", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile("invalid model|unknown model|model name|is pinned to", re.IGNORECASE)
_REMEDIES = {
    None: "Check base_url, that the server is up, and `timeout` in --model_args",
    200: "Check base_url, and any proxy or login in between",
    400: f"Check your account and --gen_kwargs. If prompts are too long, {FIT_PROMPTS}",
    401: "Check the API key",
    402: "Check your credit",
    403: "Check the API key",
    404: "Check base_url and the model's name",
    422: "Check --gen_kwargs",
    429: "Check your quota",
}


@dataclass(eq=False)
class Failure(Exception):
    """One failed attempt at a request."""

    status: int | None  # HTTP's; None if no answer came
    words: str  # the server's own, or the error's
    retry_after: float = 0.0  # the seconds that the server asked us to wait
    ending: Ending | None = None  # for a response that says why it has no reply
    # An empty reply with no count of tokens. If the server never counts, the model may have given
    # it.
    empty_reply: Reply | None = None

    @classmethod
    def of_response(cls, status: int, text: str, headers: Mapping[str, str]) -> "Failure":
        body: object = text
        with suppress(ValueError):
            body = json.loads(text)
        return cls(status, f"HTTP {status}: {error_words(body)}", _seconds_to_wait(headers))

    @classmethod
    def of_error(cls, error: BaseException) -> "Failure":
        """The failure behind an error of requests, of aiohttp or of an API's own client."""
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None) or getattr(error, "status", None)
        if status:
            text = getattr(response, "text", None) or getattr(error, "message", "")
            return cls.of_response(status, str(text), getattr(response, "headers", {}))
        if "Timeout" in type(error).__name__:
            return cls(None, _TIMED_OUT)
        while error.__context__:  # The outer errors only repeat the address.
            error = error.__context__
        return cls(None, error_words(f"{type(error).__name__}: {error}"))

    @property
    def is_too_long(self) -> bool:
        """Whether the server says that the prompt does not fit its window."""
        if self.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return True
        return self.may_be_refusal and bool(_TOO_LONG.search(self.words))

    @property
    def window(self) -> int | None:
        """The window that the server names, if it says that the prompt is too long."""
        named = _WINDOW.search(self.words) if self.is_too_long else None
        return int(named[1] or named[2]) if named else None

    @property
    def may_be_refusal(self) -> bool:
        """Whether the cause may lie in this one prompt, as when a content filter turns it down."""
        return self.status in _POSSIBLE_REFUSALS

    @property
    def may_pass(self) -> bool:
        """Whether the same request may work after a pause."""
        if self.is_too_long or "insufficient_quota" in self.words:
            return False
        if self.retry_after or self.status in _PASSING:
            return True
        return (self.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def is_server_error(self) -> bool:
        """Whether it has status 500, which servers give both for a crash and for a refusal."""
        return self.status == HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def is_rate_limit(self) -> bool:
        return self.status == HTTPStatus.TOO_MANY_REQUESTS or self.retry_after > 0

    @property
    def is_timeout(self) -> bool:
        return self.words == _TIMED_OUT

    @property
    def is_overload(self) -> bool:
        """Whether fewer requests at once might help."""
        return self.status in OVERLOADS or self.is_timeout

    def refused_field(self, fields: Iterable[str]) -> str | None:
        """Which of a request's fields the server does not take at all, if it names one.

        "Unsupported parameter: 'stop'" names `stop`. "max_tokens is too large" names no field in
        this sense, since only the value is wrong.
        """
        if self.status not in _BAD_REQUESTS or self.is_too_long or _OUT_OF_RANGE.search(self.words):
            return None
        for name in fields:
            if re.search(rf"\b{name}\b", self.words):
                return name
        return None

    @property
    def remedy(self) -> str:
        if _UNKNOWN_MODEL.search(self.words):  # Some servers give status 400 for it.
            return _REMEDIES[404]
        return _REMEDIES.get(self.status, "Check the server's log")

    def as_error(self, remedy: str | None = None) -> SeekqaError:
        """The error that ends a run, with the server's words and this remedy or the usual one."""
        if self.is_too_long:
            return SeekqaError(
                f"A prompt is too long for the server ({self.words}). To fit them, {FIT_PROMPTS}."
            )
        return SeekqaError(
            f"The server does not answer ({self.words}). {remedy or self.remedy}. "
            "Then repeat the command to go on."
        )


def status_inside(body: object) -> int | None:
    """The status of an error that comes inside a response with status 200.

    A proxy such as OpenRouter has already sent that status when its provider fails.
    """
    match body:
        case {"error": {"code": code}} | {"choices": [{"error": {"code": code}}]}:
            return int(code) if re.fullmatch(r"[45]\d\d", str(code)) else None
    return None


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    """Read `Retry-After`, which is a number of seconds or a date."""
    value = headers.get("Retry-After") or "0"
    if re.fullmatch(r"\d+(\.\d+)?", value):  # urllib3 takes no fractions, which some servers send.
        return float(value)
    try:
        return Retry().parse_retry_after(value)
    except InvalidHeader:
        return 0.0
