"""Divide the reading of a batch's prompts into forward passes.

A lane is one cache for rows (prompts) that start alike, and a slot holds one token of it. Short
lanes are packed into one pass, and a long one may be spread over several.
"""

from typing import NamedTuple

from .costs import Costs
from .lanes import Lane
from .stack import Source

# Copying a prompt's start saves reading it, but the rest then needs a mask, which is slower. So a
# start is read again if the prompt is more than this many times as long, as with a shared "Title:".
_WORTH_COPYING = 32


class KnownStart(NamedTuple):
    """The first tokens of a lane, whose keys and values can be copied and need not be read."""

    length: int
    source: Source | None


NOTHING_KNOWN = KnownStart(length=0, source=None)


class Piece(NamedTuple):
    """A range of one lane's slots, which is read with one call of attention in each layer."""

    lane: Lane
    slots: range
    source: Source | None  # if set, the slots before the range must first be copied from it


class PassPlanner:
    """Takes lanes in order, and collects in `passes` the pieces of each forward pass."""

    def __init__(self, costs: Costs, sliding_window: float) -> None:
        self._costs = costs
        self._sliding_window = sliding_window  # infinite if the model has none
        self.passes: list[list[Piece]] = []
        self._start_pass()

    def add(self, lane: Lane, known: KnownStart) -> None:
        """Plan the reading of all of a lane's prompt slots."""
        first_prompt_length = len(lane.rows[0].prompt)
        knows_little = known.length * _WORTH_COPYING < first_prompt_length
        # A prompt that is longer than the sliding window needs a mask in any case.
        if knows_little and first_prompt_length <= self._sliding_window:
            self._add_whole(lane, first_prompt_length)
            self._add_in_pieces(lane, first_prompt_length, source=None)
        else:
            self._add_in_pieces(lane, known.length, known.source)

    def _add_whole(self, lane: Lane, length: int) -> None:
        """Add the lane's first prompt as one piece, however long it is.

        In one piece it needs no mask, and so it can take the fastest kernel of attention.
        """
        if self.passes[-1] and length > self._room:
            self._start_pass()
        self._add_piece(Piece(lane, range(length), source=None))

    def _add_in_pieces(self, lane: Lane, start: int, source: Source | None) -> None:
        """Add the lane's prompt slots from `start` on. `source` has those before it, if given."""
        while start < len(lane.tokens):
            if self._room <= 0:
                self._start_pass()
            length = min(self._room, self._costs.attend_tokens, len(lane.tokens) - start)
            self._add_piece(Piece(lane, range(start, start + length), source))
            start += length
            source = None  # the first piece has copied it

    def _add_piece(self, piece: Piece) -> None:
        self.passes[-1].append(piece)
        self._room -= len(piece.slots)

    def _start_pass(self) -> None:
        self.passes.append([])
        self._room = self._costs.read_tokens  # how many more tokens the latest pass may take
