"""A server over HTTP: how it is reached, what it says of itself, and what a failure means."""

import json
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import certifi
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ...messages import SeekqaError
from ...records.credentials import Secrets
from ...records.hashing import digest
from ...records.reply import Ending
from ...records.responses import error_words
from ..base import Generation, files_in

FIT_PROMPTS = "add max_length=N,tokenizer=NAME to --metadata, where N is the server's context size"
_OVERLOADS = (429, 503, 529)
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
    422: "Check --gen_kwargs",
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
        return self.status in _OVERLOADS or self.words == "timed out"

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
        step = _STEPS.get(self.status, "Check the server's log")
        return SeekqaError(
            f"The server does not answer ({self.words}). {step}. Then repeat the command to go on."
        )


Post = Callable[[Generation], Awaitable[Any]]  # from a request's body to its response's

_KINDS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp", "library": "ollama"}
_ROUTE = re.compile(r"(?:(?:/chat)?/completions|/generate)/?(?=\?|$)")


class Stated(NamedTuple):
    kind: str | None = None
    window: int | None = None
    source: str | None = None  # the path or Hub name behind the served name
    weights: str | None = None  # a hash of all that it says of them


def ask_what_it_is(api: Any, name: str | None, greet: Callable[[], object]) -> Stated:
    """`api` is lm-eval's backend, and `name` its model. `greet` waits for a first reply."""

    def get(url: str) -> Any:
        fetch = partial(requests.get, headers=api.header, verify=api.verify_certificate, timeout=10)
        if (response := fetch(url)).status_code in _OVERLOADS:  # as while it loads its model
            greet()
            response = fetch(url)
        return response.json()

    listing = _ROUTE.sub(lambda at: "/v1/models" if "gen" in at[0] else "/models", api.base_url)
    with suppress(OSError, json.JSONDecodeError, LookupError, TypeError, AttributeError):
        entries = get(listing)["data"] if listing != api.base_url else []
        by_name = {entry["id"].removesuffix(":latest"): entry for entry in entries}
        own = by_name[str(name).removesuffix(":latest")] if entries[1:] else entries[0]
        kind, root = _KINDS.get(own.get("owned_by")), listing.partition("/v1/")[0]
        # An adapter's entry leaves most to its parent's.
        facts = by_name.get(own.get("parent"), {}) | {key: own[key] for key in own if own[key]}
        facts |= facts.get("meta", {})
        if kind == "llama.cpp":
            with suppress(OSError, ValueError, LookupError):
                props = get(f"{root}/props")
                facts["root"] = props.get("model_path")
                facts["n_ctx"] = props["default_generation_settings"]["n_ctx"]
        if kind == "ollama":  # which tells only of a model that is loaded
            greet()
            loaded = get(f"{root}/api/ps")["models"]
            facts |= next((entry for entry in loaded if own["id"] in entry.values()), {})
        sizes = map(facts.get, ("max_model_len", "n_ctx", "context_length"))
        window = next((size for size in sizes if isinstance(size, int) and size > 0), None)
        source, marks = facts.get("root"), [*map(facts.get, ("n_params", "size", "digest"))]
        marks = [facts.get("digest")] if kind == "ollama" else [source or own["id"], *marks]
        return Stated(kind, window, source, kind and digest([marks, files_in(source)]))
    return Stated()


@asynccontextmanager
async def connect(api: Any, secrets: Secrets) -> AsyncIterator[Post]:
    """With the proxy, certificates and password that lm-eval's `requests` would use."""
    plain = requests.Session()
    prepared = plain.prepare_request(requests.Request("POST", api.base_url))
    found = plain.merge_environment_settings(api.base_url, {}, None, api.verify_certificate, None)
    trusted: Any = certifi.where() if found["verify"] is True else found["verify"]
    where: Any = {"capath" if trusted and Path(trusted).is_dir() else "cafile": trusted}
    is_checked = trusted and api.base_url.startswith("https")
    options: dict[str, Any] = {"ssl": is_checked and ssl.create_default_context(**where)}
    options["proxy"] = requests.utils.select_proxy(api.base_url, found["proxies"])
    url = re.sub("(?<=://)[^/]*@", "", api.base_url)
    password = prepared.headers.get("Authorization")
    timeout, connector = aiohttp.ClientTimeout(api.timeout), aiohttp.TCPConnector(limit=0)

    async def post(body: Generation) -> Any:
        headers = api.header | ({"Authorization": password} if password else {})
        async with session.post(url, json=body, headers=headers, **options) as response:
            text = (await response.read()).decode(errors="replace")
        if response.status == 200:
            with suppress(ValueError):
                return json.loads(text)
        raise Failure.of_response(response.status, secrets.hidden(text), response.headers)

    async with aiohttp.ClientSession(timeout=timeout, connector=connector) as session:
        yield post
