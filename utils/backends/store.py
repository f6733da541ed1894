"""Keep whole replies in the database of `--use_cache`, under keys that name the model.

lm-eval keeps only the text, under a key of the request alone. Its entries are left to other tasks.
"""

from dataclasses import asdict
from typing import Any

from lm_eval.api.model import hash_args

from ..records.description import digest
from ..records.reply import Reply


class Store:
    def __init__(self, entries: Any, identity: object) -> None:
        """Without `entries`, it keeps nothing. `identity` is all that is known of the model."""
        self._entries, self._model = entries, digest(identity, 16)

    def get(self, arguments: Any) -> Any:
        """A `Reply`, a log-likelihood, or None."""
        found = None if self._entries is None else self._entries.get(self._key(arguments))
        return Reply(**found) if isinstance(found, dict) else found

    def put(self, arguments: Any, result: Any) -> None:
        is_reply = isinstance(result, Reply)
        if self._entries is not None and not (is_reply and result.error):
            # As a dict, so that the database opens without seekqa.
            self._entries[self._key(arguments)] = asdict(result) if is_reply else result

    def commit(self) -> None:
        if self._entries is not None:
            self._entries.commit()

    def _key(self, arguments: Any) -> str:
        kind = "loglikelihood" if isinstance(arguments[1], str) else "generate_until"
        return f"seekqa:{self._model}:{hash_args(kind, arguments)}"
