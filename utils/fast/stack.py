"""The tensors that hold the keys and values of lanes, and the rule for who may attend to what.

A lane is one cache for rows (prompts) that start alike, and a slot holds one token of it. A stack
is lanes padded to one size. A lane's *place* is its index in the stack.

Each slot has three *labels*: the first row that sees it, the last row that sees it, and the token's
position in those rows. Two numbers are enough for the rows, since a lane's rows are sorted by
prompt, and so those that share a token are neighbours.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from .lanes import ALIGNMENT, Lane

# The labels of a slot of padding. Its first row comes after its last, so no row sees it.
_PADDING_LABELS = (1, 0, 0)


class KeysAndValues(NamedTuple):
    """One layer's keys and values for some tokens."""

    keys: Tensor
    values: Tensor


# Given a layer's index, it returns the keys and values of some tokens that the model has already
# read, each as (key heads, tokens, head width).
Source = Callable[[int], KeysAndValues]


class Stack:
    """Lanes padded to one size, so that one call of attention serves them all."""

    def __init__(self, lanes: list[Lane]) -> None:
        self.lanes = lanes
        self.size = aligned(max(lane.size for lane in lanes))
        # For each layer, two tensors of (lanes, key heads, slots, head width). See `layer`.
        self.layers: list[KeysAndValues] = []
        # (3 labels, lanes, slots)
        self.labels = torch.tensor(_PADDING_LABELS)[:, None, None].repeat(1, len(lanes), self.size)
        for place, lane in enumerate(lanes):
            _write_labels(lane, self.labels[:, place])

    def layer(self, index: int, like: KeysAndValues) -> KeysAndValues:
        """Return a layer's tensors. They are made when the first forward pass reaches the layer.

        Only then are their shape, type and device known. They come from `like`, which has two
        tensors of (key heads, tokens, head width).
        """
        if index == len(self.layers):
            self.layers.append(KeysAndValues(self._zeros(like.keys), self._zeros(like.values)))
        return self.layers[index]

    def _zeros(self, like: Tensor) -> Tensor:
        key_heads, _, head_width = like.shape
        return like.new_zeros(len(self.lanes), key_heads, self.size, head_width)

    def source(self, lane: Lane, slots: Sequence[int]) -> Source:
        """Return a function that copies these slots of a lane, out of whichever layer it is given.

        The slots need not be filled until it is called.
        """
        place = self.lanes.index(lane)
        # The cache makes it one copy to the device, and not one for each layer.
        slots_on = cache(torch.tensor(slots, dtype=torch.long).to)

        def copy_from(layer: int) -> KeysAndValues:
            keys, values = self.layers[layer]
            index = slots_on(keys.device)
            return KeysAndValues(keys[place][:, index], values[place][:, index])

        return copy_from

    def drop(self, lane: Lane) -> None:
        """Remove a finished lane. The last lane takes its place, so those in use stay together."""
        place = self.lanes.index(lane)
        last = len(self.lanes) - 1
        if place != last:
            self.lanes[place] = self.lanes[last]
            self.labels[:, place] = self.labels[:, last]
            for keys, values in self.layers:
                keys[place] = keys[last]
                values[place] = values[last]
        self.lanes.pop()


def _write_labels(lane: Lane, labels: Tensor) -> None:
    """Label the slots that the lane's rows use. `labels` is (3 labels, slots)."""
    first_row, last_row, position = labels
    # A prompt slot starts beyond every row, and each row that sees it lowers that to its number.
    first_row[: len(lane.tokens)] = len(lane.rows)
    for number, prompt_slots in enumerate(lane.prompt_slots):
        reply_slots = lane.reply_slots(number)
        row_slots = torch.tensor([*prompt_slots, *reply_slots])
        first_row[row_slots] = first_row[row_slots].clamp(max=number)
        first_row[torch.tensor(reply_slots)] = number
        last_row[row_slots] = number
        position[row_slots] = torch.arange(len(row_slots))


def visibility(labels: Tensor, rows: Tensor, positions: Tensor, window: int | None) -> Tensor:
    """Return whether each query sees each slot, as (..., queries, slots).

    `labels` is (3 labels, ..., slots). `rows` and `positions` are (..., queries), and give each
    query's row number and position. A query sees its row's slots up to its own position. With a
    sliding `window`, it sees only the last so many of them.
    """
    first_row, last_row, slot_position = labels.unsqueeze(-2)  # each (..., 1, slots)
    query_row = rows[..., None]  # (..., queries, 1)
    query_position = positions[..., None]

    is_of_row = (first_row <= query_row) & (query_row <= last_row)
    is_visible: Tensor = is_of_row & (slot_position <= query_position)
    if window is not None:
        is_visible = is_visible & (slot_position > query_position - window)
    return is_visible


def additive_mask(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Return 0 where a slot is visible, and minus infinity where it is not.

    Attention takes booleans too, but would then make this from them anew in every layer.
    """
    return torch.zeros_like(is_visible, dtype=dtype).masked_fill_(~is_visible, -math.inf)


def aligned(slots: int) -> int:
    """Round a number of slots up to a multiple of `ALIGNMENT`."""
    return ALIGNMENT * math.ceil(slots / ALIGNMENT)
