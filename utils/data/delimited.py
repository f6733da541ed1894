"""Read a CSV or TSV file into rows, whether a CSV writer made it or a plain join."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from ..messages import SeekqaError
from .fields import Record
from .files import MAX_BYTES

_LINE_END = re.compile(r"\r\n?|\n")
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_MOST_TITLE_LINES = 10
Line = tuple[int, list[str]]  # the number of a row's first line, and its cells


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


def delimited_rows(text: str, name: str, id_keys: Sequence[str]) -> list[Record]:
    """The header is the first line that names one of `id_keys`. A title may stand above it."""
    id_cell = rf"""(?:^|[,;\t]) *"?(?:{"|".join(id_keys)})"? *(?:[,;\t]|$)"""
    opening = _LINE_END.split(text, maxsplit=_MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
    skipped = next(
        (n for n, line in enumerate(opening) if re.search(id_cell, line, re.IGNORECASE)), 0
    )
    text = _LINE_END.split(text, maxsplit=skipped)[-1] if skipped else text
    # No column's name holds a delimiter, whereas replies hold them all.
    delimiter = max(",;\t", key=_LINE_END.split(text.lstrip(), maxsplit=1)[0].count)
    lines = _plain_lines(text) if delimiter == "\t" else None
    (_, header), *rows = lines or _quoted_lines(text, delimiter, name, skipped)
    names = [cell.strip().lower() for cell in header]
    if twice := [column for column in names if column and names.count(column) > 1]:
        raise SeekqaError(f"{name}: two columns are named {twice[0]!r}. Remove or rename one.")
    records: list[Record] = []
    for number, cells in rows:
        where = f"{name}: line {number + skipped}"
        if len(cells) > len(names):
            raise SeekqaError(
                f"{where} has {len(cells)} cells, but the header names {len(names)} columns. "
                "A reply that holds the delimiter must be in quotes."
            )
        if any(cells) and cells != header:
            records.append(
                TableRow(dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)), where)
            )
    return records


def _plain_lines(text: str) -> list[Line] | None:
    """The rows of a TSV in which a quotation mark is just text. None if it is not such a file."""
    lines = [
        (number, line.split("\t"))
        for number, line in enumerate(_LINE_END.split(text), 1)
        if line.strip()
    ]
    if len({len(cells) for _, cells in lines}) > 1:
        return None
    quoted = [cell for _, cells in lines for cell in cells if cell.startswith('"')]
    # A CSV writer quotes whole cells: all of them, or those with a quotation mark or a comma.
    has_reason = lines[0][1][-1] in quoted or any(re.search('[",]', cell[1:-1]) for cell in quoted)
    return None if has_reason and all(map(_QUOTED_CELL.fullmatch, quoted)) else lines


def _quoted_lines(text: str, delimiter: str, name: str, skipped: int) -> Iterator[Line]:
    csv.field_size_limit(MAX_BYTES)
    reader, start = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True), 1
    try:
        for cells in reader:
            if "".join(cells).strip() or len(cells) > 1:
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise SeekqaError(
            f"{name}: line {start + skipped} is neither JSON nor well-formed CSV or TSV ({error}). "
            "A reply that starts with a quotation mark must be quoted as a whole: write the file "
            "with a CSV library, or as JSON Lines."
        ) from None
