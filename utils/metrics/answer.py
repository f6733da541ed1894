"""Take the answer out of a model's reply."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
# As in <|eot_id|>, <|im_end|>, <|endoftext|>, <end_of_turn>, <turn|> and </s>. Some have wide bars.
END_TOKEN = re.compile(
    r"<[|\uff5c][^<>\s]{0,20}?(?:end|eo[mst]|return)[^<>\s]{0,30}>"
    r"|</s>|<eos>|<end_of_\w+>|<turn\|>|\[EOS\]|\[\|endofturn\|\]",
    re.IGNORECASE,
)


def first_line(reply: str, stop: str | None = None) -> str:
    """The first non-blank line outside `<think>` blocks."""
    return spoken(reply, stop).lstrip().partition("\n")[0].strip()


def line_has_ended(partial_reply: str) -> bool:
    return "\n" in spoken(partial_reply).lstrip()


def spoken(reply: str, stop: str | None = None) -> str:
    """`stop` repeats the task's stop string, which saved replies and some servers leave in."""
    text = _without_closed_thoughts(reply).partition(_OPEN)[0]
    return text.partition(stop)[0] if stop else text


def lenient_lines(reply: str, stop: str | None = None) -> list[str]:
    """The spoken lines, up to any end token that a server left in the text."""
    return END_TOKEN.split(spoken(reply, stop), maxsplit=1)[0].split("\n")


def has_unclosed_thought(reply: str) -> bool:
    return _OPEN in _without_closed_thoughts(reply)


def has_unopened_thought(reply: str) -> bool:
    return _CLOSE in _without_closed_thoughts(reply)


def _without_closed_thoughts(reply: str) -> str:
    # A regular expression would search to the end again from every unclosed tag.
    kept, position = [], 0
    while (start := reply.find(_OPEN, position)) >= 0 and (end := reply.find(_CLOSE, start)) >= 0:
        kept.append(reply[position:start])
        position = end + len(_CLOSE)
    return "".join(kept) + reply[position:]
