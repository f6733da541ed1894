"""What a setting is, and how its typed value is read from what a user or a signature wrote."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from ..messages import SeekqaError

_HASH_DIGITS = 12
_TRIM_SIDES = ("end", "start", "middle", "none")


class _Unknown(Enum):
    """The type of `UNKNOWN`, which is false in a condition, as None is."""

    UNKNOWN = auto()

    def __bool__(self) -> bool:
        return False


# What a saved run does not tell. It is neither a setting's default nor None, which means "unset".
# Its type is `Any` because it may stand in for a value of any setting.
UNKNOWN: Any = _Unknown.UNKNOWN


class Role(Enum):
    """What a setting says about a run. It decides what follows when two runs differ in it."""

    MODEL = auto()  # which model answered: another row of a table
    MEASURED = auto()  # which task and split: another protocol
    QUESTIONS = auto()  # which data, and which part of it: another column
    ASKED = auto()  # how the model was asked: another protocol
    DRAW = auto()  # which random draw: such runs are averaged
    FACT = auto()  # recorded, but two runs that differ only in it are alike


@dataclass(frozen=True)
class Content:
    """A file or a tokenizer. Two are equal if their contents are, whatever they are called."""

    identity: str  # a hash of the contents, or a built-in name such as "bm25"
    name: str = field(compare=False)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def hashed(cls, name: str, sha256: str) -> "Content":
        """The content that is printed as `name@hash`."""
        identity = sha256[:_HASH_DIGITS]
        # A bar would end the signature's field, and a line feed the signature.
        safe_name = "".join(char if char.isprintable() and char != "|" else "_" for char in name)
        return cls(identity, f"{safe_name}@{identity}")


class Share(NamedTuple):
    """How many of a task's questions a run asked.

    lm-eval's own qasper tasks count a question once for each annotator.
    """

    asked: int
    total: int

    def __str__(self) -> str:
        return f"{self.asked}/{self.total}"


# A reader takes a setting's name, for its error message, and the value as it was written.
Reader = Callable[[str, object], object]


def text(name: str, value: object) -> str:
    return str(value)


def flag(name: str, value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "false", "no"):
        raise SeekqaError(f"{name}={value} is not valid. Use true or false.")
    return word in ("true", "yes")


def whole_number(name: str, value: object) -> int:
    # lm-eval's parser reads a negative number as a float, so -1 arrives as -1.0.
    digits = re.fullmatch(r"(-?\d+)(\.0)?", str(value))
    if not digits:
        raise SeekqaError(f"{name}={value} is not valid. Give a whole number.")
    return int(digits[1])


def positive(name: str, value: object) -> int:
    return _at_least(1, name, value)


def not_negative(name: str, value: object) -> int:
    return _at_least(0, name, value)


def _at_least(least: int, name: str, value: object) -> int:
    number = whole_number(name, value)
    if number < least:
        raise SeekqaError(f"{name}={number} is not valid. Give {least} or more.")
    return number


def content(name: str, value: object) -> Content:
    """Read a plain name such as `bm25`, or a signature's `mine.jsonl@0123456789ab`."""
    written = str(value)
    with_hash = re.fullmatch(rf".*@([0-9a-f]{{{_HASH_DIGITS}}})", written)
    if with_hash:
        return Content(identity=with_hash[1], name=written)
    return Content(identity=written, name=written)


def share(name: str, value: object) -> Share:
    """Read a signature's `20/100`."""
    asked, total = str(value).split("/")
    return Share(int(asked), int(total))


def trim_side(name: str, value: object) -> str:
    # lm-eval's parser may turn `trim=none` into Python's None.
    word = str(value).lower()
    if word not in _TRIM_SIDES:
        raise SeekqaError(f"{name}={value} is not valid. Use one of: {', '.join(_TRIM_SIDES)}.")
    return word


def data_location(name: str, value: object) -> str:
    remedy = "Give 'sample', a folder or a file, or leave it unset for the official data."
    # A folder named 2024 arrives as a number.
    may_be_path = isinstance(value, str | int | os.PathLike) and not isinstance(value, bool)
    if not may_be_path or value == "":
        raise SeekqaError(f"data={value!r} is not valid. {remedy}")
    if "://" in str(value):  # The message does not repeat it, since a URL may hold a credential.
        raise SeekqaError(f"The data setting is a URL; download the file first. {remedy}")
    return str(value)


@dataclass(frozen=True)
class Setting:
    """The declaration of one field of a run's setup."""

    role: Role
    help: str
    reader: Reader = text
    default: object = None
    signed: Literal["always", "if set", "never"] = "if set"  # when the signature has it
    is_given: bool = False  # If true, a user gives it in --metadata. If false, the run finds it.
    key: str | None = None  # its key in --metadata, if that is not the field's name
    is_labelled: bool = False  # If true, a value other than the default stands beside the score.
    # If true, it usually changes along with another setting, as `train` does with `shots`. A table
    # then names it only where no other setting tells two runs apart.
    is_follower: bool = False
    unset: str = "none"  # what a table prints for None

    @property
    def is_number(self) -> bool:
        return self.reader in (whole_number, positive, not_negative)

    def is_set(self, value: object) -> bool:
        return value not in (None, UNKNOWN, self.default)

    def read(self, name: str, value: object) -> Any:
        """The typed value, or None if the setting is unset."""
        if self.reader is trim_side:  # for which "none" is one of the choices
            return trim_side(name, value)
        # A signature spells None as "none", and a user may paste that back.
        is_spelled_none = str(value).lower() == "none" and self.signed != "never"
        if value is None or is_spelled_none:
            return None
        return self.reader(name, value)


def as_word(value: object) -> str:
    """A setting's value as it is printed."""
    if value is None:
        return "none"
    if value is UNKNOWN:
        return "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)
