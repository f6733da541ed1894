"""Lay a study out in blocks of lines, which `text` and `latex` then spell."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from ...records.setting import UNKNOWN
from .caption import Caption
from .cells import Cell
from .study import Key, Study, speaks_for_itself

Marks = list[str]  # the letters of footnotes


class Entry(NamedTuple):
    """What stands in one place of a line."""

    content: str | Cell | None  # None where no run gives a score
    span: int = 1  # the number of columns that it takes
    marks: Sequence[str] = ()


class Line(NamedTuple):
    """A title tops a block. A section line heads the controls, below the other rows."""

    kind: Literal["title", "head", "section", "body"]
    entries: list[Entry]


@dataclass
class Block:
    """One rectangle of a table, with its own headings."""

    name_columns: int  # how many columns at the left name the row. Their entries are its *stubs*.
    headings: list[str]  # for each other column, all lines of its heading as one text
    lines: list[Line] = field(default_factory=list)


def blocks_of(study: Study, caption: Caption, fits: Callable[[Block], bool]) -> Iterator[Block]:
    """The table's blocks: one in all, or with `--by` one for each task and metric.

    A block for which `fits` is false is split into several, each with some of its columns.
    """
    title_factors = study.column_factors if study.by else []
    for cells in study.grouped(study.cells, title_factors).values():
        title = study.title(cells[0], title_factors)
        # If the blocks differ in their number of questions, each title gives its own.
        if title and not caption.question_count_text(study.cells):
            title += caption.question_count_text(cells)
        yield from _widest_that_fit(_Layout(study, caption, cells, title), fits)


def _widest_that_fit(layout: "_Layout", fits: Callable[[Block], bool]) -> list[Block]:
    """The fewest blocks of about one width that all fit, or else one for each column."""
    keys = layout.column_keys
    blocks: list[Block] = []
    for count in range(1, len(keys) + 1):
        width = math.ceil(len(keys) / count)
        blocks = [layout.block(keys[start : start + width]) for start in range(0, len(keys), width)]
        if all(map(fits, blocks)):
            break
    return blocks


class _Layout:
    """Places the cells that share a title.

    A footnote's letter stands as far out as it can: on the title, on a column, on a row, or only
    then on a cell.
    """

    def __init__(self, study: Study, caption: Caption, cells: list[Cell], title: str) -> None:
        self._study = study
        self._caption = caption
        self._title = title
        self._title_marks = caption.marks(cells) if title else []

        self._down = study.row_factors
        self._across = [study.by] if study.by else study.column_factors
        if study.is_by_group:  # There are many groups, each with a long name and an n.
            self._down, self._across = self._across, self._down

        self._main_cells = cells
        self._controls: list[Cell] = []
        if self._sets_controls_apart(cells):
            self._main_cells = [cell for cell in cells if not study.is_control(cell)]
            self._controls = [cell for cell in cells if study.is_control(cell)]
        # In a sweep, a control has no value of the swept setting, and so spans all columns.
        self._controls_span = study.is_sweep and bool(self._controls)

        in_columns = self._main_cells if self._controls_span else cells
        self._cells_by_column = study.grouped(in_columns, self._across)
        # A block with only spanning controls takes its headings from the other blocks.
        headed = in_columns or [cell for cell in study.cells if not study.is_control(cell)]
        by_column = study.grouped(headed, self._across)
        self._first_in_column = {key: column[0] for key, column in by_column.items()}
        self.column_keys = list(by_column)

    def _sets_controls_apart(self, cells: list[Cell]) -> bool:
        """Whether any controls among the cells go into a section below the other rows."""
        study = self._study
        if study.is_by_group or all(map(study.is_control, study.cells)):
            return False
        if not study.is_sweep:
            return True
        # If every row has a control of its own, as each model has its run with the whole history,
        # the controls form one more column instead.
        with_control = study.grouped(filter(study.is_control, cells), self._down)
        with_other = study.grouped(
            [cell for cell in cells if not study.is_control(cell)], self._down
        )
        return with_control.keys() != with_other.keys()

    def block(self, keys: list[Key]) -> Block:
        """The block with these of the columns."""
        study = self._study
        stub_names = [study.name(factor) for factor in self._down]
        if study.is_by_group:
            stub_names.append("n")
        headings = [study.title(self._first_in_column[key], self._across) for key in keys]
        block = Block(len(stub_names), [heading or "score" for heading in headings])
        marks = {
            key: self._shared_marks(self._cells_by_column.get(key, []), self._title_marks)
            for key in keys
        }

        width = len(stub_names) + len(keys)
        if self._title:
            block.lines.append(Line("title", [Entry(self._title, width, self._title_marks)]))
        block.lines += self._head(stub_names, marks)
        block.lines += self._body(self._main_cells, marks)
        if self._controls_span and study.by:
            for (value,), cells in study.grouped(self._controls, [study.by]).items():
                block.lines.append(Line("section", [Entry(self._controls_heading(value), width)]))
                block.lines += self._spanning_body(cells, span=len(keys))
        elif self._controls:
            block.lines.append(Line("section", [Entry("controls", width)]))
            block.lines += self._body(self._controls, marks)
        return block

    def _controls_heading(self, swept_value: object) -> str:
        """The heading over a sweep's controls, as in "controls, with no budget".

        `swept_value` is None or UNKNOWN, since a run with any other value is no control.
        """
        assert self._study.by is not None
        name = self._study.name(self._study.by)
        if swept_value is UNKNOWN:
            return f"{name} unknown"
        label = self._study.label(self._study.by, None)  # `--names` may call it "full", say.
        return f"controls, with {'no' if label == 'none' else label} {name}"

    def _shared_marks(self, cells: Sequence[Cell | None], said: Marks) -> Marks:
        """The letters that go on a row's or a column's name, in place of each of its cells."""
        has_several = sum(cell is not None for cell in cells) > 1
        return self._caption.marks(cells, said) if has_several else []

    def _head(self, stub_names: list[str], marks: dict[Key, Marks]) -> list[Line]:
        """A line of headings for each factor that parts the columns. The last names the stubs."""
        headings = list(self._headings(marks)) or [[Entry("score")]]
        blank_stubs = [Entry("")] * len(stub_names)
        lines = [Line("head", blank_stubs + entries) for entries in headings[:-1]]
        return [*lines, Line("head", [*map(Entry, stub_names), *headings[-1]])]

    def _headings(self, marks: dict[Key, Marks]) -> Iterator[list[Entry]]:
        """The entries of each line of column headings, from the outermost factor inwards."""
        study = self._study
        keys = list(marks)
        for place, factor in enumerate(self._across):
            is_innermost = place == len(self._across) - 1
            # The innermost setting is named once, above its values.
            is_named_above = is_innermost and study.by and not speaks_for_itself(factor)
            if is_named_above:
                yield [Entry(study.name(factor), len(run)) for run in _stretches(keys, place)]
            entries = []
            for stretch in _stretches(keys, place + 1):
                key = stretch[0]
                if is_named_above:
                    text = study.label(factor, key[place])
                else:
                    text = study.title(self._first_in_column[key], [factor])
                entries.append(Entry(text, len(stretch), marks[key] if is_innermost else ()))
            yield entries

    def _body(self, cells: list[Cell], column_marks: dict[Key, Marks]) -> Iterator[Line]:
        """A line for each row that has a cell in any of these columns."""
        first_marks, *other_marks = column_marks.values()
        on_every_column = set(first_marks).intersection(*other_marks)
        previous: Key = ()
        for row, row_cells in self._study.grouped(cells, self._down).items():
            by_column = self._study.grouped(row_cells, self._across)
            placed = [by_column[key][0] if key in by_column else None for key in column_marks]
            if not any(placed):
                continue
            row_marks = self._shared_marks(placed, [*self._title_marks, *on_every_column])
            entries = self._stubs(row, previous, row_marks)
            if self._study.is_by_group:
                entries.append(Entry(range_of_sizes(row_cells)))
            for cell, of_column in zip(placed, column_marks.values(), strict=True):
                said = [*self._title_marks, *row_marks, *of_column]
                entries.append(Entry(cell, marks=self._caption.marks([cell], said)))
            yield Line("body", entries)
            previous = row

    def _spanning_body(self, cells: list[Cell], span: int) -> Iterator[Line]:
        """A line for each row, with one cell across all columns."""
        previous: Key = ()
        for row, (cell, *_) in self._study.grouped(cells, self._down).items():
            entry = Entry(cell, span, self._caption.marks([cell], self._title_marks))
            yield Line("body", [*self._stubs(row, previous, marks=[]), entry])
            previous = row

    def _stubs(self, row: Key, previous: Key, marks: Marks) -> list[Entry]:
        """The names of a row. Each is written only where it changes from the previous row."""
        entries = []
        for place, factor in enumerate(self._down):
            is_unchanged = previous[: place + 1] == row[: place + 1]
            entries.append(Entry("" if is_unchanged else self._study.label(factor, row[place])))
        entries[-1] = entries[-1]._replace(marks=marks)
        return entries


def range_of_sizes(cells: list[Cell]) -> str:
    """Their number of questions, as in "12" or "9-12"."""
    fewest = min(cell.n for cell in cells)
    most = max(cell.n for cell in cells)
    return str(most) if fewest == most else f"{fewest}-{most}"


def _stretches(keys: list[Key], depth: int) -> list[list[Key]]:
    """The stretches of neighbouring columns that share their first `depth` headings."""
    return [list(stretch) for _, stretch in groupby(keys, lambda key: key[:depth])]
