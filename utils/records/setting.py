"""What a setting is, and the values that settings have. `setup.py` declares them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal

from ..messages import SeekqaError

OWN_NAMES = "For metadata of your own, start the name with `user_`: no setting will ever do so."


class _Unknown(Enum):
    UNKNOWN = auto()

    def __bool__(self) -> bool:
        return False


# What a saved run does not tell. It is neither a setting's default nor None, which means "unset".
UNKNOWN: Any = _Unknown.UNKNOWN


class Role(Enum):
    """What a setting says about a run. It decides what follows when two runs differ in it."""

    MODEL = auto()  # which model answered: another row of a table
    MEASURED = auto()  # which task and split: another protocol
    QUESTIONS = auto()  # which data, and which part of it: another column
    ASKED = auto()  # how the model was asked: another protocol
    DRAW = auto()  # which random draw: such runs are averaged
    FACT = auto()  # recorded, but it parts no two runs


@dataclass(frozen=True)
class Content:
    """A file or a tokenizer. Two are equal if their contents are, whatever they are called."""

    identity: str
    name: str = field(compare=False)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def hashed(cls, name: str, sha256: str) -> "Content":
        safe = "".join(char if char.isprintable() and char != "|" else "_" for char in name)
        return cls(sha256[:12], f"{safe}@{sha256[:12]}")


def content(name: str, value: object) -> Content:
    hashed = re.fullmatch(r".*@([0-9a-f]{12})", str(value))
    return Content(hashed[1] if hashed else str(value), str(value))


def flag(name: str, value: object) -> bool:
    if (word := str(value).lower()) not in ("true", "yes", "false", "no"):
        raise SeekqaError(f"{name}={value} is not valid. Use true or false.")
    return word in ("true", "yes")


def whole_number(name: str, value: object) -> int:
    # lm-eval's parser reads a negative number as a float.
    if found := re.fullmatch(r"(-?\d+)(\.0)?", str(value)):
        return int(found[1])
    raise SeekqaError(f"{name}={value} is not valid. Give a whole number.")


def at_least(least: int) -> Callable[[str, object], int]:
    def check(name: str, value: object) -> int:
        if (count := whole_number(name, value)) < least:
            raise SeekqaError(f"{name}={count} is not valid. Give {least} or more.")
        return count

    return check


positive = at_least(1)


@dataclass(frozen=True)
class Setting:
    role: Role
    help: str
    check: Callable[[str, object], Any] = lambda name, value: str(value)  # makes a typed value
    default: Any = None
    signed: Literal["always", "if set", "never"] = "if set"
    is_labelled: bool = False  # If true, a value other than the default stands beside the score.
    unset: str = "none"  # what a table prints for None
    is_follower: bool = False  # If true, it mostly follows from others, and is named only if not.

    @property
    def is_number(self) -> bool:
        return self.check.__annotations__.get("return") is int

    def is_set(self, value: object) -> bool:
        return value not in (None, UNKNOWN, self.default)

    def read(self, name: str, value: object) -> Any:
        """The typed value. A signed setting takes "none" back, as the signature spells it."""
        is_none = value is None or (str(value).lower() == "none" and self.signed != "never")
        if is_none and name != "trim":  # for which "none" is one of the choices
            return None
        return self.check(name, value)


def as_word(value: object) -> str:
    """A value as it is printed."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else "unknown" if value is UNKNOWN else str(value)
