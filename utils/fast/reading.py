"""Attention while prompts are read."""

import math

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .lanes import Lane
from .stack import Pair, Source, Stack, _mask, _sees


class Reading:
    """A run of one lane's prompt slots. Those before it are in place, or come from `source`."""

    def __init__(self, stack: Stack, lane: Lane, slots: range, source: Source | None) -> None:
        self._stack, self._place, self._source = stack, stack.lanes.index(lane), source
        self._start, self._end = slots.start, slots.stop
        self._slots = stack.slots[:, self._place, : self._end]
        self.tokens = lane.tokens[self._start : self._end]
        self.positions = self._slots[2, self._start :].tolist()
        self.outputs = [path[-1] - self._start for path in lane.paths if path[-1] in slots]
        self._plans: dict[object, tuple[Tensor | slice, Tensor | None]] = {}

    def attend(
        self, layer: int, query: Tensor, new: Pair, scale: float | None, window: int | None
    ) -> Tensor:
        query, new = query[0], (new[0][0], new[1][0])
        keys, values = (tensor[self._place] for tensor in self._stack.layer(layer, new))
        if self._source:
            keys[:, : self._start], values[:, : self._start] = self._source(layer)
        keys[:, self._start : self._end], values[:, self._start : self._end] = new
        if (key := (window, query.device, query.dtype)) not in self._plans:
            self._plans[key] = self._plan(*key)
        seen, mask = self._plans[key]
        queries = query.view(len(keys), -1, *query.shape[1:])  # by the key head that they share
        keys, values = (
            tensor[:, None, seen].expand(*queries.shape[:2], -1, -1) for tensor in (keys, values)
        )
        output = scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, scale=scale
        )
        return output.flatten(0, 1).transpose(0, 1)[None]

    def _plan(
        self, window: int | None, device: torch.device, dtype: torch.dtype
    ) -> tuple[Tensor | slice, Tensor | None]:
        """The slots that any of the queries sees, and a mask unless they are one plain sequence."""
        if self._start == 0 and self.positions[-1] == self._end - 1 < (window or math.inf):
            return slice(self._end), None
        slots = self._slots.to(device)
        sees = _sees(slots, slots[0, self._start :], slots[2, self._start :], window)
        seen = sees.any(0).nonzero()[:, 0]
        return slice(self._end) if len(seen) == self._end else seen, _mask(sees[:, seen], dtype)
