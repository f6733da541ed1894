"""Reach a server over HTTP, with the proxy, certificates and password that lm-eval would use.

lm-eval's backends use `requests`, which takes those from the environment. Many requests at once
need aiohttp, which must be told.
"""

import json
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import certifi
import requests

from ...adapter.model_types import ApiModel
from ...records.credentials import Secrets
from .failures import Failure

Json = Any  # a request's or a response's body, parsed

_LOOKUP_SECONDS = 10


def get(api: ApiModel, url: str) -> requests.Response:
    """Fetch one of the pages on which a server describes itself."""
    return requests.get(
        url, headers=api.header, verify=api.verify_certificate, timeout=_LOOKUP_SECONDS
    )


class Connection:
    """Open connections to the server of one of lm-eval's API backends."""

    def __init__(self, api: ApiModel, secrets: Secrets, session: aiohttp.ClientSession) -> None:
        self._api = api
        self._secrets = secrets
        self._session = session

        plain = requests.Session()
        environment = plain.merge_environment_settings(
            api.base_url, proxies={}, stream=None, verify=api.verify_certificate, cert=None
        )
        self._proxy = requests.utils.select_proxy(api.base_url, environment["proxies"])
        self._ssl = _ssl_context(api.base_url, environment["verify"])

        # A password may stand in the URL or in ~/.netrc. `requests` turns either into a header.
        prepared = plain.prepare_request(requests.Request("POST", api.base_url))
        self._login = prepared.headers.get("Authorization")
        self._url = re.sub("(?<=://)[^/]*@", "", api.base_url)

    async def post(self, body: Json) -> Json:
        """The response's body. Any status but 200, or a body that is no JSON, is a `Failure`."""
        headers = dict(self._api.header)  # A subclass may renew its key as the run goes on.
        if self._login:
            headers["Authorization"] = self._login
        async with self._session.post(
            self._url, json=body, headers=headers, proxy=self._proxy, ssl=self._ssl
        ) as response:
            text = (await response.read()).decode(errors="replace")
        if response.status == HTTPStatus.OK:
            with suppress(ValueError):
                return json.loads(text)
        raise Failure.of_response(response.status, self._secrets.hidden(text), response.headers)


@asynccontextmanager
async def connect(api: ApiModel, secrets: Secrets) -> AsyncIterator[Connection]:
    timeout = aiohttp.ClientTimeout(total=api.timeout)
    unlimited = aiohttp.TCPConnector(limit=0)  # The sender decides how many requests are open.
    async with aiohttp.ClientSession(timeout=timeout, connector=unlimited) as session:
        yield Connection(api, secrets, session)


def _ssl_context(url: str, verify: bool | str | None) -> ssl.SSLContext | bool:
    """aiohttp's form of `verify`, which is a switch, or the path of the certificates to trust."""
    if not verify or not url.startswith("https"):
        return False
    trusted = certifi.where() if verify is True else verify
    if Path(trusted).is_dir():
        return ssl.create_default_context(capath=trusted)
    return ssl.create_default_context(cafile=trusted)
