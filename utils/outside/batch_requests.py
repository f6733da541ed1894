"""Requests for OpenAI's batch API, whose form vLLM's `run-batch` reads too."""

import re

from ..records.generation import Generation, stops_of
from ..records.hashing import digest
from ..records.request import Row

# OpenAI's models that refuse `temperature`. Unlike a run, a batch cannot ask first.
_REASONING_MODEL = re.compile(r"(ft:)?(o\d|gpt-5(?!.*chat))")
_LONGEST_ID = 64  # characters
_ONLY_OF_LM_EVAL = {"do_sample", "max_gen_toks", "until"}


def refused_arguments(model: str) -> list[str]:
    """The generation arguments to leave out. Many models refuse `stop`, and scoring applies it."""
    return ["until", "temperature"] if _REASONING_MODEL.match(model) else ["until"]


def batch_request(row: Row, model: str, generation: Generation) -> Row:
    """The line of a batch file for a row whose prompt is messages. It may have no other field."""
    options: Generation = {"temperature": 0}
    for key in sorted(generation.keys() - _ONLY_OF_LM_EVAL):
        options[key] = generation[key]
    options["max_completion_tokens"] = generation["max_gen_toks"]
    options["stop"] = stops_of(generation) or None  # The API refuses an empty list.

    body = {"model": model, "messages": row["prompt"]}
    body |= {key: value for key, value in options.items() if value is not None}
    return {
        "custom_id": batch_id(row["id"]),
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": body,
    }


def batch_id(question_id: str) -> str:
    """A form of a question's id that every batch API takes: short, and of plain characters."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "-", question_id)
    if plain == question_id and len(plain) <= _LONGEST_ID:
        return plain
    suffix = f"-{digest(question_id)}"  # It keeps two ids apart that have the same plain form.
    return plain[-(_LONGEST_ID - len(suffix)) :] + suffix
