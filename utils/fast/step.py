"""Attention in one decoding step, for all unfinished rows of a stack at once.

A row is one prompt and its reply. A lane is one cache for rows that start alike, and a slot holds
one token of it. A stack is lanes padded to one size. A draft is a guess at a reply's next tokens.

The model sees the step's tokens as one sequence, but attention needs them as a batch of lanes. So
they are laid out in a grid, with a line for each lane. If tokens 0 and 1 are of one lane and token
2 is of another, the grid is [[0, 1], [2, 2]]. A short line is filled up with its first token, and
the output for that filling is never used.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .lanes import Lane, Row
from .stack import KeysAndValues, Stack, additive_mask, aligned, visibility


class Feed(NamedTuple):
    """What a forward pass is given for one row: its latest token, and then any draft."""

    lane: Lane
    row_number: int
    tokens: list[int]

    @property
    def row(self) -> Row:
        return self.lane.rows[self.row_number]


class _Address(NamedTuple):
    """Where one of the step's tokens belongs."""

    place: int  # its lane's index in the stack, which is its line of the grid
    column: int  # in the grid
    slot: int  # in its lane
    row_number: int  # in its lane
    position: int  # in its row


class _Indices(NamedTuple):
    """The indices that move a layer's tensors to and from the grid, and the grid's mask.

    They are made once for a step, so that each move then costs a layer only one operation.
    """

    new_slots: tuple[Tensor, ...]  # picks (1, key heads, tokens) from a layer of the stack
    to_grid: tuple[Tensor, ...]  # picks (lanes, key heads, group * columns) from the queries
    from_grid: tuple[Tensor, ...]  # picks (1, tokens, heads) from attention's output
    mask: Tensor  # (lanes, 1, group * columns, slots in use)


class Step:
    """One decoding step's work on one stack. Every lane of the stack must have a feed."""

    def __init__(self, stack: Stack, feeds: Sequence[Feed]) -> None:
        self._stack = stack
        addresses = _addresses_of(feeds, stack)
        self._addresses = torch.tensor(addresses).T  # (5 fields of an address, tokens)
        self._grid = _grid_of(addresses, len(stack.lanes))  # (lanes, columns)
        last_slot = max(address.slot for address in addresses)
        self._slots_in_use = aligned(last_slot + 1)
        # Most layers attend alike, so each kind of layer works out its indices only once.
        self._indices_by_kind: dict[tuple[object, ...], _Indices] = {}

        self.tokens = [token for feed in feeds for token in feed.tokens]
        self.positions = [address.position for address in addresses]
        self.outputs = range(len(self.tokens))  # the logits of every token are wanted

    def attend(
        self, layer: int, query: Tensor, new: KeysAndValues, scale: float | None, window: int | None
    ) -> Tensor:
        """Store the tokens' `new` keys and values in their lanes, and return attention's output.

        `query` is (1, heads, tokens, head width), and `new` has (1, key heads, tokens, head width).
        The output is (1, tokens, heads, head width).
        """
        heads = query.shape[1]
        key_heads = new.keys.shape[1]
        kind = (heads, key_heads, window, query.device, query.dtype)
        indices = self._indices_by_kind.get(kind)
        if indices is None:
            indices = self._indices(heads, key_heads, window, query.device, query.dtype)
            self._indices_by_kind[kind] = indices

        keys, values = self._stack.layers[layer]
        keys.index_put_(indices.new_slots, new.keys.to(keys.dtype))
        values.index_put_(indices.new_slots, new.values.to(values.dtype))
        output = scaled_dot_product_attention(
            query[indices.to_grid],
            self._part_in_use(keys),
            self._part_in_use(values),
            indices.mask,
            scale=scale,
        )
        return output[indices.from_grid]

    def _part_in_use(self, stored: Tensor) -> Tensor:
        """Return `stored[:lanes, :, :slots in use]`, in one operation where slicing takes more."""
        _, key_heads, _, head_width = stored.shape
        size = (len(self._stack.lanes), key_heads, self._slots_in_use, head_width)
        return stored.as_strided(size, stored.stride())

    def _indices(
        self,
        heads: int,
        key_heads: int,
        window: int | None,
        device: torch.device,
        dtype: torch.dtype,
    ) -> _Indices:
        """Work out the indices and the mask for one kind of layer.

        A *group* of heads shares each key head. The group goes into attention as one head with more
        queries, so that each key is fetched only once. With 2 heads in a group and 3 columns, a
        lane has 6 queries: the three columns of the first head, and then those of the second.
        """
        group = heads // key_heads
        lanes, columns = self._grid.shape
        grid = self._grid.to(device)
        # Each of these is (tokens,).
        place, column, slot, row_number, position = self._addresses.to(device)
        head = torch.arange(heads, device=device)

        # The stack is indexed by [lane, key head, slot].
        new_slots = (place[None, None], head[:key_heads, None], slot)

        # The queries are indexed by [0, head, token].
        only_sequence = head[:1]  # a tensor of one 0, on the device
        head_of_query = head.view(key_heads, group).repeat_interleave(columns, dim=1)
        token_of_query = grid.repeat(1, group)  # (lanes, group * columns)
        to_grid = (only_sequence, head_of_query, token_of_query[:, None])

        # Attention's output is indexed by [lane, key head, query].
        key_head_of_head = head // group
        query_of_token = (head % group) * columns + column[:, None]  # (tokens, heads)
        from_grid = (place[None, :, None], key_head_of_head, query_of_token)

        labels = self._stack.labels[:, :lanes, : self._slots_in_use].to(device)
        # (lanes, columns, slots in use), which is the same for every head
        is_visible = visibility(labels, row_number[grid], position[grid], window)
        mask = additive_mask(is_visible.repeat(1, group, 1), dtype)
        return _Indices(new_slots, to_grid, from_grid, mask[:, None])


def _addresses_of(feeds: Sequence[Feed], stack: Stack) -> list[_Address]:
    """Return the address of each token of the feeds, in their order."""
    place_of = {lane: place for place, lane in enumerate(stack.lanes)}
    next_column = [0] * len(stack.lanes)
    addresses = []
    for feed in feeds:
        row = feed.row
        place = place_of[feed.lane]
        latest = len(row.reply) - 1  # a feed starts with the reply's latest token
        for reply_index in range(latest, latest + len(feed.tokens)):
            slot = feed.lane.reply_slot(feed.row_number, reply_index)
            position = len(row.prompt) + reply_index
            addresses.append(_Address(place, next_column[place], slot, feed.row_number, position))
            next_column[place] += 1
    return addresses


def _grid_of(addresses: list[_Address], lanes: int) -> Tensor:
    """Return the indices of each lane's tokens, as (lanes, columns)."""
    lines: list[list[int]] = [[] for _ in range(lanes)]
    for index, address in enumerate(addresses):
        lines[address.place].append(index)
    columns = max(len(line) for line in lines)
    for line in lines:
        line += [line[0]] * (columns - len(line))
    return torch.tensor(lines)
