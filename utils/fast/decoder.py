"""Greedy decoding in batches. A shared prefix is read once, and a finished row costs nothing."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .attention import forward
from .costs import ACCELERATOR, CPU
from .drafts import as_characters, draft
from .lanes import Lane, Row, fill_lanes, shared_length, stacks_of
from .reading import Reading
from .stack import Pair, Source, Stack
from .step import Step

Entry = tuple[Lane, int, Sequence[int]]  # a row by its lane and number, and the tokens to feed it
_WORTH_SHARING = 32  # a prefix is read again if the prompt is over this many times as long


class Prefix(NamedTuple):
    tokens: list[int]
    layers: list[Pair]

    def start(self, length: int, layer: int) -> Pair:
        keys, values = self.layers[layer]
        return keys[:, :length], values[:, :length]


class Decoder:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._costs = CPU if model.device.type == "cpu" else ACCELERATOR
        config = model.config.get_text_config(decoder=True)
        self._window = getattr(config, "sliding_window", None) or math.inf
        self._carried: Prefix | None = None  # from one batch to the next
        # A conversation's last prompt waits here for its next turn, or for the end of its run.
        self._waiting: WeakKeyDictionary[Any, Prefix] = WeakKeyDictionary()

    def forget(self, conversations: bool) -> None:
        self._carried = None
        if conversations:
            self._waiting.clear()

    def plan(self, rows: Sequence[Row], room: int) -> list[Lane]:
        """A batch from the start of the sorted rows."""
        room -= self._waiting_tokens()
        return fill_lanes(rows, room, self._costs, lambda row: self._earlier(row) is not None)

    def decode(
        self, lanes: list[Lane], following: Row | None, room: int, finish: Callable[[Row], None]
    ) -> None:
        stacks = [Stack(members) for members in stacks_of(lanes, self._costs)]
        stack_of = {lane: stack for stack in stacks for lane in stack.lanes}
        passes = self._passes(lanes, stack_of)
        logits = torch.cat([forward(self._model, jobs)[0] for jobs in passes])
        self._keep(lanes, stack_of, following, room)
        entries: list[Entry] = []
        for lane in lanes:
            for number, row in enumerate(lane.rows):
                row.reply = []
                entries.append((lane, number, row.prompt[-1:]))
        while live := list(self._accept(entries, logits, finish)):
            going = {lane for lane, _ in live}
            for lane in dict.fromkeys(lane for lane, _, _ in entries if lane not in going):
                stack_of[lane].drop(lane)
            spare = self._costs.step_tokens // len(live) - 1
            by_stack: dict[Stack, list[Entry]] = {}
            for lane, number in live:
                row = lane.rows[number]
                room = min(spare, row.limit - len(row.reply) - 1)
                fed = [row.reply[-1]]
                if room > 0:
                    fed += draft(row.searchable_prompt + as_characters(row.reply), room)
                by_stack.setdefault(stack_of[lane], []).append((lane, number, fed))
            entries = [entry for members in by_stack.values() for entry in members]
            logits, _ = forward(self._model, [Step(*pair) for pair in by_stack.items()])

    def _passes(self, lanes: list[Lane], stack_of: dict[Lane, Stack]) -> Iterator[list[Reading]]:
        """The jobs of each forward pass over the prompts. Short ones are packed together."""
        jobs: list[Reading] = []
        room = self._costs.read_tokens
        for previous, lane in zip([None, *lanes], lanes, strict=False):
            start, source = self._best_source(lane.rows[0], previous, stack_of)
            if _WORTH_SHARING * start < (size := len(lane.rows[0].prompt)) <= self._window:
                # Read in one piece, it needs no mask, and so can take the fastest kernel.
                if jobs and size > room:
                    yield jobs
                    jobs, room = [], self._costs.read_tokens
                jobs.append(Reading(stack_of[lane], lane, range(size), None))
                start, source, room = size, None, max(0, room - size)
            while start < len(lane.tokens):
                if not room:
                    yield jobs
                    jobs, room = [], self._costs.read_tokens
                size = min(room, self._costs.attend_tokens, len(lane.tokens) - start)
                slots = range(start, start + size)
                jobs.append(Reading(stack_of[lane], lane, slots, source))
                start, source, room = slots.stop, None, room - size
        yield jobs

    def _best_source(
        self, row: Row, previous: Lane | None, stack_of: dict[Lane, Stack]
    ) -> tuple[int, Source | None]:
        """The longest start of the prompt that is at hand. Its last token is always read."""
        start = row.prompt[:-1]
        found: list[tuple[int, Source | None]] = [(0, None)]
        for prefix in filter(None, [self._earlier(row), self._carried]):
            length = shared_length(prefix.tokens, start)
            found.append((length, partial(prefix.start, length)))
        if previous:
            length = shared_length(previous.rows[-1].prompt, start)
            found.append((length, stack_of[previous].prefix(previous, previous.paths[-1][:length])))
        return max(found, key=lambda match: match[0])

    def _keep(
        self, lanes: list[Lane], stack_of: dict[Lane, Stack], following: Row | None, room: int
    ) -> None:
        def copy(lane: Lane, number: int, length: int) -> Prefix:
            source = stack_of[lane].prefix(lane, lane.paths[number][:length])
            layers = [source(layer) for layer in range(len(stack_of[lane].layers))]
            return Prefix(lane.rows[number].prompt[:length], layers)

        shared = shared_length(lanes[-1].rows[-1].prompt, following.prompt) if following else 0
        self._carried = copy(lanes[-1], -1, shared) if shared else None
        for lane in lanes:
            for number, row in enumerate(lane.rows):
                if self._earlier(row):
                    del self._waiting[row.conversation]
                # First come, first kept: the turns come round in order, so evicting gains nothing.
                if row.goes_on and self._waiting_tokens() + len(row.prompt) <= room / 2:
                    self._waiting[row.conversation] = copy(lane, number, len(row.prompt))

    def _earlier(self, row: Row) -> Prefix | None:
        return None if row.conversation is None else self._waiting.get(row.conversation)

    def _waiting_tokens(self) -> int:
        return sum(len(prefix.tokens) for prefix in self._waiting.values())

    @staticmethod
    def _accept(
        entries: list[Entry], logits: Tensor, finish: Callable[[Row], None]
    ) -> Iterator[tuple[Lane, int]]:
        """Token by token, so that processors and stops see just what plain decoding shows them."""
        best, start = logits.argmax(dim=-1).tolist(), 0
        for lane, number, fed in entries:
            row = lane.rows[number]
            for place, guess in enumerate([*fed[1:], None], start):
                if row.process_logits:
                    so_far = torch.tensor([row.prompt + row.reply], device=logits.device)
                    processed = row.process_logits(so_far, logits[place, None].float())
                    best[place] = int(processed.argmax())
                row.reply.append(best[place])
                if len(row.reply) >= row.limit or row.is_finished(row.reply):
                    finish(row)
                    break
                if best[place] != guess:
                    yield lane, number
                    break
            start += len(fed)
