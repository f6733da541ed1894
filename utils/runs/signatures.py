"""Read a saved run's signature back into a set-up. Nothing else parses one."""

from ..messages import SeekqaError
from ..records.setting import UNKNOWN
from ..records.setup import OUTSIDE, SETTINGS, UNKNOWN_OUTSIDE, Setup


def parse_signature(text: str) -> Setup:
    words = dict(part.partition(":")[::2] for part in text.split("|")[1:])
    if words.get("made_by") == OUTSIDE:
        words = dict.fromkeys(UNKNOWN_OUTSIDE, "unknown") | words
    try:
        return Setup(
            **{
                name: UNKNOWN if word == "unknown" else SETTINGS[name].read(name, word)
                for name, word in words.items()
            }
        )
    except SeekqaError as error:  # its advice is for a user who typed the value
        raise ValueError(str(error).partition(". ")[0]) from None
