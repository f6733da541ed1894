"""The one line that says how a score was made: `task|setting:value|...`."""

from collections.abc import Iterable
from typing import Any

from .setting import UNKNOWN, as_word
from .setup import OUTSIDE, SETTINGS, UNKNOWN_OUTSIDE, Setup


def signature(task: str, *draws: Setup) -> str:
    """For a mean over several draws, each setting lists the values that they had."""
    shown = (name for name in SETTINGS if any(_is_signed(name, setup) for setup in draws))
    return "|".join([task, *(f"{name}:{joined_words(name, draws)}" for name in shown)])


def joined_words(name: str, draws: Iterable[Setup]) -> str:
    return ",".join(dict.fromkeys(as_word(setup[name]) for setup in draws))


def _is_signed(name: str, setup: Setup) -> bool:
    setting = SETTINGS[name]
    if setting.signed != "if set":
        return setting.signed == "always"
    # In an outside run's signature, a setting that is left out is unknown, and not unset.
    if setup.made_by == OUTSIDE and name in UNKNOWN_OUTSIDE:
        return setup[name] is not UNKNOWN
    return setup[name] not in (None, setting.default)


def joined_seeds(seeds: Iterable[object]) -> Any:
    """`sampling_seed`, from all the seeds on which a draw may depend."""
    return "/".join(dict.fromkeys(str(seed) for seed in seeds if seed is not None)) or UNKNOWN
