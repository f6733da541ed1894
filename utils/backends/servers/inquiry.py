"""Ask a server what it is, starting from its list of models."""

import re
from collections.abc import Callable
from typing import Any

from ...messages import SeekqaError
from .client import Endpoint
from .failures import OVERLOADS
from .kinds import UNKNOWN_KIND, kind_of
from .kinds.kind import Body, Entry, Stated

# The route at the end of a `base_url`, before any query.
_OPENAI_ROUTE = re.compile(r"(/chat)?/completions/?(?=\?|$)")
_SGLANG_ROUTE = re.compile(r"/generate/?(?=\?|$)")
_ANOTHER_SHAPE = (ValueError, LookupError, TypeError, AttributeError)


class ServerInquiry:
    """Fetches the pages on which a server describes itself."""

    def __init__(self, endpoint: Endpoint, greet: Callable[[], object]) -> None:
        """`greet` sends a tiny request, and waits for its reply."""
        self._endpoint = endpoint
        self._greet = greet
        with_v1 = _SGLANG_ROUTE.sub("/v1/models", endpoint.url)
        self._list_url = _OPENAI_ROUTE.sub("/models", with_v1)

    def models(self) -> list[Entry]:
        """The server's list of models. Empty if it has none."""
        if self._list_url == self._endpoint.url:  # Its route is of no API that has such a list.
            return []
        listed = self._fetch(self._list_url).get("data")
        if not isinstance(listed, list):
            return []
        return [entry for entry in listed if isinstance(entry, dict) and "id" in entry]

    def stated(self, model_name: str | None) -> Stated:
        """What the server says of this model. Nothing, if it does not list it."""
        try:
            entry = _entry_for(model_name, self.models())
            return kind_of(entry, self).describe(entry, self)
        except SeekqaError:
            raise
        except _ANOTHER_SHAPE:
            return Stated(UNKNOWN_KIND)

    def page(self, path: str) -> dict[str, Any]:
        return self._fetch(self._endpoint.at(path))

    def post(self, path: str, body: Body) -> dict[str, Any]:
        return self._fetch(self._endpoint.at(path), body)

    def load_model(self) -> None:
        self._greet()

    def _fetch(self, url: str, body: Body | None = None) -> dict[str, Any]:
        try:
            response = self._endpoint.fetch(url, body)
            if response.status_code in OVERLOADS:  # as while it loads its model
                self._greet()
                response = self._endpoint.fetch(url, body)
            found = response.json()
        except SeekqaError:
            raise
        except (OSError, ValueError):  # If the server is down, the first question will say so.
            return {}
        return found if response.ok and isinstance(found, dict) else {}


def _entry_for(model_name: str | None, entries: list[Entry]) -> Entry:
    """The model's entry in the server's list, as one flat mapping. KeyError if it has none.

    A server that has only one model answers to any name.
    """
    by_name = {_plain_name(entry["id"]): entry for entry in entries}
    own = entries[0] if len(entries) == 1 else by_name[_plain_name(model_name)]
    # An adapter's entry leaves most fields empty, and names its base model's entry as `parent`.
    parent = by_name.get(_plain_name(own.get("parent")), {})
    merged = parent | {key: value for key, value in own.items() if value}
    details: Entry = merged.get("meta", {})
    return merged | details


def _plain_name(name: object) -> str:
    return str(name).lower().removesuffix(":latest")
