"""Typed access to parsed JSON, with errors that name the file, the record and the field."""

import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import Any, NoReturn, TypeAlias

from ..messages import SeekqaError

# A value parsed from a file. Nothing is known of its type until a `Record` has checked it.
Json: TypeAlias = Any


class Record:
    """One JSON object of a file. Each method that reads a field also checks its type.

    `where` starts every error message, as in "dev.json: paper 3, question 2 (id 'q7')".
    """

    def __init__(self, value: object, where: str) -> None:
        self.where = where
        if not isinstance(value, dict):
            self.fail(f"expected an object, found {reprlib.repr(value)}")
        self.fields: dict[str, Json] = value

    def fail(self, problem: str, remedy: str = "Correct or remove the record.") -> NoReturn:
        """Raise an error that says where the record is, what is wrong and what to do."""
        raise SeekqaError(f"{self.where}: {problem}. {remedy}")

    def first_key(self, keys: Iterable[str]) -> str | None:
        """Return the first of `keys` that the record has, or None if it has none."""
        for key in keys:
            if key in self.fields:
                return key
        return None

    def get(self, key: str, kind: type | UnionType, expected: str) -> Json:
        """Return a field that must be of type `kind`. `expected` is that type in a user's words."""
        if key not in self.fields:
            self.fail(f"the field {key!r} is missing")
        value = self.fields[key]
        if not isinstance(value, kind):
            self.fail(f"the field {key!r} must be {expected}, but is {reprlib.repr(value)}")
        return value

    def identify(self, key: str) -> str:
        """Return the id in the field `key`, and name it in this record's later errors."""
        identifier = self.text(key)
        if not identifier:
            self.fail(f"the field {key!r} is empty")
        self.where += f" (id {identifier!r})"
        return identifier

    def text(self, key: str) -> str:
        text: str = self.get(key, str, "text")
        self._require_encodable(key, text)
        return text

    def optional_text(self, key: str) -> str:
        """Return a text, or "" if the field is null or missing."""
        if self.fields.get(key) is None:
            return ""
        return self.text(key)

    def reply(self, key: str) -> str:
        """Return a model's reply as text, whatever a table or a server has made of it.

        pandas turns the reply "42" into a number, and an empty reply into null or NaN. A chat API
        may give a list of parts.
        """
        value = self.fields.get(key)
        if is_list_of_objects(value):
            return text_of(value)
        value = self.get(key, str | int | float | None, "text")
        if value is None or is_nan(value):
            return ""
        return str(value)

    def optional_flag(self, key: str) -> bool | None:
        """Return true or false, or None if the field is null or missing."""
        if self.fields.get(key) is None:
            return None
        flag: bool = self.get(key, bool, "true or false")
        return flag

    def texts(self, key: str) -> list[str]:
        values = self.get(key, list, "a list of texts")
        for value in values:
            if not isinstance(value, str):
                self.fail(f"the field {key!r} must hold texts, but holds {reprlib.repr(value)}")
        for value in values:
            self._require_encodable(key, value)
        return list(values)

    def child(self, key: str) -> "Record":
        """Return the object in the field `key` as a record."""
        return Record(self.get(key, dict, "an object"), f"{self.where}, {key}")

    def children(self, key: str, noun: str, columns: Sequence[str] = ()) -> list["Record"]:
        """Return the list of objects in the field `key` as records, which errors call `noun`.

        The Hugging Face Hub stores [{"a": 1}, {"a": 2}] as {"a": [1, 2]}. To accept that form too,
        name the `columns` to take from it.
        """
        if columns and isinstance(self.fields.get(key), dict):
            table = self.child(key)
            lists = {name: table.get(name, list, "a list") for name in columns}
            return self.zipped(noun, lists)
        return numbered(self.get(key, list, "a list"), f"{self.where}, {noun}")

    def zipped(self, noun: str, columns: Mapping[str, Sequence[object]]) -> list["Record"]:
        """Make records of parallel lists: {"a": [1, 2]} gives {"a": 1} and {"a": 2}."""
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            self.fail(f"the lists that describe each {noun} differ in length: {lengths}")
        rows = []
        for cells in zip(*columns.values(), strict=True):
            rows.append(dict(zip(columns, cells, strict=True)))
        return numbered(rows, f"{self.where}, {noun}")

    def _require_encodable(self, key: str, text: str) -> None:
        """Refuse half a surrogate pair, which JSON allows but tokenizers and Arrow do not."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            self.fail(f"the field {key!r} holds half a surrogate pair at character {error.start}")


def numbered(values: Iterable[object], where: str) -> list[Record]:
    """Make a record of each value. Errors call them "`where` 1", "`where` 2" and so on."""
    return [Record(value, f"{where} {number}") for number, value in enumerate(values, 1)]


def rows_of(values: list[Json]) -> list[Json]:
    """Return a file's rows, whether they stand one to a line or in one JSON array."""
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    return values


def only_object(values: list[Json]) -> dict[str, Json] | None:
    """Return the JSON object that is the whole of a file, or None if the file is anything else."""
    if len(values) == 1 and isinstance(values[0], dict):
        return values[0]
    return None


def is_list_of_objects(value: object) -> bool:
    """Whether the value is a list of JSON objects, with at least one."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) for item in value)


def is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def require_unique(ids: Iterable[str], noun: str, name: str) -> None:
    """Raise an error if an id occurs twice. `noun` is what has the ids, and `name` is the file."""
    counts = Counter(ids)
    if not counts:
        return
    [(identifier, count)] = counts.most_common(1)
    if count > 1:
        raise SeekqaError(
            f"{name}: duplicate {noun} id {identifier!r}, used {count} times. "
            "Remove the copies or give each its own id."
        )


def text_of(content: Json) -> str:
    """Return the text in a chat message's `content`, which is a text, null or a list of parts.

    Only parts such as {"type": "text", "text": "Yes"} count. Others hold images or reasoning.
    """
    if content is None:
        return ""
    if not isinstance(content, list):
        return str(content)
    texts = []
    for part in content:
        if isinstance(part, dict) and part.get("type") == "text":
            texts.append(text_of(part.get("text")))
    return "".join(texts)
