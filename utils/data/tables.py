"""Read the rows of a CSV or TSV file, whose delimiter, quoting and header are found by looking."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..messages import SeekqaError
from .fields import Record
from .files import MAX_BYTES

_DELIMITERS = ",;\t"
_HEADER_SEARCH_LINES = 10

# A whole cell that names a column of ids, with the delimiters on either side of it.
# In `reply;"ID";note` it matches `;"ID";`. In `valid,reply` it matches nothing.
_ID_CELL = re.compile(
    r"""
    (?: ^ | [,;\t] )
    [ ]* "? (?: id | qid | question_id | idx | quac_dialog_id ) "? [ ]*
    (?: [,;\t] | \s*$ )
    """,
    re.IGNORECASE | re.VERBOSE,
)

# A cell as a CSV writer quotes it: between quotation marks, with each one inside it doubled.
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')

# What pandas writes into a cell that held a list or a tuple: Python's print-out of it. Text such
# as "[1]" or "[citation needed]" does not match, since a model may well reply so.
WRITTEN_LIST = re.compile(
    r"""
      \[ ['"] .* ['"] \]                              # texts: ['a', 'b']
    | \[ \{ .* \} \]                                  # objects: [{'text': 'a'}]
    | \[ \[ .* \] \]                                  # lists: [['a'], ['b']]
    | \[ [\w.]* \( .* \) \]                           # tuples or instances: [Document('a')]
    | \( ['"] .* ['"] , (?: [ ] ['"] .* ['"] )? \)    # a tuple of texts: ('a',) or ('a', 'b')
    """,
    re.DOTALL | re.VERBOSE,
)


class TableRow(Record):
    """A row of a CSV or TSV file.

    Its cells are all text, so null looks like an empty text, and a list like its print-out.
    """

    def reply(self, key: str) -> str:
        """Return a model's reply, but refuse the print-out of a list, which would score wrongly."""
        text = super().reply(key)
        if WRITTEN_LIST.fullmatch(text):
            self.fail(
                f"the field {key!r} holds a list that was written as text",
                "Join it into one text. If a model wrote it so, save the file as JSON Lines.",
            )
        return text


class _SplitRow(NamedTuple):
    """The cells of one row, before they have names."""

    cells: list[str]
    where: str  # for errors: the file, and the line on which the row starts


def table_rows(text: str, name: str) -> list[Record]:
    """Return the rows in the text of the file `name`, keyed by the column names in lower case."""
    lines = io.StringIO(text, newline="").readlines()
    split_rows = _split_rows(lines, _header_index(lines), name)

    columns = _as_column_names(next(split_rows).cells)
    for column in columns:
        if column and columns.count(column) > 1:
            raise SeekqaError(f"{name}: two columns are named {column!r}. Remove or rename one.")

    rows: list[Record] = []
    for cells, where in split_rows:
        is_blank = not "".join(cells).strip()
        repeats_header = _as_column_names(cells) == columns  # as in files joined by `cat`
        if is_blank or repeats_header:
            continue
        # A header that ends in a delimiter has a last column with no name, which a row may lack.
        lacks_named_column = any(columns[len(cells) :])
        if len(cells) > len(columns) or lacks_named_column:
            raise SeekqaError(
                f"{where} has {len(cells)} cells, but the header names {len(columns)} columns. "
                "The file may be cut off. A reply that holds the delimiter must be in quotes."
            )
        rows.append(TableRow(dict(zip(columns, cells, strict=False)), where))
    return rows


def _as_column_names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _header_index(lines: list[str]) -> int:
    """Return the index of the first line that names a column of ids, or 0 if none does.

    The header need not be the first line, since a spreadsheet may put a title above it.
    """
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        if _ID_CELL.search(line):
            return index
    return 0


def _split_rows(lines: list[str], header_index: int, name: str) -> Iterator[_SplitRow]:
    """Yield the cells of the header, and then those of each row below it."""
    table = lines[header_index:]
    delimiter = _delimiter_of(table[0])
    csv.field_size_limit(MAX_BYTES)  # a cell may hold a whole paper, which is over the default
    if delimiter == "\t" and _is_joined_without_quoting(table):
        reader = csv.reader(table, delimiter=delimiter, quoting=csv.QUOTE_NONE, strict=True)
    else:
        reader = csv.reader(table, delimiter=delimiter, strict=True)

    while True:
        # A quoted cell may span lines, so the row's line is noted before the row is read.
        where = f"{name}: line {header_index + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise SeekqaError(
                f"{where} is neither JSON nor well-formed CSV or TSV ({error}). A reply that "
                "starts with a quotation mark must be quoted as a whole: write the file with a "
                "CSV library."
            ) from None
        if cells is None:
            return
        yield _SplitRow(cells, where)


def _delimiter_of(header: str) -> str:
    """Return the delimiter that stands beside the id's column, or else the header's commonest.

    Other names may hold any delimiter: `id;reply (short, plain, final)` is split at semicolons.
    """
    id_cell = _ID_CELL.search(header)
    sample = id_cell[0] if id_cell else header
    return max(_DELIMITERS, key=sample.count)


def _is_joined_without_quoting(lines: list[str]) -> bool:
    """Whether a TSV was made by joining cells with tabs, so that a quotation mark is just text.

    Such a file has equally many cells on every line, and no sign of a CSV writer's quoting.
    """
    rows = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()]
    widths = {len(cells) for cells in rows}
    return len(widths) == 1 and not _is_quoted_by_writer(rows)


def _is_quoted_by_writer(rows: list[list[str]]) -> bool:
    """Whether the quotation marks that open cells are a CSV writer's, and not part of the text.

    A writer quotes whole cells, and has a reason to: it quotes them all, the header's too, or it
    quotes those that hold a quotation mark or a comma. So `"He said ""no"" twice"` is a writer's.
    `"Yes" he said` is not a whole cell, and a writer had no reason to quote `"Yes"`.
    """
    quoted_cells = [cell for cells in rows for cell in cells if cell.startswith('"')]
    if not all(_QUOTED_CELL.fullmatch(cell) for cell in quoted_cells):
        return False
    header = rows[0]
    quotes_every_cell = header[-1].startswith('"')
    contents = [cell[1:-1] for cell in quoted_cells]
    some_cell_needs_quotes = any('"' in content or "," in content for content in contents)
    return quotes_every_cell or some_cell_needs_quotes
