"""The lanes' keys and values, and attention over them.

Tensors are (heads, tokens, width). A range of a lane's rows sees a slot, from its position on.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .lanes import Lane

Pair = tuple[Tensor, Tensor]  # one layer's keys and values
Source = Callable[[int], Pair]  # by layer

_ALIGNMENT = 16  # slots; GPU kernels copy a mask of any other width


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
                each.new_zeros(len(self.lanes), each.shape[0], self.size, each.shape[2])
                for each in like
            )
            self.layers.append((keys, values))
        return self.layers[index]

    def prefix(self, lane: Lane, slots: Sequence[int]) -> Source:
        place, index = self.lanes.index(lane), torch.tensor(slots, dtype=torch.long)
        return lambda layer: (
            self.layers[layer][0][place][:, index],
            self.layers[layer][1][place][:, index],
        )

    def drop(self, lane: Lane) -> None:
        """The last lane takes its place, so that those in use stay together."""
        place, last = self.lanes.index(lane), len(self.lanes) - 1
        if place != last:
            self.lanes[place], self.slots[:, place] = self.lanes[last], self.slots[:, last]
            for keys, values in self.layers:
                keys[place], values[place] = keys[last], values[last]
        self.lanes.pop()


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
        keys, values = (each[self._place] for each in self._stack.layer(layer, new))
        if self._source:
            keys[:, : self._start], values[:, : self._start] = self._source(layer)
        keys[:, self._start : self._end], values[:, self._start : self._end] = new
        if (key := (window, query.device, query.dtype)) not in self._plans:
            self._plans[key] = self._plan(*key)
        seen, mask = self._plans[key]
        queries = query.view(len(keys), -1, *query.shape[1:])  # by the key head that they share
        keys, values = (
            each[:, None, seen].expand(*queries.shape[:2], -1, -1) for each in (keys, values)
        )
        output = scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, scale=scale
        )
        return output.flatten(0, 1).transpose(0, 1)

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


class Step:
    """The next token of each row of a stack that is not finished, with its draft."""

    def __init__(self, stack: Stack, entries: Sequence[tuple[Lane, int, Sequence[int]]]) -> None:
        self._stack, self.tokens, self.positions = stack, list[int](), list[int]()
        places = {lane: place for place, lane in enumerate(stack.lanes)}
        by_lane: list[list[int]] = [[] for _ in places]
        facts = []
        for lane, number, tokens in entries:
            row, own = lane.rows[number], by_lane[places[lane]]
            for step, token in enumerate(tokens, len(row.reply) - 1):
                facts.append((places[lane], len(own), lane.reply_slot(number, step), number))
                own.append(len(self.tokens))
                self.tokens.append(token)
                self.positions.append(len(row.prompt) + step)
        self.outputs = range(len(self.tokens))
        width = max(map(len, by_lane))
        self._padded = torch.tensor([own + own[:1] * (width - len(own)) for own in by_lane])
        self._facts = torch.tensor(facts).T
        self._used = _aligned(int(self._facts[2].max()) + 1)
        self._plans: dict[object, tuple[Tensor, Tensor, Tensor]] = {}

    def attend(
        self, layer: int, query: Tensor, new: Pair, scale: float | None, window: int | None
    ) -> Tensor:
        heads, group = len(new[0]), len(query) // len(new[0])
        if (key := (window, group, query.device, query.dtype)) not in self._plans:
            self._plans[key] = self._plan(*key)
        (place, column, slot, _), padded, mask = self._plans[key]
        keys, values = (each[: len(padded), :, : self._used] for each in self._stack.layers[layer])
        keys[place, :, slot], values[place, :, slot] = (each.transpose(0, 1) for each in new)
        # Heads that share keys go in as one head with more queries, so each key is fetched once.
        queries = query[:, padded].transpose(0, 1).reshape(len(padded), heads, -1, query.shape[-1])
        output = scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
        return output.reshape(len(padded), len(query), padded.shape[1], -1)[place, :, column]

    def _plan(
        self, window: int | None, group: int, device: torch.device, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, Tensor]:
        facts, padded = self._facts.to(device), self._padded.to(device)
        positions = torch.tensor(self.positions, device=device)
        slots = self._stack.slots[:, : len(padded), : self._used].to(device)
        sees = _sees(slots, facts[3][padded], positions[padded], window).repeat(1, group, 1)
        return facts, padded, _mask(sees, dtype)[:, None]


def _sees(slots: Tensor, rows: Tensor, positions: Tensor, window: int | None) -> Tensor:
    """For each query, given by its row and position, whether it sees each slot."""
    (first, last, position), rows, positions = (
        slots.unsqueeze(-2),
        rows[..., None],
        positions[..., None],
    )
    sees: Tensor = (first <= rows) & (rows <= last) & (position <= positions)
    return sees if window is None else sees & (position > positions - window)


def _mask(sees: Tensor, dtype: torch.dtype) -> Tensor:
    """Attention would make this from `sees` anew in every layer."""
    return torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -math.inf)


def _aligned(slots: int) -> int:
    return _ALIGNMENT * math.ceil(slots / _ALIGNMENT)
