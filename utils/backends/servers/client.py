"""Reach a server over HTTP, with the proxy, certificates and password that lm-eval would use.

lm-eval's backends use `requests`, which takes those from the environment. Many requests at once
need aiohttp, which must be told.
"""

import json
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import certifi
import requests
from yarl import URL

from ...adapter.model_types import ApiModel
from ...records.credentials import Secrets
from .failures import Failure, status_inside

Json = Any  # a request's or a response's body, parsed

_LOOKUP_SECONDS = 30
_KEEPS_THE_BODY = (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)
_MOST_REDIRECTS = 5
_FROM_VERSION_ON = re.compile(r"(/v1)?((/chat)?/completions|/generate)/?(\?.*)?$")


@dataclass(frozen=True)
class Endpoint:
    """A server's address, and what each request to it needs."""

    url: str  # with the route to which questions go
    # A function, since a user's class may renew its key as the run goes on.
    headers: Callable[[], Mapping[str, str]]
    verify: bool = True  # whether its certificate is checked
    timeout: float = _LOOKUP_SECONDS

    @classmethod
    def of(cls, api: ApiModel) -> "Endpoint":
        return cls(api.base_url, lambda: api.header, api.verify_certificate, api.timeout)

    def at(self, path: str) -> str:
        """The URL of a path that starts at the server's root, as `/props` does."""
        return _FROM_VERSION_ON.sub("", self.url, count=1) + path

    def fetch(self, url: str, body: Json = None) -> requests.Response:
        """Get a page, or post a small body to it.

        It follows no redirect, which would take the key.
        """
        return requests.request(
            "GET" if body is None else "POST",
            url,
            json=body,
            headers=self.headers(),
            verify=self.verify,
            timeout=_LOOKUP_SECONDS,
            allow_redirects=False,
        )


class Connection:
    """Open connections to one server."""

    def __init__(
        self, endpoint: Endpoint, secrets: Secrets, session: aiohttp.ClientSession
    ) -> None:
        self._endpoint = endpoint
        self._secrets = secrets
        self._session = session

        plain = requests.Session()
        environment = plain.merge_environment_settings(
            endpoint.url, proxies={}, stream=None, verify=endpoint.verify, cert=None
        )
        self._proxy = requests.utils.select_proxy(endpoint.url, environment["proxies"])
        self._ssl = _ssl_context(endpoint.url, environment["verify"])

        # A password may stand in the URL or in ~/.netrc. `requests` turns either into a header.
        prepared = plain.prepare_request(requests.Request("POST", endpoint.url))
        self._login = prepared.headers.get("Authorization")

    async def post(self, body: Json, path: str | None) -> Json:
        """The response's body. Any status but 200, or a body that is no JSON, is a `Failure`.

        Without a `path`, the request goes to the endpoint's own route.
        """
        url = self._endpoint.url if path is None else self._endpoint.at(path)
        response, text = await self._post_following_redirects(URL(url).with_user(None), body)
        status = response.status
        if status == HTTPStatus.OK:
            with suppress(ValueError):
                parsed = json.loads(text)
                status = status_inside(parsed) or status
                if status == HTTPStatus.OK:
                    return parsed
        raise Failure.of_response(status, self._secrets.hidden(text), response.headers)

    async def _post_following_redirects(
        self, url: URL, body: Json
    ) -> tuple[aiohttp.ClientResponse, str]:
        """The last response, and its text.

        No header follows a redirect to another origin. aiohttp would hold back only
        `Authorization`, and hand on a key under any other name, such as `x-api-key`.
        """
        headers = dict(self._endpoint.headers())
        if self._login:
            headers["Authorization"] = self._login
        for _ in range(_MOST_REDIRECTS + 1):
            async with self._session.post(
                url,
                json=body,
                headers=headers,
                proxy=self._proxy,
                ssl=self._ssl,
                allow_redirects=False,
            ) as response:
                text = (await response.read()).decode(errors="replace")
            if response.status not in _KEEPS_THE_BODY or "Location" not in response.headers:
                break
            target = url.join(URL(response.headers["Location"]))
            if target.origin() != url.origin():
                headers = {}
            url = target
        return response, text


@asynccontextmanager
async def connect(endpoint: Endpoint, secrets: Secrets) -> AsyncIterator[Connection]:
    timeout = aiohttp.ClientTimeout(total=endpoint.timeout)
    unlimited = aiohttp.TCPConnector(limit=0)  # The sender decides how many requests are open.
    async with aiohttp.ClientSession(timeout=timeout, connector=unlimited) as session:
        yield Connection(endpoint, secrets, session)


def _ssl_context(url: str, verify: bool | str | None) -> ssl.SSLContext | bool:
    """aiohttp's form of `verify`, which is a switch, or the path of the certificates to trust."""
    if not verify:
        return False
    if not url.startswith("https"):  # Only a redirect could need it, so nothing is loaded for that.
        return True
    trusted = certifi.where() if verify is True else verify
    if Path(trusted).is_dir():
        return ssl.create_default_context(capath=trusted)
    return ssl.create_default_context(cafile=trusted)
