"""Short hashes of plain values, which are the same in every process."""

import hashlib
import json


def short_hash(value: object, length: int = 8) -> str:
    """The first `length` hex digits of the sha256 of the value as JSON."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def digest(value: object, length: int = 8) -> str | None:
    """The short hash of a value, or None if the value is empty.

    Free text may hold a secret, so a signature has only its digest.
    """
    if not value:
        return None
    return short_hash(value, length)
