"""Lay a study out in blocks of rows, for any form of text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from ...records.setting import UNKNOWN
from .caption import Caption
from .cells import Cell
from .study import Key, Study, speaks_for_itself


class Entry(NamedTuple):
    content: str | Cell | None  # None where no run gives a score
    span: int = 1
    marks: Sequence[str] = ()


class Line(NamedTuple):
    kind: Literal["title", "head", "section", "body"]
    entries: list[Entry]


@dataclass
class Block:
    stubs: int  # the number of columns at the left that name a row
    columns: list[str]  # the others' headings, each as one text
    lines: list[Line] = field(default_factory=list)


def blocks_of(study: Study, caption: Caption, fits: Callable[[Block], bool]) -> Iterator[Block]:
    """With `--by`, each task and metric has a block. One that does not fit is split in parts."""
    titled = study.column_factors if study.by else []
    for cells in study.grouped(study.cells, titled).values():
        title = study.title(cells[0], titled)
        title += "" if not title or caption.size(study.cells) else caption.size(cells)
        layout = _Layout(study, caption, cells, title)
        for size in range(len(layout.keys), 0, -1):
            count = -(-len(layout.keys) // size)
            size = -(-len(layout.keys) // count)  # parts of about one size
            starts = range(0, len(layout.keys), size)
            parts = [layout.block(layout.keys[start : start + size]) for start in starts]
            if size == 1 or all(map(fits, parts)):
                yield from parts
                break


class _Layout:
    def __init__(self, study: Study, caption: Caption, cells: list[Cell], title: str) -> None:
        self._study, self._caption, self._title = study, caption, title
        self._down, self._across = study.row_factors, study.column_factors
        self._swept = [cell for cell in study.cells if not study.is_control(cell)]
        self._methods, self._controls, self._spans = cells, list[Cell](), False
        if study.by and study.is_by_group:  # there are many groups, with long names and an n each
            self._down, self._across = [study.by], study.row_factors
        else:
            self._across = [study.by] if study.by else self._across
            self._part_controls(cells)
        in_columns = self._methods if self._spans else cells
        # A block of controls alone spans the columns of the other blocks.
        self._columns = study.grouped(in_columns or self._swept, self._across)
        self.keys = list(self._columns)
        self._said = caption.marks(cells) if title else []

    def _part_controls(self, cells: list[Cell]) -> None:
        study = self._study
        controls = [cell for cell in cells if study.is_control(cell)]
        methods = [cell for cell in cells if not study.is_control(cell)]
        # Where every row has a control of its own, such as its whole history, that is a column.
        rows = [study.grouped(own, self._down).keys() for own in (controls, methods)]
        if self._swept and not (study.by and rows[0] == rows[1]):
            self._methods, self._controls, self._spans = methods, controls, bool(study.by)

    def block(self, keys: list[Key]) -> Block:
        study, placed = self._study, self._methods + ([] if self._spans else self._controls)
        columns = study.grouped(placed, self._across)
        names = [*map(study.name, self._down), *["n"] * study.is_by_group]
        headings = [study.title(self._columns[key][0], self._across) for key in keys]
        block = Block(len(names), [text or "score" for text in headings])
        marks = {key: self._shared(columns.get(key, []), self._said) for key in keys}
        width = len(names) + len(keys)
        if self._title:
            block.lines.append(Line("title", [Entry(self._title, width, self._said)]))
        block.lines += self._head(names, keys, marks)
        block.lines += self._rows(self._methods, keys, marks)
        swept = [study.by] if self._spans and study.by else []
        for value, cells in study.grouped(self._controls, swept).items():
            block.lines.append(Line("section", [Entry(self._section(value), width)]))
            block.lines += self._rows(cells, [] if self._spans else keys, marks, len(keys))
        return block

    def _section(self, value: Key) -> str:
        if not (by := self._study.by):
            return "controls"
        name, label = self._study.name(by), self._study.label(by, value[0])
        if value[0] is UNKNOWN:
            return f"{name} unknown"
        return f"controls, with {'no' if label == 'none' else label} {name}"

    def _shared(self, cells: Sequence[Cell | None], said: Sequence[str]) -> list[str]:
        """The marks that go on a row's or a column's name in place of each of its cells."""
        return self._caption.marks(cells, said) if sum(map(bool, cells)) > 1 else []

    def _head(self, names: list[str], keys: list[Key], marks: dict[Key, list[str]]) -> list[Line]:
        study, rows = self._study, []
        for depth, factor in enumerate(self._across, 1):
            is_last = depth == len(self._across)
            # The innermost setting is named once, above its values.
            is_named_above = is_last and bool(study.by) and not speaks_for_itself(factor)
            if is_named_above:
                rows.append([Entry(study.name(factor), len(own)) for own in _runs(keys, depth - 1)])
            row = []
            for own in _runs(keys, depth):
                value, cell = own[0][depth - 1], self._columns[own[0]][0]
                text = study.label(factor, value) if is_named_above else study.title(cell, [factor])
                row.append(Entry(text, len(own), marks[own[0]] if is_last else ()))
            rows.append(row)
        rows = rows or [[Entry("score")]]
        stubs = [[""] * len(names)] * (len(rows) - 1) + [names]
        return [
            Line("head", [*map(Entry, left), *row]) for left, row in zip(stubs, rows, strict=True)
        ]

    def _rows(
        self, cells: list[Cell], keys: list[Key], marks: dict[Key, list[str]], span: int = 1
    ) -> Iterator[Line]:
        """Without `keys`, each row has one cell, which spans the columns."""
        study, previous = self._study, Key()
        for row, own in study.grouped(cells, self._down).items():
            by_key = study.grouped(own, self._across)
            found = [next(iter(by_key.get(key, [])), None) for key in keys] if keys else [own[0]]
            if not any(found):
                continue
            # A name is written where it changes.
            stubs = [
                Entry("" if previous[: at + 1] == row[: at + 1] else study.label(factor, row[at]))
                for at, factor in enumerate(self._down)
            ]
            of_columns = [marks[key] for key in keys] or [[]]
            above = [*self._said, *set(of_columns[0]).intersection(*of_columns)]
            of_row = self._shared(found, above)
            stubs[-1] = stubs[-1]._replace(marks=of_row)
            if study.is_by_group:
                sizes = [cell.n for cell in own]
                stubs.append(Entry("-".join(dict.fromkeys(map(str, (min(sizes), max(sizes)))))))
            said = [*self._said, *of_row]
            entries = [
                Entry(cell, 1 if keys else span, self._caption.marks([cell], [*said, *of_column]))
                for cell, of_column in zip(found, of_columns, strict=True)
            ]
            yield Line("body", stubs + entries)
            previous = row


def _runs(keys: list[Key], depth: int) -> list[list[Key]]:
    """The stretches of columns that share their first `depth` headings."""
    return [list(own) for _, own in groupby(keys, lambda key: key[:depth])]
