"""Attention over the lanes' keys and values, for the tokens of many rows packed as one sequence.

Only attention mixes tokens, so it alone is replaced, through transformers' `AttentionInterface`.
A slot holds one token. It is seen by a range of its lane's rows, from its own position on.
Attention takes tensors of (1, heads, tokens, width), and gives (1, tokens, heads, width).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .internals import attention_implementation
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


class _StepPlan(NamedTuple):
    """Indices for a step, made once. Each layer then needs one operation for each transfer."""

    new_slots: tuple[Tensor, ...]  # into a layer of the stack, for the step's keys and values
    by_lane: tuple[Tensor, ...]  # into the queries, giving (lanes, key heads, queries)
    by_token: tuple[Tensor, ...]  # into attention's output, giving (1, tokens, heads)
    mask: Tensor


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
                slot, position = lane.reply_slot(number, step), len(row.prompt) + step
                facts.append((places[lane], len(own), slot, number, position))
                own.append(len(self.tokens))
                self.tokens.append(token)
                self.positions.append(position)
        self.outputs = range(len(self.tokens))
        width = max(map(len, by_lane))
        self._padded = torch.tensor([own + own[:1] * (width - len(own)) for own in by_lane])
        self._facts = torch.tensor(facts).T
        self._used = _aligned(int(self._facts[2].max()) + 1)
        self._plans: dict[object, _StepPlan] = {}

    def attend(
        self, layer: int, query: Tensor, new: Pair, scale: float | None, window: int | None
    ) -> Tensor:
        shape = (window, new[0].shape[1], query.shape[1], query.device, query.dtype)
        if (plan := self._plans.get(shape)) is None:
            plan = self._plans[shape] = self._plan(*shape)
        in_use = []
        for stored, added in zip(self._stack.layers[layer], new, strict=True):
            stored.index_put_(plan.new_slots, added.to(stored.dtype))
            size = (len(plan.mask), stored.shape[1], self._used, stored.shape[3])
            in_use.append(stored.as_strided(size, stored.stride()))
        output = scaled_dot_product_attention(
            query[plan.by_lane], in_use[0], in_use[1], plan.mask, scale=scale
        )
        return output[plan.by_token]

    def _plan(
        self,
        window: int | None,
        key_heads: int,
        heads: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> _StepPlan:
        # Heads that share keys go in as one head with more queries, so each key is fetched once.
        facts, padded, group = self._facts.to(device), self._padded.to(device), heads // key_heads
        place, column, slot, row, positions = facts
        slots = self._stack.slots[:, : len(padded), : self._used].to(device)
        sees = _sees(slots, row[padded], positions[padded], window).repeat(1, group, 1)
        head, width = torch.arange(heads, device=device), padded.shape[1]
        query_heads = head.view(key_heads, group).repeat_interleave(width, 1)
        return _StepPlan(
            new_slots=(place[None, None], head[:key_heads, None], slot),
            by_lane=(head[:1], query_heads, padded.repeat(1, group)[:, None]),
            by_token=(place[None, :, None], head // group, head % group * width + column[:, None]),
            mask=_mask(sees, dtype)[:, None],
        )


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


Job = Reading | Step

_NAME = "seekqa_lanes"
_NOT_COMPUTED = ("softcap", "s_aux", "position_bias", "alibi")


class _Pass:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs, self.sizes = jobs, [len(job.tokens) for job in jobs]
        self.starts = list(accumulate(self.sizes[:-1], initial=0))
        self.windows: list[int | None] = []  # one for each layer so far


_current: ContextVar[_Pass] = ContextVar("pass")


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in _NOT_COMPUTED):
        raise NotImplementedError("attention with a bias, a cap or a mask of its own")
    state = _current.get()
    layer = len(state.windows)
    state.windows.append(sliding_window)
    if len(state.jobs) == 1:
        return state.jobs[0].attend(layer, query, (key, value), scaling, sliding_window), None
    parts = (torch.split(tensor, state.sizes, 2) for tensor in (query, key, value))
    outputs = [
        job.attend(layer, queries, (keys, values), scaling, sliding_window)
        for job, queries, keys, values in zip(state.jobs, *parts, strict=True)
    ]
    return torch.cat(outputs, 1), None


@contextmanager
def attending_in_lanes(model: Any) -> Iterator[None]:
    transformers.AttentionInterface.register(_NAME, _attention)
    with attention_implementation(model, _NAME):
        yield


def forward(model: Any, jobs: Sequence[Job], **more: Any) -> tuple[Tensor, list[int | None]]:
    """The logits at each job's `outputs`, and the sliding window that each layer asked for."""
    state = _Pass(jobs)
    wanted = [
        start + offset
        for job, start in zip(jobs, state.starts, strict=True)
        for offset in job.outputs
    ]
    inputs = {
        "input_ids": [[token for job in jobs for token in job.tokens]],
        "position_ids": [[position for job in jobs for position in job.positions]],
    }
    reset = _current.set(state)
    try:
        output = model(
            **{name: torch.tensor(values, device=model.device) for name, values in inputs.items()},
            logits_to_keep=torch.tensor(wanted, dtype=torch.long),
            use_cache=False,
            **more,
        )
    finally:
        _current.reset(reset)
    return output.logits[0], state.windows
