"""Take the answer out of a model's reply, and notice any reasoning before it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_OPEN, THINK_END = "<think>", "</think>"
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
    return THINK_END in _without_closed_thoughts(reply)


def _without_closed_thoughts(reply: str) -> str:
    # A regular expression would search to the end again from every unclosed tag.
    kept, position = [], 0
    while (start := reply.find(_OPEN, position)) >= 0 and (
        end := reply.find(THINK_END, start)
    ) >= 0:
        kept.append(reply[position:start])
        position = end + len(THINK_END)
    return "".join(kept) + reply[position:]


TAG = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Za-z_]{2,40}\]|\u25c1/?\w+\u25b7")
_NAMES_THOUGHT = re.compile(r"think|thought|reason", re.IGNORECASE)
# gpt-oss's format has channels and no pair of tags: with its special tokens, and without them.
_CHANNELS = {
    re.compile(r"\s*<\|channel\|>analysis"): "<|channel|>final<|message|>",
    re.compile(r"\s*analysis(?=[A-Z])|(?s:.*?)assistantfinal"): "assistantfinal",
}


class Reasoning(NamedTuple):
    end: str  # the text after which the answer stands
    finished: set[int]  # the places of the replies that reach it
    unfinished: set[int]


def find_reasoning(replies: Sequence[str]) -> Reasoning | None:
    for start, end in _CHANNELS.items():
        if opened := {place for place, reply in enumerate(replies) if start.match(reply)}:
            return _split(replies, opened, end)
    openers = [found[0] if (found := TAG.match(reply.lstrip())) else "" for reply in replies]
    for tag, count in Counter(filter(None, openers)).most_common():
        opened = {place for place, opener in enumerate(openers) if opener == tag}
        name = tag + re.split(r"\W", replies[min(opened)].lstrip()[len(tag) :], maxsplit=1)[0]
        is_named = _NAMES_THOUGHT.search(name) and not _is_closing(tag)  # as in <|channel>thought
        if is_named or 2 * count > len(replies):
            if closer := _closer(tag, [replies[place].strip()[len(tag) :] for place in opened]):
                return _split(replies, opened, closer)
            if is_named:
                return _split(replies, opened, usual_closer(tag))
    # A chat template may have opened the block, so that replies hold only its end.
    tags = (tag for reply in replies for tag in set(TAG.findall(reply)))
    ends = Counter(tag for tag in tags if _NAMES_THOUGHT.search(tag) and _is_closing(tag))
    for end, _ in ends.most_common(1):
        return Reasoning(end, {place for place, reply in enumerate(replies) if end in reply}, set())
    return None


def mentions_reasoning(text: str) -> bool:
    """Whether a chat template, or a list of special tokens, has a tag that may mark reasoning."""
    return any(_NAMES_THOUGHT.search(tag) or "channel" in tag for tag in TAG.findall(text))


def opened_by(prompt: object) -> str | None:
    """The tag that would close a block of reasoning with which the prompt ends."""
    tail = prompt.rstrip()[-45:] if isinstance(prompt, str) else ""  # not a chat API's messages
    tag = next((tag for tag in TAG.findall(tail) if tail.endswith(tag)), "")
    return usual_closer(tag) if _NAMES_THOUGHT.search(tag) and not _is_closing(tag) else None


def reasoning_end(reply: str) -> str | None:
    """The known marker that ends this reply's reasoning, or would end it."""
    for start, end in _CHANNELS.items():
        if start.match(reply):
            return end
    for tag in TAG.finditer(reply):
        if _NAMES_THOUGHT.search(tag[0]) or reply.startswith("<|channel>thought", tag.start()):
            is_first = not reply[: tag.start()].strip()
            return tag[0] if _is_closing(tag[0]) else usual_closer(tag[0]) if is_first else None
    return None


def announced_reasoning_end(reply: str) -> str | None:
    """The same, but only for a reply that opens with a tag or with gpt-oss's first channel."""
    start = reply.lstrip()
    return reasoning_end(reply) if TAG.match(start) or start.startswith("analysis") else None


def opens_reasoning(reply: str) -> bool:
    """Whether the reply starts a block of reasoning and does not close it."""
    return has_unclosed_thought(reply) or (reasoning_end(reply) or "") not in reply


def usual_closer(tag: str) -> str:
    for opening, closing in (("begin", "end"), ("start", "end"), ("START", "END")):
        if opening in tag:
            return tag.replace(opening, closing)
    if tag.startswith("<|") and not tag.endswith("|>"):
        return f"<{tag[2:-1]}|>"
    return f"{tag[0]}/{tag[1:]}"


def _is_closing(tag: str) -> bool:
    return "/" in tag or "end" in tag.lower()


def _closer(opener: str, rests: list[str]) -> str | None:
    """The tag that ends the block. If no text follows it, the block wraps the answer instead."""
    followed = Counter(
        tag for rest in rests for tag in set(TAG.findall(rest)) if rest.rpartition(tag)[2].strip()
    )
    del followed[opener]
    if (usual := usual_closer(opener)) in followed and "answer" not in opener.lower():
        return usual
    if "answer" in opener.lower() or any(usual in rest for rest in rests):
        return None
    return next((tag for tag, count in followed.most_common(1) if 2 * count > len(rests)), None)


def _split(replies: Sequence[str], opened: set[int], end: str) -> Reasoning:
    finished = {place for place in opened if end in replies[place]}
    return Reasoning(end, finished, opened - finished)
