"""Learn where a model's reasoning ends, so that only what follows it is scored."""

from collections.abc import Callable, Sequence

from ..metrics.answer import TAG, THINK_END, find_reasoning, opened_by, reasoning_end
from ..records.hashing import digest
from ..records.prompt import Prompt
from ..records.reply import Reply


class ReasoningEnd:
    """What ends the reasoning in one run's replies: the user's token, or a marker found in them."""

    def __init__(self, think_end_token: str | int | None) -> None:
        self._given = think_end_token
        self.marker: str | None = None  # such as </think>, once the run has seen it
        self._is_marker_signed = False

    def learn_from_prompt(self, prompt: Prompt) -> None:
        """A chat template that ends in <think> tells the marker before there is any reply."""
        self.marker = opened_by(prompt)

    def learn_from_replies(self, replies: Sequence[Reply]) -> None:
        """Take tags of any name for reasoning, if every reply opens with lines between them.

        That holds for "<plan>\\nSo.\\n</plan>granite", but not for "<b>granite</b> it is".
        """
        texts = [reply.raw_text.lstrip() for reply in replies]
        if not all(TAG.match(text) for text in texts):
            return
        found = find_reasoning(texts)
        if found and all("\n" in text.rpartition(found.end)[0] for text in texts):
            self.marker = found.end

    def set_apart(self, reply: Reply, stops: Sequence[str]) -> Reply:
        """The reply with any finished reasoning moved out of its text."""
        if isinstance(self._given, int):  # The backend has split it, while it still had the ids.
            return reply
        if self._given is not None:
            return reply.after_reasoning(self._given, stops)

        marker = reasoning_end(reply.raw_text) or self.marker
        answer = reply.after_reasoning(marker, stops)
        if answer.reasoning == reply.reasoning:
            return answer
        self.marker = marker
        # To skip a whole <think> block is part of every protocol. Any other marker changes it.
        is_whole_think_block = marker == THINK_END and reply.raw_text.lstrip().startswith("<think>")
        if not is_whole_think_block:
            self._is_marker_signed = True
        return answer.corrected("reasoning")

    def is_cut_off(self, reply: Reply, prompt: Prompt) -> bool:
        """Whether a reply, which has been through `set_apart`, ended inside its reasoning."""
        token = self._given
        # A model that has reasoned before may still answer some questions at once. So the marker's
        # absence counts only in a reply that ran into its limit.
        if token is None and reply.ending == "length":
            token = self.marker
        return reply.is_cut_off(token, prompt)

    def unless_reasoning(self, is_settled: Callable[[str], bool]) -> Callable[[str], bool]:
        """Wrap a scorer's test of a partial reply, so that no line of reasoning settles it."""

        def is_settled_answer(partial_reply: str) -> bool:
            may_be_reasoning = self.marker or reasoning_end(partial_reply)
            return not may_be_reasoning and is_settled(partial_reply)

        return is_settled_answer

    def signed(self) -> str | None:
        """The signature's `think_end_token`: the same hash, whether it was given or found."""
        return digest(self.marker if self._is_marker_signed else self._given)
