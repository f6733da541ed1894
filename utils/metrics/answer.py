"""Take the answer out of a model's reply."""

import re

_CLOSED_THOUGHT = re.compile(r"<think>.*?</think>", re.DOTALL)


def first_line(reply: str, stop: str | None = None) -> str:
    """The first non-blank line outside `<think>` blocks.

    `stop` repeats the task's stop string, which saved replies and some servers leave in.
    """
    text = _spoken(reply)
    if stop:
        text = text.partition(stop)[0]
    return text.lstrip().partition("\n")[0].strip()


def is_settled(partial_reply: str) -> bool:
    """Whether the answer's line has ended, after which no metric of the pack reads on."""
    return "\n" in _spoken(partial_reply).lstrip()


def has_unclosed_thought(reply: str) -> bool:
    return "<think>" in _CLOSED_THOUGHT.sub("", reply)


def has_unopened_thought(reply: str) -> bool:
    return "</think>" in _CLOSED_THOUGHT.sub("", reply)


def _spoken(reply: str) -> str:
    return _CLOSED_THOUGHT.sub("", reply).partition("<think>")[0]
