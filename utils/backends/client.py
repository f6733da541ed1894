"""A server over HTTP: how it is reached, and what it says of itself."""

import json
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import certifi
import requests

from ..records.credentials import Secrets
from ..records.description import digest
from .base import Generation, files_in
from .failures import Failure

Post = Callable[[Generation], Awaitable[Any]]  # from a request's body to its response's

_KINDS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp", "library": "ollama"}
_ROUTE = re.compile(r"(?:(?:/chat)?/completions|/generate)/?(?=\?|$)")


class Stated(NamedTuple):
    kind: str | None = None
    window: int | None = None
    source: str | None = None  # the path or Hub name behind the served name
    weights: str | None = None  # a hash of all that it says of them


def ask_what_it_is(api: Any, name: str | None, load_model: Callable[[], object]) -> Stated:
    """`api` is lm-eval's backend, and `name` the model that is asked for."""

    def get(url: str) -> Any:
        verify = api.verify_certificate
        return requests.get(url, headers=api.header, verify=verify, timeout=10).json()

    listing = _ROUTE.sub(lambda at: "/v1/models" if "gen" in at[0] else "/models", api.base_url)
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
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
            load_model()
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
    url, password = (
        re.sub("(?<=://)[^/]*@", "", api.base_url),
        prepared.headers.get("Authorization"),
    )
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
