"""Greedy decoding in batches. A shared prefix is read once, and a finished row costs nothing.

A row is one prompt and its reply. A lane is one cache for rows that start alike, and a slot holds
one token of it. A stack is lanes padded to one size. A draft is a guess at a reply's next tokens,
and a feed is what a forward pass is given for one row: its latest token, and then any draft.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from .attention import forward
from .costs import ACCELERATOR, CPU
from .drafts import as_characters, draft
from .lanes import Lane, Row, fill_lanes, shared_length, stacks_of
from .passes import NOTHING_KNOWN, KnownStart, PassPlanner
from .prefixes import KeptPrefixes
from .reading import Reading
from .stack import Stack
from .step import Feed, Step

StackOf = dict[Lane, Stack]  # the stack that holds each lane of a batch


class Decoder:
    """Plans and decodes the batches of one model, whose attention `attending_in_lanes` replaces."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._costs = CPU if model.device.type == "cpu" else ACCELERATOR
        config = model.config.get_text_config(decoder=True)
        self._sliding_window = getattr(config, "sliding_window", None) or math.inf
        self.prefixes = KeptPrefixes()

    def plan(self, rows: Sequence[Row], room: int) -> list[Lane]:
        """Return the next batch: lanes for as many of the sorted rows as fit into `room` slots."""
        free_room = room - self.prefixes.conversation_tokens()
        # Only a lane's first row can copy a kept prefix, so a row that has one starts a lane.
        return fill_lanes(rows, free_room, self._costs, starts_lane=self.prefixes.has_earlier_turn)

    def decode(
        self, lanes: list[Lane], following: Row | None, room: int, finish: Callable[[Row], None]
    ) -> None:
        """Write the reply of every row of a batch, and call `finish` with each row as it ends.

        `following` is the first row of the next batch, if there is one. `room` is as for `plan`.
        """
        stack_of = self._make_stacks(lanes)
        logits = self._read_prompts(lanes, stack_of)
        self.prefixes.carry(lanes[-1], stack_of[lanes[-1]], following)
        self.prefixes.keep_conversations(lanes, stack_of, room)

        feeds = _start_replies(lanes)
        while True:
            unfinished = _extend_replies(feeds, logits, finish)
            if not unfinished:
                return
            _drop_finished_lanes(feeds, unfinished, stack_of)
            feeds, logits = self._step(unfinished, stack_of)

    def _make_stacks(self, lanes: list[Lane]) -> StackOf:
        stack_of = {}
        for similar_lanes in stacks_of(lanes, self._costs):
            stack = Stack(similar_lanes)
            for lane in similar_lanes:
                stack_of[lane] = stack
        return stack_of

    def _read_prompts(self, lanes: list[Lane], stack_of: StackOf) -> Tensor:
        """Fill the lanes' prompt slots. Return the logits after each prompt: (rows, vocabulary)."""
        planner = PassPlanner(self._costs, self._sliding_window)
        previous = None
        for lane in lanes:
            planner.add(lane, self._known_start(lane, previous, stack_of))
            previous = lane

        logits = []
        for pieces in planner.passes:
            # A reading holds on to its masks, so those of only one pass are made at a time.
            jobs = [Reading(stack_of[lane], lane, slots, source) for lane, slots, source in pieces]
            logits.append(forward(self._model, jobs).logits)
        return torch.cat(logits)

    def _known_start(self, lane: Lane, previous: Lane | None, stack_of: StackOf) -> KnownStart:
        """Return the longest start of the lane that a kept prefix or the previous lane holds."""
        row = lane.rows[0]
        # The prompt's last token is always read, since its logits are needed.
        copyable = row.prompt[:-1]
        best = NOTHING_KNOWN
        for prefix in self.prefixes.candidates(row):
            length = shared_length(prefix.tokens, copyable)
            if length > best.length:
                best = KnownStart(length, prefix.source(length))
        if previous is not None:
            # The rows are sorted, so of all earlier rows the last shares most with this one.
            length = shared_length(previous.rows[-1].prompt, copyable)
            if length > best.length:
                slots = previous.prompt_slots[-1][:length]
                best = KnownStart(length, stack_of[previous].source(previous, slots))
        return best

    def _step(self, unfinished: list[Feed], stack_of: StackOf) -> tuple[list[Feed], Tensor]:
        """Run one more forward pass for the rows of these feeds.

        It returns their new feeds, and the logits of those in order: (tokens fed, vocabulary).
        """
        # The rows share the step's tokens equally, and each needs one for its latest token.
        draft_room = self._costs.step_tokens // len(unfinished) - 1
        feeds_by_stack: dict[Stack, list[Feed]] = {}
        for old_feed in unfinished:
            tokens = _next_tokens(old_feed.row, draft_room)
            stack = stack_of[old_feed.lane]
            feed = Feed(old_feed.lane, old_feed.row_number, tokens)
            feeds_by_stack.setdefault(stack, []).append(feed)

        feeds = []
        steps = []
        for stack, stack_feeds in feeds_by_stack.items():
            feeds += stack_feeds
            steps.append(Step(stack, stack_feeds))
        return feeds, forward(self._model, steps).logits


