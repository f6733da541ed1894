"""Attention while the model reads prompts, which fills their slots with keys and values.

A lane is one cache for rows (prompts) that start alike, and a slot holds one token of it. A stack
has the tensors of several lanes, and labels each slot with the rows that see it and its position.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .lanes import Lane
from .stack import KeysAndValues, Source, Stack, additive_mask, visibility


class _Attended(NamedTuple):
    """The slots that any of a reading's tokens sees, and which token sees which."""

    slots: Tensor | slice  # an index into the lane's slots
    mask: Tensor | None  # (tokens, these slots), or None for plain causal attention


class Reading:
    """One forward pass's work on a range of one lane's prompt slots.

    The slots before the range have been filled already, or else `source` has their keys and values.
    """

    def __init__(self, stack: Stack, lane: Lane, slots: range, source: Source | None) -> None:
        self._stack = stack
        self._place = stack.lanes.index(lane)
        self._source = source
        self._start = slots.start
        self._end = slots.stop
        self._labels = stack.labels[:, self._place, : self._end]  # (3 labels, slots up to the end)
        # Most layers attend alike, so each kind of layer works out its mask only once.
        self._attended_by_kind: dict[tuple[object, ...], _Attended] = {}

        self.tokens = lane.tokens[self._start : self._end]
        _, _, slot_positions = self._labels
        self.positions: list[int] = slot_positions[self._start :].tolist()
        # Logits are wanted only at the last token of a prompt, where they start its reply.
        last_slots = [prompt_slots[-1] for prompt_slots in lane.prompt_slots]
        self.outputs = [slot - self._start for slot in last_slots if slot in slots]

    def attend(
        self, layer: int, query: Tensor, new: KeysAndValues, scale: float | None, window: int | None
    ) -> Tensor:
        """Store the tokens' `new` keys and values in the lane, and return attention's output.

        `query` is (1, heads, tokens, head width), and `new` has (1, key heads, tokens, head width).
        The output is (1, tokens, heads, head width).
        """
        keys, values = self._store(layer, KeysAndValues(new.keys[0], new.values[0]))

        kind = (window, query.device, query.dtype)
        if kind not in self._attended_by_kind:
            self._attended_by_kind[kind] = self._attended(window, query.device, query.dtype)
        slots, mask = self._attended_by_kind[kind]

        # Several heads may share one key head. With the key heads as the batch, `expand` shows each
        # head its keys without copying them. All three become (key heads, group, tokens, width).
        _, heads, token_count, head_width = query.shape
        key_heads = len(keys)
        group = heads // key_heads
        queries = query[0].view(key_heads, group, token_count, head_width)
        keys = keys[:, None, slots].expand(key_heads, group, -1, -1)
        values = values[:, None, slots].expand(key_heads, group, -1, -1)

        output = scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, scale=scale
        )
        by_head = output.flatten(0, 1)  # (heads, tokens, head width)
        return by_head.transpose(0, 1)[None]

    def _store(self, layer: int, new: KeysAndValues) -> KeysAndValues:
        """Fill the lane's slots up to the end of the range, and return the lane's tensors.

        `new` has (key heads, tokens, head width), and the result (key heads, slots, head width).
        """
        stored = self._stack.layer(layer, like=new)
        keys = stored.keys[self._place]
        values = stored.values[self._place]
        if self._source is not None:
            earlier = self._source(layer)
            keys[:, : self._start] = earlier.keys
            values[:, : self._start] = earlier.values
        keys[:, self._start : self._end] = new.keys
        values[:, self._start : self._end] = new.values
        return KeysAndValues(keys, values)

    def _attended(self, window: int | None, device: torch.device, dtype: torch.dtype) -> _Attended:
        """Work out what the tokens attend to, in a layer with this sliding window."""
        all_slots = slice(self._end)
        # The last slot has the position of its own index only if all slots before it are its row's.
        is_one_sequence = self._start == 0 and self.positions[-1] == self._end - 1
        fits_window = not window or self._end <= window
        if is_one_sequence and fits_window:
            return _Attended(all_slots, mask=None)  # without a mask, the fastest kernel can run

        labels = self._labels.to(device)
        # All rows that share a token see the same before it, so the first stands for them all.
        first_rows, _, positions = labels[:, self._start :]
        is_visible = visibility(labels, first_rows, positions, window)  # (tokens, slots)
        seen_slots = is_visible.any(0).nonzero()[:, 0]
        mask = additive_mask(is_visible[:, seen_slots], dtype)
        if len(seen_slots) == self._end:
            return _Attended(all_slots, mask)  # a slice takes the keys without copying them
        return _Attended(seen_slots, mask)
