"""Requests that only test the backend. Each is one of the run's own, with changes."""

import re
from dataclasses import replace

from ...backends.base import Backend
from ...records.generation import PLACEHOLDER_STOP
from ...records.prompt import Prompt, messages_of, with_messages
from ...records.reply import Reply
from ...records.request import Request

_USUAL_REPLY_LENGTH = 50  # tokens, for a task that sets none


def reply_length_of(request: Request) -> int:
    return int(request.generation.get("max_gen_toks", _USUAL_REPLY_LENGTH))


def probe(backend: Backend, like: Request, prompt: Prompt, reply_length: int) -> Reply:
    """The reply to a request like this one, with another prompt and length, and no stop string."""
    generation = like.generation | {"max_gen_toks": reply_length, "until": [PLACEHOLDER_STOP]}
    if "max_length" in generation:  # which holds an encoder-decoder to its reply length
        generation["max_length"] = reply_length + 1
    changed = replace(
        like,
        prompt=prompt,
        generation=generation,
        results={},
        is_settled=None,
        conversation=None,
        goes_on=False,
    )
    return backend.probe(changed, filler=like)


def without_start(prompt: Prompt, words: int) -> Prompt:
    """The prompt less its first words. Each of a chat's messages keeps at least one."""
    if isinstance(prompt, str):
        return _without_first_words(prompt, words)
    messages = messages_of(prompt)
    for message in messages:
        before = len(message["content"].split())
        if before:
            message["content"] = _without_first_words(message["content"], words)
            words -= before - len(message["content"].split())
        if words == 0:
            break
    return with_messages(prompt, messages)


def _without_first_words(text: str, words: int) -> str:
    """At least the last word stays.

    The case of the first letter is swapped, so that no server has the text in its prefix cache,
    even if no word is removed.
    """
    removed = min(words, len(text.split()) - 1)
    rest = text.split(maxsplit=removed)[-1]
    return re.sub("[A-Za-z]", lambda letter: letter[0].swapcase(), rest, count=1)
