"""Attention in a decoding step."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .lanes import Lane
from .stack import Pair, Stack, _aligned, _mask, _sees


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
