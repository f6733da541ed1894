"""Typed access to parsed JSON, with errors that name the file, the record and the field."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from types import UnionType
from typing import Any, NoReturn

from ..messages import SeekqaError


class Record:
    def __init__(self, value: object, where: str) -> None:
        self.where = where
        if not isinstance(value, dict):
            self.fail(f"expected an object, found {reprlib.repr(value)}")
        self.fields: dict[str, Any] = value

    def fail(self, problem: str, remedy: str = "Correct or remove the record.") -> NoReturn:
        raise SeekqaError(f"{self.where}: {problem}. {remedy}")

    def get(self, key: str, kind: type | UnionType, expected: str) -> Any:
        if key not in self.fields:
            self.fail(f"the field {key!r} is missing")
        value = self.fields[key]
        if not isinstance(value, kind):
            self.fail(f"the field {key!r} must be {expected}, but is {reprlib.repr(value)}")
        return value

    def identify(self, key: str) -> str:
        """Read the record's id, and name it in later errors."""
        identifier = self.text(key)
        if not identifier:
            self.fail(f"the field {key!r} is empty")
        self.where += f" (id {identifier!r})"
        return identifier

    def text(self, key: str) -> str:
        return self._encodable(key, self.get(key, str, "text"))

    def optional_text(self, key: str) -> str:
        return "" if self.fields.get(key) is None else self.text(key)

    def reply(self, key: str) -> str:
        """A model's text, which a table or a server may have made null, a number or parts."""
        value = self.fields.get(key)
        if value and isinstance(value, list) and all(isinstance(part, dict) for part in value):
            return text_of(value)
        value = self.get(key, str | int | float | None, "text")
        return "" if value is None or value != value else str(value)  # NaN is pandas' null

    def optional_flag(self, key: str) -> bool | None:
        return None if self.fields.get(key) is None else bool(self.get(key, bool, "true or false"))

    def texts(self, key: str) -> list[str]:
        values = self.get(key, list, "a list of texts")
        for value in values:
            if not isinstance(value, str):
                self.fail(f"the field {key!r} must hold texts, but holds {reprlib.repr(value)}")
        return [self._encodable(key, value) for value in values]

    def child(self, key: str) -> "Record":
        return Record(self.get(key, dict, "an object"), f"{self.where}, {key}")

    def children(self, key: str, noun: str, columns: Sequence[str] = ()) -> list["Record"]:
        """A list of objects, or the Hub's form of it: an object of parallel `columns`."""
        if columns and isinstance(self.fields.get(key), dict):
            table = self.child(key)
            return self.zipped(noun, {name: table.get(name, list, "a list") for name in columns})
        return numbered(self.get(key, list, "a list"), f"{self.where}, {noun}")

    def zipped(self, noun: str, columns: dict[str, list[Any]]) -> list["Record"]:
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            self.fail(f"the lists that describe each {noun} differ in length: {lengths}")
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return numbered(rows, f"{self.where}, {noun}")

    def _encodable(self, key: str, value: str) -> str:
        try:
            value.encode()
        except UnicodeEncodeError as error:  # JSON allows these; tokenizers and Arrow do not
            self.fail(f"the field {key!r} holds half a surrogate pair at character {error.start}")
        return value


def numbered(values: Iterable[object], where: str) -> list[Record]:
    return [Record(value, f"{where} {number}") for number, value in enumerate(values, 1)]


def rows_of(values: list[Any]) -> list[Any]:
    """The rows of a file, whether they stand one to a line or in one JSON array."""
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def require_unique(ids: Iterable[str], noun: str, name: str) -> None:
    for identifier, count in Counter(ids).most_common(1):
        if count > 1:
            raise SeekqaError(
                f"{name}: duplicate {noun} id {identifier!r}, used {count} times. "
                "Remove the copies or give each its own id."
            )


def text_of(content: Any) -> str:
    """A chat message's `content`, which may be null or a list of parts, of which some are text."""
    if not isinstance(content, list):
        return "" if content is None else str(content)
    parts = (part for part in content if isinstance(part, dict) and part.get("type") == "text")
    return "".join(text_of(part.get("text")) for part in parts)
