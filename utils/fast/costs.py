"""What work costs on each kind of device. These numbers change the speed, and not what is computed.

A lane is one cache for rows (prompts) that start alike, and a slot holds one token of it. A stack
is lanes padded to one size. A draft is a guess at a reply's next tokens.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    """How to divide the work on one kind of device."""

    # Fetching a slot from memory costs as much as attending to it from this many rows.
    slot_read: int
    # A stack's largest lane is at most this many times the size of its smallest.
    padding: float
    # One forward pass reads this many prompt tokens, or one longer prompt as a whole.
    read_tokens: int
    # One call of attention with a mask takes this many prompt tokens. It also computes the pairs of
    # tokens that the mask hides, so smaller calls waste less.
    attend_tokens: int
    # Drafts fill a decoding step up to this many tokens.
    step_tokens: int


CPU = Costs(slot_read=4, padding=1.2, read_tokens=1024, attend_tokens=256, step_tokens=48)
# These are estimates. An accelerator has arithmetic to spare, but pays for every call.
ACCELERATOR = Costs(
    slot_read=32, padding=1.5, read_tokens=2048, attend_tokens=2048, step_tokens=384
)
