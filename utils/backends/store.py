"""Keep whole replies in the database of `--use_cache`, under keys that name the model.

lm-eval keeps only the text, under a key of the request alone. Its entries are left to other tasks.
"""

from dataclasses import asdict, replace
from typing import Any

from ..records.description import digest
from ..records.reply import Reply
from .base import Backend
from .internals import cache_entries, stock_cache_key

_OWNER = "seekqa:owner"  # the model that is taken to have made the entries that name none


class ReplyCache:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._entries = backend, cache_entries(backend.evaluation.call.lm)
        self.is_in_use = self._entries is not None
        self._model = digest(backend.identity(), 16) if self.is_in_use else None
        if self.is_in_use and not (backend.model_name() or backend.given.args.get("model_name")):
            backend.warn(
                "This model has no name, so --use_cache cannot tell its replies from another "
                "unnamed model's. Give it one with the setting model_name."
            )

    def get(self, kind: str, arguments: Any) -> Any:
        """A `Reply`, a log-likelihood, or None."""
        if not self.is_in_use:
            return None
        if (found := self._entries.get(self._key(kind, arguments))) is not None:
            return Reply(**found) if isinstance(found, dict) else found
        return self._of_earlier_release(kind, arguments)

    def put(self, kind: str, arguments: Any, result: Any) -> None:
        is_reply = isinstance(result, Reply)
        if self.is_in_use and not (is_reply and result.error):
            # As a dict, so that the database opens without seekqa.
            self._entries[self._key(kind, arguments)] = asdict(result) if is_reply else result

    def commit(self) -> None:
        if self.is_in_use:
            self._entries.commit()

    def _key(self, kind: str, arguments: Any) -> str:
        return f"seekqa:{self._model}:{stock_cache_key(kind, arguments)}"

    def _of_earlier_release(self, kind: str, arguments: Any) -> Any:
        """Its entries name no model, so they serve the first one that resumes from them."""
        found, backend = self._entries.get(stock_cache_key(kind, arguments)), self._backend
        if found is None or (backend.is_api and found == ""):  # a failed request was kept as ""
            return None
        if self._entries.setdefault(_OWNER, self._model) != self._model:
            return None
        backend.warn(
            "The cache has replies that do not say which model gave them. They are taken to be "
            "this model's, and no other gets them. If that is wrong, give --use_cache a new path."
        )
        if kind != "generate_until":
            return found
        # A backend that has think_end_token kept only what follows it.
        was_split = getattr(backend.lm, "think_end_token", None) is not None and (
            f"seekqa:unfinished:{digest([found], 32)}" not in self._entries
        )
        return replace(backend.reply_of(found), reasoning="" if was_split else None)