def _start_replies(lanes: list[Lane]) -> list[Feed]:
    """Empty each row's reply, and return a feed of one token for each row.

    These feeds are never run. They pair each row with the logits from `_read_prompts`, so that a
    reply's first token is handled like any later one.
    """
    feeds = []
    for lane in lanes:
        for row_number, row in enumerate(lane.rows):
            row.reply = []  # a batch that ran out of memory may have left part of one
            feeds.append(Feed(lane, row_number, row.prompt[-1:]))
    return feeds


def _next_tokens(row: Row, draft_room: int) -> list[int]:
    """Return the reply's latest token, and a draft of up to `draft_room` tokens after it."""
    tokens = [row.reply[-1]]
    # A step writes one token more than the draft that it confirms, and that must fit too.
    draft_limit = min(draft_room, row.limit - len(row.reply) - 1)
    if draft_limit > 0:
        tokens += draft(row.searchable_prompt + as_characters(row.reply), draft_limit)
    return tokens


def _extend_replies(feeds: list[Feed], logits: Tensor, finish: Callable[[Row], None]) -> list[Feed]:
    """Add a pass's tokens to the replies, and return the feeds of the rows that have not ended.

    `logits` is (tokens fed, vocabulary), in the order of the feeds.
    """
    best_tokens = logits.argmax(dim=-1).tolist()  # one transfer from the device for all rows
    unfinished = []
    start = 0
    for feed in feeds:
        has_ended = _extend_reply(feed, start, logits, best_tokens)
        if has_ended:
            finish(feed.row)
        else:
            unfinished.append(feed)
        start += len(feed.tokens)
    return unfinished


def _extend_reply(feed: Feed, start: int, logits: Tensor, best_tokens: list[int]) -> bool:
    """Add the model's tokens to one reply while they confirm its draft. Return whether it ended.

    The feed's own `logits` and `best_tokens` begin at `start`. Say the feed is "fox ran away", and
    the best tokens after its three are "ran", "home" and ".". The reply gains "ran home". It cannot
    take ".", which the model chose to follow the wrong guess "away".

    Tokens are added one by one, so that processors and stops see just what plain decoding shows.
    """
    row = feed.row
    guesses = [*feed.tokens[1:], None]  # nothing was guessed after the last token
    for index, guess in enumerate(guesses, start):
        token = best_tokens[index]
        if row.process_logits is not None:
            so_far = torch.tensor([row.prompt + row.reply], device=logits.device)
            processed = row.process_logits(so_far, logits[index, None].float())
            token = int(processed.argmax())
        row.reply.append(token)
        if len(row.reply) >= row.limit or row.is_finished(row.reply):
            return True
        if token != guess:
            break
    return False


def _drop_finished_lanes(feeds: list[Feed], unfinished: list[Feed], stack_of: StackOf) -> None:
    """Take each lane whose last row has just ended out of its stack."""
    lanes_in_use = {feed.lane for feed in unfinished}
    fed_lanes = dict.fromkeys(feed.lane for feed in feeds)  # each once, and in a fixed order
    for lane in fed_lanes:
        if lane not in lanes_in_use:
            stack_of[lane].drop(lane)
