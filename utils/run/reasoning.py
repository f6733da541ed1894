"""Learn where a model's reasoning ends, so that only what follows it is scored.

A reply *announces* its reasoning if it opens with a tag such as <think>. Often the chat template
has written that tag, and a reply shows only the marker at the end, such as </think>. One such
marker proves nothing, since a rambling model may write anything. It must recur.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from ..metrics.answer import (
    TAG,
    THINK_END,
    announced_reasoning_end,
    find_reasoning,
    opened_by,
    reasoning_end,
)
from ..records.hashing import digest
from ..records.prompt import Prompt
from ..records.reply import Reply

# A marker that is in no majority of the replies still counts, if it has both of these.
_FEWEST_RECURRENCES = 3
_SMALLEST_SHARE = 0.1


class ReasoningEnd:
    """What ends the reasoning in one run's replies: the user's token, or a marker found in them."""

    def __init__(self, think_end_token: str | int | None, is_thinking_off: bool) -> None:
        self.given = think_end_token
        self.is_thinking_off = is_thinking_off  # by the user's `enable_thinking=false`
        self.marker: str | None = None  # one that ends reasoning even where none was announced
        # If true, the model reasons as a rule. A reply that hits its limit before the end of any
        # reasoning has then been cut off in it.
        self.is_expected = False
        self._signed_marker: str | None = None

    def expect(self, marker: str | None) -> None:
        """Note that the model reasons as a rule, and with which marker, if any, it ends that."""
        self.is_expected = True
        self.marker = marker or self.marker

    def learn_from_prompt(self, prompt: Prompt) -> None:
        """A chat template that ends in <think> tells the marker before there is any reply."""
        marker = opened_by(prompt)
        if marker:
            self.expect(marker)

    def learn_unknown_tags(self, replies: Sequence[Reply]) -> None:
        """Take tags of any name for reasoning, if every reply opens with lines between them.

        That holds for "<plan>\\nSo.\\n</plan>granite", but not for "<b>granite</b> it is".
        """
        texts = [reply.raw_text.lstrip() for reply in replies]
        if not all(TAG.match(text) for text in texts):
            return
        found = find_reasoning(texts)
        if found and all("\n" in text.rpartition(found.end)[0] for text in texts):
            self.expect(found.end)

    def learn_from_replies(self, replies: Sequence[Reply]) -> None:
        """Believe in a marker, or in the user's token, if it recurs in these replies."""
        if self.given is not None:
            reasoned = sum(reply.reasoning is not None for reply in replies)
            if _is_most(reasoned, len(replies)) or _is_common(reasoned, len(replies)):
                self.expect(None)
            return
        markers = Counter(filter(None, map(unannounced_marker, replies)))
        for marker, count in markers.most_common(1):
            if _is_most(count, len(replies)):
                self.expect(marker)
            elif _is_common(count, len(replies)):  # The model reasons only on some questions.
                self.marker = marker

    def set_apart(self, reply: Reply, stops: Sequence[str]) -> Reply:
        """The reply with any finished reasoning moved out of its text."""
        if isinstance(self.given, int):  # The backend has split it, while it still had the ids.
            return reply
        if self.given is not None:
            return reply.after_reasoning(self.given, stops)

        marker = announced_reasoning_end(reply.raw_text) or self.marker
        answer = reply.after_reasoning(marker, stops)
        if answer.reasoning == reply.reasoning:
            return answer
        # To skip a whole <think> block is part of every protocol. Any other marker changes it.
        is_whole_think_block = marker == THINK_END and reply.raw_text.lstrip().startswith("<think>")
        if not is_whole_think_block:
            self._signed_marker = marker
        return answer.corrected("reasoning")

    def is_cut_off(self, reply: Reply, prompt: Prompt) -> bool:
        """Whether a reply ended inside its reasoning."""
        reply = self.set_apart(reply, stops=[])  # It may be older than the marker.
        token = None
        if self.is_expected and reply.ending == "length":
            token = self.marker if self.given is None else self.given
        # If the backend does not say why a reply ended, the user's token is all there is to go by.
        if reply.ending is None and not self.is_thinking_off:
            token = self.given
        return reply.is_cut_off(token, prompt)

    def unless_reasoning(self, is_settled: Callable[[str], bool]) -> Callable[[str], bool]:
        """Wrap a scorer's test of a partial reply, so that no line of reasoning settles it."""

        def is_settled_answer(partial_reply: str) -> bool:
            may_be_reasoning = self.marker or reasoning_end(partial_reply)
            return not may_be_reasoning and is_settled(partial_reply)

        return is_settled_answer

    def signed(self) -> str | None:
        """The signature's `think_end_token`: the same hash, whether it was given or found."""
        return digest(self._signed_marker or self.given)


def unannounced_marker(reply: Reply) -> str | None:
    """A known marker that the reply's text holds, though it did not open with a tag."""
    if announced_reasoning_end(reply.raw_text):
        return None
    return reasoning_end(reply.raw_text)


def _is_most(count: int, total: int) -> bool:
    return count > total / 2


def _is_common(count: int, total: int) -> bool:
    return count >= _FEWEST_RECURRENCES and count >= _SMALLEST_SHARE * total
