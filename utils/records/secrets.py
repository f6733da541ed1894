"""Keep credentials out of all that a run prints and saves.

lm-eval logs model args and failed requests with their headers, and some servers echo a wrong key.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

_NAMES_A_SECRET = re.compile(
    r"key$|^(?:auth_|access_|hf_|api_)?token$|secret|passw|authorization|cookie|^headers?$",
    re.IGNORECASE,
)
_SHORTEST = 6  # a placeholder such as "EMPTY" or "x" would be found in ordinary text
_HIDDEN = "[hidden]"


class Secrets:
    def __init__(self, *holders: Mapping[str, Any]) -> None:
        """`holders` are model args and HTTP headers."""
        found = {word for holder in holders for word in _secrets_in(holder)}
        self._secrets = sorted(
            (word for word in found - {"Bearer"} if len(word) >= _SHORTEST), key=len, reverse=True
        )

    def hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _HIDDEN)
        return text

    def hide_in(self, args: dict[str, Any]) -> None:
        for key, value in args.items():
            if (shown := self.hidden(str(value))) != str(value):
                args[key] = shown

    def hide_in_logs(self) -> Callable[[], None]:
        """Returns the function that undoes it."""
        stock = logging.getLogRecordFactory()

        def make_record(*args: Any, **options: Any) -> logging.LogRecord:
            record = stock(*args, **options)
            if self.hidden(text := f"{record.msg} {record.args}") != text:
                record.msg, record.args = self.hidden(record.getMessage()), None
            return record

        logging.setLogRecordFactory(make_record if self._secrets else stock)
        return partial(logging.setLogRecordFactory, stock)


def _secrets_in(holder: Mapping[str, Any]) -> Iterator[str]:
    for key, value in holder.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _NAMES_A_SECRET.search(str(key)):
            yield from value.split()  # as in "Bearer KEY"
        elif key == "base_url" and value:
            url = urlsplit(str(value))
            yield url.password or ""
            yield from _secrets_in(dict(pair.partition("=")[::2] for pair in url.query.split("&")))
