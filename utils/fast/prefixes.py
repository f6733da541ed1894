"""Keep the keys and values of prompts beyond their batch, so that they need not be read again.

A row is one prompt and its reply. A lane is one cache for rows that start alike, and a stack holds
the tensors of several lanes. A batch's stacks are freed when it ends, so what is kept is a copy.
"""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .lanes import Lane, Row, shared_length
from .stack import KeysAndValues, Source, Stack

_CONVERSATIONS_SHARE = 0.5  # of the slots that a batch may take, conversations may keep this much


class Prefix(NamedTuple):
    """The start of a prompt, with its keys and values."""

    tokens: list[int]
    layers: list[KeysAndValues]  # each tensor is (key heads, tokens, head width)

    def source(self, length: int) -> Source:
        """Return a function that gives a layer's keys and values for the first `length` tokens."""

        def first_tokens(layer: int) -> KeysAndValues:
            keys, values = self.layers[layer]
            return KeysAndValues(keys[:, :length], values[:, :length])

        return first_tokens


class KeptPrefixes:
    """The two kinds of prefix that outlive a batch.

    One is *carried* to the next batch, for when a batch ends amid the questions about one paper.
    The others each hold a conversation's latest prompt, which its next turn will extend.
    """

    def __init__(self) -> None:
        self._carried: Prefix | None = None
        # The keys are weak, so a conversation that never gets its next turn is freed with its run.
        self._by_conversation: WeakKeyDictionary[object, Prefix] = WeakKeyDictionary()

    def forget_carried(self) -> None:
        self._carried = None

    def forget_all(self) -> None:
        self._carried = None
        self._by_conversation.clear()

    def has_earlier_turn(self, row: Row) -> bool:
        """Whether the prompt of an earlier turn of the row's conversation is kept."""
        return row.conversation is not None and row.conversation in self._by_conversation

    def candidates(self, row: Row) -> list[Prefix]:
        """Return the prefixes that the row's prompt may start with."""
        prefixes = []
        if self.has_earlier_turn(row):
            prefixes.append(self._by_conversation[row.conversation])
        if self._carried is not None:
            prefixes.append(self._carried)
        return prefixes

    def conversation_tokens(self) -> int:
        """Return how many tokens are kept for all conversations together."""
        return sum(len(prefix.tokens) for prefix in self._by_conversation.values())

    def carry(self, lane: Lane, stack: Stack, following: Row | None) -> None:
        """Keep what the lane's last row shares with `following`, the next batch's first row."""
        shared = 0
        if following is not None:
            shared = shared_length(lane.rows[-1].prompt, following.prompt)
        if shared:
            self._carried = _copy_prefix(stack, lane, len(lane.rows) - 1, shared)
        else:
            self._carried = None

    def keep_conversations(
        self, lanes: list[Lane], stack_of: Mapping[Lane, Stack], room: int
    ) -> None:
        """Keep each prompt that a later turn will extend, in place of its earlier turn's.

        `room` is the most slots that a batch may take. Once the conversations' share of it is full,
        no more are kept. Turns come round in order, so evicting one for another would gain nothing.
        """
        for lane in lanes:
            for row_number, row in enumerate(lane.rows):
                if self.has_earlier_turn(row):
                    del self._by_conversation[row.conversation]
                if not row.goes_on:
                    continue
                if self.conversation_tokens() + len(row.prompt) <= room * _CONVERSATIONS_SHARE:
                    prefix = _copy_prefix(stack_of[lane], lane, row_number, len(row.prompt))
                    self._by_conversation[row.conversation] = prefix


def _copy_prefix(stack: Stack, lane: Lane, row_number: int, length: int) -> Prefix:
    """Copy the first `length` tokens of a row's prompt out of the stack."""
    copy_from = stack.source(lane, lane.prompt_slots[row_number][:length])
    layers = [copy_from(layer) for layer in range(len(stack.layers))]
    return Prefix(lane.rows[row_number].prompt[:length], layers)
