"""Ask a server what it is, starting from its list of models."""

import re
from collections.abc import Callable

from ...adapter.model_types import ApiModel
from ...messages import SeekqaError
from . import client
from .client import Json
from .failures import OVERLOADS
from .kinds import UNKNOWN_KIND, Entry, Stated, kind_of

# The route at the end of a `base_url`, before any query.
_OPENAI_ROUTE = re.compile(r"(/chat)?/completions/?(?=\?|$)")
_SGLANG_ROUTE = re.compile(r"/generate/?(?=\?|$)")
# A server may have no such page, or one of any other shape.
_NO_ANSWER = (OSError, ValueError, LookupError, TypeError, AttributeError)


class ServerInquiry:
    """Fetches the pages on which the server of an API backend describes itself."""

    def __init__(self, api: ApiModel, greet: Callable[[], object]) -> None:
        """`greet` sends a tiny request, and waits for its reply."""
        self._api = api
        self._greet = greet
        with_v1 = _SGLANG_ROUTE.sub("/v1/models", api.base_url)
        self._list_url = _OPENAI_ROUTE.sub("/models", with_v1)

    def stated(self, model_name: str | None) -> Stated:
        """What the server says of this model. Nothing, if it has no list or cannot be read."""
        if self._list_url == self._api.base_url:  # Its route is of no API that has such a list.
            return Stated(UNKNOWN_KIND)
        try:
            entry = _entry_for(model_name, self._fetch(self._list_url)["data"])
            return kind_of(entry).describe(entry, self)
        except SeekqaError:
            raise
        except _NO_ANSWER:
            return Stated(UNKNOWN_KIND)

    def page(self, path: str) -> Json:
        root = self._list_url.partition("/v1/")[0]
        return self._fetch(root + path)

    def load_model(self) -> None:
        self._greet()

    def _fetch(self, url: str) -> Json:
        response = client.get(self._api, url)
        if response.status_code in OVERLOADS:  # as while it loads its model
            self._greet()
            response = client.get(self._api, url)
        return response.json()


def _entry_for(model_name: str | None, entries: list[Entry]) -> Entry:
    """The model's entry in the server's list, as one flat mapping.

    A server that has only one model answers to any name.
    """
    by_name = {entry["id"].removesuffix(":latest"): entry for entry in entries}
    own = entries[0] if len(entries) == 1 else by_name[str(model_name).removesuffix(":latest")]
    # An adapter's entry leaves most fields empty, and names its base model's entry as `parent`.
    parent = by_name.get(own.get("parent"), {})
    merged = parent | {key: value for key, value in own.items() if value}
    details: Entry = merged.get("meta", {})
    return merged | details
