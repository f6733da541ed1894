"""Tables as compact JSON, which `data.js` unpacks.

The questions on one paper all repeat its text, and so do their prompts. So each distinct line is
stored once, a text is a list of its lines' numbers, and a table holds its texts' numbers:

    add("replies", answer="a\\nb", score=1.0)
    add("replies", answer="b", score=0.5)

    {"tables": {"replies": {"answer": ["0", "1"], "score": [1.0, 0.5]}},
     "texts": [[0, 1], [1]],
     "lines": ["a", "b"]}

A text's number is written as a string, which tells it from a value that really is a number.
"""

from collections import defaultdict
from typing import Any


class PackedTables:
    """Several tables that share their texts. Each is stored by column."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[str, list[object]]] = defaultdict(dict)
        self._number_by_text: dict[str, str] = {}

    def add(self, table: str, **row: object) -> None:
        """Append a row. All rows of a table must have the same columns."""
        columns = self._tables[table]
        for name, value in row.items():
            columns.setdefault(name, []).append(self._packed(value))

    def _packed(self, value: object) -> object:
        if isinstance(value, list):
            return [self._packed(item) for item in value]
        if isinstance(value, str):
            next_number = str(len(self._number_by_text))
            return self._number_by_text.setdefault(value, next_number)
        if isinstance(value, bool):
            return int(value)  # 0 is shorter than false.
        return value

    def as_json(self) -> dict[str, Any]:
        number_by_line: dict[str, int] = {}
        texts = []
        for text in self._number_by_text:
            numbers = []
            for line in text.split("\n"):
                numbers.append(number_by_line.setdefault(line, len(number_by_line)))
            texts.append(numbers)
        return {"tables": self._tables, "texts": texts, "lines": list(number_by_line)}
