"""Ask the user's server for its window, and explain a request that it refuses."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ....messages import SeekqaError

_SECONDS_TO_ANSWER = 10
_TOO_LONG = (400, 413, 422)  # the statuses with which servers refuse a long prompt


def served_window(lm: Any) -> int | None:
    """The `max_model_len` that vLLM states for each model. None if the server does not say."""
    import requests

    url, found = re.subn(r"(?:/chat)?/completions/?(?=\?|$)", "/models", str(lm.base_url))
    if not found:
        return None
    try:
        options = {"headers": lm.header, "verify": lm.verify_certificate}
        entries = requests.get(url, timeout=_SECONDS_TO_ANSWER, **options).json()["data"]
        by_id = {entry["id"]: entry for entry in entries}
        own = by_id[lm.model] if len(entries) > 1 else entries[0]
        size = own.get("max_model_len") or by_id[own["parent"]]["max_model_len"]  # of an adapter
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return size if isinstance(size, int) and size > 0 else None


@contextmanager
def explaining_refusals() -> Iterator[None]:
    from aiohttp import ClientResponseError
    from requests import HTTPError

    try:
        yield
    except HTTPError as error:
        raise _refusal(getattr(error.response, "status_code", None)) from None
    except ClientResponseError as error:
        raise _refusal(error.status) from None


def _refusal(status: int | None) -> SeekqaError:
    """The libraries' own messages have the URL, and so any password in it."""
    advice = (
        " If a prompt was too long, add max_length=N (the server's context size) and "
        "tokenizer=NAME to --metadata, so that prompts are fitted to it."
    )
    return SeekqaError(
        f"The server refused a request with HTTP {status}; its reason is in the log above."
        f"{advice if status in _TOO_LONG else ''} With --use_cache, a repeated command keeps the "
        "replies so far."
    )
