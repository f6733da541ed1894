"""Read the rows of a CSV or TSV file."""

import csv
import io
import re
from typing import Any

from ..messages import SeekqaError
from .fields import Record
from .files import MAX_BYTES

_ID_CELL = re.compile(
    r'(?:^|[,;\t]) *"?(?:id|qid|question_id|idx|quac_dialog_id)"? *(?:[,;\t]|\s*$)', re.IGNORECASE
)
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
# A list of texts, objects or lists, or a tuple of texts, as pandas writes one into a cell.
WRITTEN_LIST = re.compile(
    r"""\[(?:['"].*['"]|\{.*\}|\[.*\]|[\w.]*\(.*\))\]|\(['"].*['"],(?: ['"].*['"])?\)""", re.DOTALL
)


class TableRow(Record):
    """Its cells are all text, so null looks like an empty text, and a list like its print-out."""

    def reply(self, key: str) -> str:
        if WRITTEN_LIST.fullmatch(text := super().reply(key)):
            self.fail(
                f"the field {key!r} holds a list that was written as text",
                "Join it into one text. If a model wrote it so, save the file as JSON Lines.",
            )
        return text


def _table_rows(text: str, name: str) -> list[Record]:
    """Of a CSV or TSV. Its header is the first line that names an id; a title may stand above."""
    lines = io.StringIO(text, newline="").readlines()
    start = next((number for number, line in enumerate(lines[:10]) if _ID_CELL.search(line)), 0)
    # The delimiter stands beside the id. Other names, and replies, may hold any.
    beside_id = _ID_CELL.search(lines[start])
    delimiter = max(",;\t", key=(beside_id[0] if beside_id else lines[start]).count)
    quoting: Any = (
        csv.QUOTE_NONE if delimiter == "\t" and _is_plain(lines[start:]) else csv.QUOTE_MINIMAL
    )
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(lines[start:], delimiter=delimiter, quoting=quoting, strict=True)
    rows: list[Record] = []
    where = f"{name}: line {start + 1}"
    try:
        names = [cell.strip().lower() for cell in next(reader)]
        if twice := [column for column in names if column and names.count(column) > 1]:
            raise SeekqaError(f"{name}: two columns are named {twice[0]!r}. Remove or rename one.")
        while where := f"{name}: line {start + reader.line_num + 1}":
            cells = next(reader)
            if not "".join(cells).strip() or [cell.strip().lower() for cell in cells] == names:
                continue
            if len(cells) > len(names) or any(names[len(cells) :]):
                raise SeekqaError(
                    f"{where} has {len(cells)} cells, but the header names {len(names)} columns. "
                    "The file may be cut off. A reply that holds the delimiter must be in quotes."
                )
            rows.append(TableRow(dict(zip(names, cells, strict=False)), where))
    except csv.Error as error:
        raise SeekqaError(
            f"{where} is neither JSON nor well-formed CSV or TSV ({error}). A reply that starts "
            "with a quotation mark must be quoted as a whole: write the file with a CSV library."
        ) from None
    except StopIteration:
        pass
    return rows


def _is_plain(lines: list[str]) -> bool:
    """Whether a TSV was made by a plain join, so that a quotation mark in it is just text."""
    rows = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()]
    quoted = [cell for cells in rows for cell in cells if cell.startswith('"')]
    # A CSV writer quotes whole cells: all of them, or those with a quotation mark or a comma.
    has_reason = rows[0][-1] in quoted or any(re.search('[",]', cell[1:-1]) for cell in quoted)
    is_quoted = has_reason and all(map(_QUOTED_CELL.fullmatch, quoted))
    return len(set(map(len, rows))) == 1 and not is_quoted
