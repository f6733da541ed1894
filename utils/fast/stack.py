"""The keys and values of several lanes."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from .lanes import ALIGNMENT, Lane

Pair = tuple[Tensor, Tensor]  # one layer's keys and values
Source = Callable[[int], Pair]  # by layer


class Stack:
    """Lanes padded to one size, so that one call of attention serves them all."""

    def __init__(self, lanes: list[Lane]) -> None:
        self.lanes, self.layers = lanes, list[Pair]()
        self.size = _aligned(max(lane.size for lane in lanes))
        # Each slot's first row, last row and position. Padding is seen by no row.
        self.slots = torch.tensor([1, 0, 0])[:, None, None].repeat(1, len(lanes), self.size)
        for place, lane in enumerate(lanes):
            first, last, position = self.slots[:, place]
            first[: len(lane.tokens)] = len(lane.rows)
            for number, (row, path) in enumerate(zip(lane.rows, lane.paths, strict=True)):
                replies = range(
                    lane.reply_slot(number, 0), lane.reply_slot(number, row.limit), len(lane.rows)
                )
                seen, own = torch.tensor([*path, *replies]), torch.tensor(replies)
                first[seen] = first[seen].clamp(max=number)
                first[own], last[seen], position[seen] = number, number, torch.arange(len(seen))

    def layer(self, index: int, like: Pair) -> Pair:
        if index == len(self.layers):
            keys, values = (
                tensor.new_zeros(len(self.lanes), tensor.shape[0], self.size, tensor.shape[2])
                for tensor in like
            )
            self.layers.append((keys, values))
        return self.layers[index]

    def prefix(self, lane: Lane, slots: Sequence[int]) -> Source:
        place, index = self.lanes.index(lane), torch.tensor(slots, dtype=torch.long)
        index_on = cache(index.to)  # one copy to the device, not one for each layer

        def source(layer: int) -> Pair:
            keys, values = self.layers[layer]
            return keys[place][:, index_on(keys.device)], values[place][:, index_on(keys.device)]

        return source

    def drop(self, lane: Lane) -> None:
        """The last lane takes its place, so that those in use stay together."""
        place, last = self.lanes.index(lane), len(self.lanes) - 1
        if place != last:
            self.lanes[place], self.slots[:, place] = self.lanes[last], self.slots[:, last]
            for keys, values in self.layers:
                keys[place], values[place] = keys[last], values[last]
        self.lanes.pop()


def _sees(slots: Tensor, rows: Tensor, positions: Tensor, window: int | None) -> Tensor:
    """For each query, given by its row and position, whether it sees each slot."""
    first, last, position = slots.unsqueeze(-2)
    rows, positions = rows[..., None], positions[..., None]
    sees: Tensor = (first <= rows) & (rows <= last) & (position <= positions)
    return sees if window is None else sees & (position > positions - window)


def _mask(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """Attention would make this from `sees` anew in every layer."""
    return torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -math.inf)


def _aligned(slots: int) -> int:
    return ALIGNMENT * math.ceil(slots / ALIGNMENT)
