"""The one-line signature that says how a score was made: `task|key:value|...`."""

import hashlib
import json
from collections.abc import Mapping

# The version of what the pack adds to lm-eval's results and samples files.
RUN_FORMAT = 1


def format_signature(task: str, fields: Mapping[str, object]) -> str:
    return "|".join([task, *(f"{key}:{_word(value)}" for key, value in fields.items())])


def parse_signature(signature: str) -> dict[str, str]:
    pairs = (part.partition(":") for part in signature.split("|")[1:])
    return {key: value for key, _, value in pairs}


def digest(value: object) -> str | None:
    """Free text may hold a secret or a line break, so a signature has only its hash."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8] if value else None


def _word(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)
