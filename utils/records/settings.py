"""The pack's `--metadata` settings, checked."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ..messages import SeekqaError

TRIM_MODES = ("end", "start", "middle", "none")


@dataclass(frozen=True)
class Settings:
    data: str | None
    split: str | None
    stop_seed: int
    window: int | None
    trim: str
    own_history: bool
    model_name: str | None
    context: str | None
    budget: int | None
    step: str | None

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Settings":
        window, own_history = metadata.get("window"), metadata.get("own_history", False)
        budget = metadata.get("budget")
        # lm-eval's parser turns `trim=None` into Python's None.
        trim = str(metadata.get("trim", "end")).lower()
        if trim not in TRIM_MODES:
            raise SeekqaError(f"trim={trim} is not valid. Use one of: {', '.join(TRIM_MODES)}.")
        if not isinstance(own_history, bool):
            raise SeekqaError(f"own_history={own_history} is not valid. Use true or false.")
        return cls(
            data=_data_location(metadata.get("data")),
            split=_optional_text(metadata.get("split")),
            stop_seed=whole_number("stop_seed", metadata.get("stop_seed", 0)),
            window=None if window is None else token_count("window", window),
            trim=trim,
            own_history=own_history,
            model_name=_optional_text(metadata.get("model_name")),
            step=_optional_text(metadata.get("step")),
            context=_optional_text(metadata.get("context")),
            budget=None if budget is None else token_count("budget", budget),
        )


SETTING_NAMES = [field.name for field in fields(Settings)]


def likely_typos(metadata: Mapping[str, Any]) -> Iterator[str]:
    """lm-eval mixes the model args into the metadata, so other keys are no error."""
    for key in metadata.keys() - SETTING_NAMES:
        for meant in difflib.get_close_matches(str(key).lower(), SETTING_NAMES, n=1, cutoff=0.76):
            yield f"The setting {key!r} is not used. Did you mean {meant!r}?"


def _optional_text(value: object) -> str | None:
    return None if value is None else str(value)


def whole_number(name: str, value: object) -> int:
    # lm-eval's parser reads a negative number as a float.
    if found := re.fullmatch(r"(-?\d+)(\.0)?", str(value)):
        return int(found[1])
    raise SeekqaError(f"{name}={value} is not valid. Give a whole number.")


def token_count(name: str, value: object) -> int:
    count = whole_number(name, value)
    if count < 1:
        raise SeekqaError(f"{name}={count} is not valid. Give a positive number of tokens.")
    return count


def _data_location(value: object) -> str | None:
    if value is None:
        value = os.environ.get("SEEKQA_DATA") or None
    if value is None:
        return None
    remedy = "Give 'sample', a folder or a file, or leave it unset for the official data."
    # A folder named 2024 arrives as a number.
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or value == "":
        raise SeekqaError(f"data={value!r} is not valid. {remedy}")
    if "://" in str(value):  # not echoed: a URL may hold a credential
        raise SeekqaError(f"The data setting is a URL; download the file first. {remedy}")
    return str(value)
