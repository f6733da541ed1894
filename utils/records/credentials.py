"""Keep keys and passwords out of all that is printed or saved."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .model_args import model_name_in
from .urls import HIDDEN, safe_url

_NAMES_A_SECRET = re.compile(
    r"key$|^(?:auth_|access_|hf_|api_)?token$|secret|passw|^auth|credential|cookie|^headers?$",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6  # characters. A placeholder such as "EMPTY" would be found in ordinary text.
_URL_SEPARATOR = re.compile("[/:@?&=#]")


class Secrets:
    """The credentials that a run was given, which it can then find and hide in any text."""

    def __init__(self, *holders: Mapping[str, object]) -> None:
        """`holders` are model args and HTTP headers."""
        candidates: set[str] = set()
        harmless = "Bearer"
        for holder in holders:
            candidates.update(_possible_secrets(holder))
            harmless += f" {model_name_in(holder)}"  # A URL's path may repeat the model's name.
        secrets = [
            word for word in candidates if len(word) >= _SHORTEST_SECRET and word not in harmless
        ]
        # The longest go first, so that a whole URL is replaced before any part of it.
        self._secrets = sorted(secrets, key=len, reverse=True)

    def hidden(self, text: str) -> str:
        """The text with each secret replaced."""
        for secret in self._secrets:
            replacement = safe_url(secret) if "://" in secret else HIDDEN
            text = text.replace(secret, replacement)
        return text

    def hide_in(self, args: dict[str, object], keys: Iterable[str]) -> None:
        """Hide the secrets in the values of `args` that have one of these keys."""
        for key in args.keys() & keys:
            written = str(args[key])
            shown = self.hidden(written)
            if shown != written:
                args[key] = shown

    def without(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of the arguments without those that hold a secret."""
        return {key: value for key, value in args.items() if self.hidden(str(value)) == str(value)}

    def hide_in_logs(self) -> None:
        """Hide the secrets in all that any logger of this process writes from now on."""
        if not self._secrets:
            return
        make_plain_record = logging.getLogRecordFactory()

        def make_record(*args: Any, **options: Any) -> logging.LogRecord:
            record = make_plain_record(*args, **options)
            unformatted = f"{record.msg} {record.args}"
            if self.hidden(unformatted) != unformatted:
                record.msg = self.hidden(record.getMessage())
                record.args = None
            return record

        logging.setLogRecordFactory(make_record)

    @contextmanager
    def hidden_in_logs(self) -> Iterator[None]:
        """Hide the secrets in the logs until the block ends."""
        earlier_factory = logging.getLogRecordFactory()
        self.hide_in_logs()
        try:
            yield
        finally:
            logging.setLogRecordFactory(earlier_factory)


def _possible_secrets(holder: Mapping[str, object]) -> Iterator[str]:
    """The values whose names say that they are secret, and the unusual parts of any URL."""
    for key, value in holder.items():
        if isinstance(value, Mapping):
            yield from _possible_secrets(value)
        elif isinstance(value, str) and _NAMES_A_SECRET.search(str(key)):
            yield from value.split()  # as in "Bearer KEY"
        elif isinstance(value, str) and "://" in value and safe_url(value) != value:
            yield value
            # A server's error may repeat just one part, such as the key in the path.
            safe_parts = _URL_SEPARATOR.split(safe_url(value))
            yield from set(_URL_SEPARATOR.split(value)).difference(safe_parts)
