"""What work costs on each kind of device."""

from typing import NamedTuple


class Costs(NamedTuple):
    """What a device is good at."""

    slot_read: int  # Fetching a slot costs as much as attending to it from this many rows.
    padding: float  # lanes up to this many times another's size are stacked with it
    read_tokens: int  # prompt tokens in one pass
    attend_tokens: int  # prompt tokens in one masked attention, which computes masked pairs too
    step_tokens: int  # drafts fill a step up to this many tokens


CPU = Costs(slot_read=4, padding=1.2, read_tokens=1024, attend_tokens=256, step_tokens=96)
# Estimates: an accelerator has arithmetic to spare, and pays for every call.
ACCELERATOR = Costs(
    slot_read=32, padding=1.5, read_tokens=2048, attend_tokens=2048, step_tokens=384
)
