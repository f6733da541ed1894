"""Group prompts by what they share.

A lane is one flat cache for rows that share a prefix: it holds each distinct token once, in a slot.
Every row attends over all of its lane's slots, so rows that share little get lanes of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .costs import Costs
from .drafts import as_characters

ALIGNMENT = 16  # slots; GPU kernels copy a mask of any other width


@dataclass(eq=False)
class Row:
    prompt: list[int]
    limit: int  # the most tokens in its reply
    is_finished: Callable[[list[int]], bool]
    process_logits: Callable[[Any, Any], Any] | None = None
    conversation: Any = None  # shared with the rows of other calls that extend its prompt
    goes_on: bool = False
    reply: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.searchable_prompt = as_characters(self.prompt)


class Lane:
    def __init__(self, first: Row) -> None:
        self.rows: list[Row] = []
        self.tokens: list[int] = []
        self.paths: list[list[int]] = []  # the slots of each row's prompt
        self.add(first, 0)

    def add(self, row: Row, shared: int) -> None:
        start, own = len(self.tokens), row.prompt[shared:]
        inherited = self.paths[-1][:shared] if shared else []
        self.paths.append([*inherited, *range(start, start + len(own))])
        self.tokens += own
        self.rows.append(row)

    @property
    def size(self) -> int:
        return self.reply_slot(0, max(row.limit for row in self.rows))

    def reply_slot(self, number: int, step: int) -> int:
        """The rows' replies are interleaved, so that the slots in use stay together."""
        return len(self.tokens) + step * len(self.rows) + number

    def growth(self, row: Row, shared: int) -> int:
        """The slots that the row would add. Every row gets room for the lane's longest reply."""
        limit = max(row.limit, *(other.limit for other in self.rows))
        prompts = len(self.tokens) + len(row.prompt) - shared
        return prompts + (len(self.rows) + 1) * limit - self.size

    def pays_for(self, row: Row, shared: int, costs: Costs) -> bool:
        """Whether a step costs less with the row in this lane than in one of its own."""
        alone = (len(row.prompt) + row.limit) * (costs.slot_read + 1)
        added = self.growth(row, shared)
        return self.size + added * (costs.slot_read + len(self.rows) + 1) <= alone


def fill_lanes(
    rows: Iterable[Row], room: float, costs: Costs, starts_lane: Callable[[Row], bool]
) -> list[Lane]:
    """As many of the sorted rows as fit into `room` cache slots, and at least one."""
    lanes: list[Lane] = []
    for row in rows:
        shared = shared_length(lanes[-1].rows[-1].prompt, row.prompt) if lanes else 0
        joins = bool(lanes) and not starts_lane(row) and lanes[-1].pays_for(row, shared, costs)
        if joins:
            room -= lanes[-1].growth(row, shared) * costs.padding
        else:
            room -= (len(row.prompt) + row.limit) * costs.padding + ALIGNMENT
        if lanes and room < 0:
            break
        if joins:
            lanes[-1].add(row, shared)
        else:
            lanes.append(Lane(row))
    return lanes


def stacks_of(lanes: Iterable[Lane], costs: Costs) -> list[list[Lane]]:
    """Lanes of about one size, the largest first."""
    stacks: list[list[Lane]] = []
    for lane in sorted(lanes, key=lambda lane: -lane.size):
        if stacks and stacks[-1][0].size <= lane.size * costs.padding:
            stacks[-1].append(lane)
        else:
            stacks.append([lane])
    return stacks


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    mismatches = (i for i, (x, y) in enumerate(zip(first, second, strict=False)) if x != y)
    return next(mismatches, min(len(first), len(second)))
