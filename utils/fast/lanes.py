"""Group prompts by what they share.

A row is one prompt and its reply. A lane is one flat cache for rows that start alike: it holds each
distinct token once, in a slot. A stack is lanes padded to one size.

In a decoding step, attention goes over all of a lane's slots for each of its rows, and masks those
of other rows. So rows that share little are better off in lanes of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from .costs import Costs
from .drafts import as_characters

ALIGNMENT = 16  # A stack's size is a multiple of this. GPU kernels copy a mask of any other width.


@dataclass(eq=False)
class Row:
    """One prompt, the rules for its reply, and the reply so far."""

    prompt: list[int]
    limit: int  # the most tokens in its reply
    is_finished: Callable[[list[int]], bool]  # asked with the reply, after each token
    # It makes new logits of the tokens so far, (1, tokens), and the logits, (1, vocabulary).
    process_logits: Callable[[Tensor, Tensor], Tensor] | None = None
    conversation: object | None = None  # the same object for all turns of one dialogue
    goes_on: bool = False  # whether a later turn of the conversation will extend this prompt
    reply: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.searchable_prompt = as_characters(self.prompt)  # drafts search it in every step


class Lane:
    """The layout of one cache: first its rows' distinct prompt tokens, and then their replies.

    The prompts "A B C" and "A B D E" give the tokens A B C D E, and the prompt slots [0, 1, 2] and
    [0, 1, 3, 4]. A row's number is its index in `rows`.
    """

    def __init__(self, first: Row) -> None:
        self.rows: list[Row] = []
        self.tokens: list[int] = []  # the prompt token in each slot
        self.prompt_slots: list[list[int]] = []  # for each row
        self.add(first, shared=0)

    def add(self, row: Row, shared: int) -> None:
        """Add a row whose first `shared` tokens are those of the row that was added last."""
        shared_slots = self.prompt_slots[-1][:shared] if self.rows else []
        new_tokens = row.prompt[shared:]
        new_slots = range(len(self.tokens), len(self.tokens) + len(new_tokens))
        self.prompt_slots.append([*shared_slots, *new_slots])
        self.tokens += new_tokens
        self.rows.append(row)

    @property
    def size(self) -> int:
        """The number of slots. Every row has room for the lane's longest reply."""
        return len(self.tokens) + len(self.rows) * self._longest_limit()

    def reply_slot(self, row_number: int, index: int) -> int:
        """Return the slot for token `index` of a row's reply.

        The rows' first tokens come first, then their second tokens, and so on. That keeps the slots
        in use together, so that attention can leave out the empty end of the lane.
        """
        return len(self.tokens) + index * len(self.rows) + row_number

    def reply_slots(self, row_number: int) -> range:
        """Return all the slots that a row's reply may fill."""
        first = self.reply_slot(row_number, 0)
        end = self.reply_slot(row_number, self.rows[row_number].limit)
        return range(first, end, len(self.rows))

    def growth(self, row: Row, shared: int) -> int:
        """Return how many slots `add` would add."""
        prompt_slots = len(self.tokens) + len(row.prompt) - shared
        reply_slots = (len(self.rows) + 1) * max(row.limit, self._longest_limit())
        return prompt_slots + reply_slots - self.size

    def is_cheaper_with(self, row: Row, shared: int, costs: Costs) -> bool:
        """Whether a decoding step costs no more with the row in this lane than in one of its own.

        A step fetches each slot of a lane once, at `costs.slot_read`, and every row of the lane
        attends to it, at 1. A row that joins must attend to all the slots that are there, and all
        rows must attend to the slots that it adds. That pays if it adds few.
        """
        slots_alone = len(row.prompt) + row.limit
        cost_alone = slots_alone * (costs.slot_read + 1)
        cost_of_new_slot = costs.slot_read + len(self.rows) + 1
        cost_of_joining = self.size + self.growth(row, shared) * cost_of_new_slot
        return cost_of_joining <= cost_alone

    def _longest_limit(self) -> int:
        return max(row.limit for row in self.rows)


def fill_lanes(
    rows: Iterable[Row], room: float, costs: Costs, starts_lane: Callable[[Row], bool]
) -> list[Lane]:
    """Return lanes for as many of the first rows as fit into `room` slots, and for at least one.

    The rows must be sorted by prompt, so that each shares most with the one before it. A row joins
    that one's lane if this is cheaper, unless `starts_lane` says that it must be the first of one.
    Each slot counts with the most padding that its stack may add.
    """
    lanes: list[Lane] = []
    for row in rows:
        if lanes and not starts_lane(row):
            lane = lanes[-1]
            shared = shared_length(lane.rows[-1].prompt, row.prompt)
            if lane.is_cheaper_with(row, shared, costs):
                room -= lane.growth(row, shared) * costs.padding
                if room < 0:
                    break
                lane.add(row, shared)
                continue

        room -= (len(row.prompt) + row.limit) * costs.padding + ALIGNMENT
        if lanes and room < 0:
            break
        lanes.append(Lane(row))
    return lanes


def stacks_of(lanes: Iterable[Lane], costs: Costs) -> list[list[Lane]]:
    """Return the lanes in groups of about one size, with the largest first."""
    stacks: list[list[Lane]] = []
    for lane in sorted(lanes, key=lambda lane: -lane.size):
        # A stack pads every lane to the size of its first.
        if stacks and stacks[-1][0].size <= lane.size * costs.padding:
            stacks[-1].append(lane)
        else:
            stacks.append([lane])
    return stacks


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Return how many tokens at the start of two sequences are the same."""
    for index, (first_token, second_token) in enumerate(zip(first, second, strict=False)):
        if first_token != second_token:
            return index
    return min(len(first), len(second))
