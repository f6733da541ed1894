"""A table for a terminal, as Markdown or as CSV. Names stay text in each."""

import re
from dataclasses import dataclass

from ..wording import TERMINAL_WIDTH, as_markdown, bullets, grid, one_line, wrapped
from .caption import Caption
from .cells import Cell, Table
from .grid import Block, Entry, Line, blocks_of
from .signs import ARROWS, PLUS_MINUS, key_to_signs, margin, shown_rank
from .study import Study

_SIGNS = {"best": "*", "tied": "=", "untested": "?"}
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def text_table(study: Study, markdown: bool) -> str:
    """The table with its caption. If it is too wide for a terminal, ± replaces the intervals."""
    caption = Caption(study)
    writer = _Writer(study, markdown, has_margins=False)
    blocks = list(blocks_of(study, caption, fits=lambda block: True))
    if not markdown and not all(map(writer.fits, blocks)):
        writer = _Writer(study, markdown, has_margins=True)
        blocks = list(blocks_of(study, caption, writer.fits))

    signs = _SIGNS | {"best": "Bold"} if markdown else _SIGNS
    notes = [
        caption.intervals(f"{PLUS_MINUS} gives" if writer.has_margins else "Brackets are"),
        *key_to_signs(study, blocks, signs),
        *(f"({letter}) {text}" for letter, text in caption.footnotes().items()),
        *caption.caveats(),
    ]
    subject = as_markdown(caption.subject()) if markdown else wrapped(caption.subject())
    return "\n\n".join([subject, *map(writer.block, blocks), bullets(notes, markdown)])


@dataclass(frozen=True)
class _Writer:
    """Spells blocks in one style."""

    study: Study
    markdown: bool
    has_margins: bool  # in place of whole intervals

    def fits(self, block: Block) -> bool:
        return all(len(line) <= TERMINAL_WIDTH for line in self.block(block).splitlines())

    def block(self, block: Block) -> str:
        title = ""
        heads = []
        rows = []
        for line in block.lines:
            if line.kind == "title":
                text = self._entry(line.entries[0])
                title = f"**{text}**\n\n" if self.markdown else f"{text}:\n"
            elif line.kind == "head":
                heads.append(line)
            else:
                rows.append(self._texts(line))
        headings = self._headings(block, heads)
        return title + grid(rows, headings, len(headings), self.markdown)

    def _headings(self, block: Block, heads: list[Line]) -> list[str]:
        """The heading of each column. It may have several lines, but not in Markdown."""
        if not self.markdown:
            by_column = zip(*map(self._texts, heads), strict=True)
            return ["\n".join(lines) for lines in by_column]
        # Each column gets its whole heading on one line, with the footnotes of its lowest line.
        of_name_columns = heads[-1].entries[: block.name_columns]
        lowest = heads[-1].entries[block.name_columns :]
        on_one_line = [
            Entry(heading, marks=entry.marks)
            for entry, heading in zip(lowest, block.headings, strict=True)
        ]
        return [self._entry(entry) for entry in of_name_columns + on_one_line]

    def _texts(self, line: Line) -> list[str]:
        """The line's text for each column. An entry that spans several stands in the first."""
        filler = "same" if line.kind == "body" else ""
        texts = []
        for entry in line.entries:
            text = self._entry(entry)
            if line.kind == "section":
                text = f"*{text}*" if self.markdown else f"{text}:"
            texts += [text, *[filler] * (entry.span - 1)]
        return texts

    def _entry(self, entry: Entry) -> str:
        content = entry.content
        if content is None:
            return "-"
        if isinstance(content, Cell):
            text = self._score(content, entry.span)
        else:
            text = as_markdown(content) if self.markdown else one_line(content)
        return f"{text} ({','.join(entry.marks)})" if entry.marks else text

    def _score(self, cell: Cell, span: int) -> str:
        """A cell's score with its rank, its interval and any arrow."""
        if cell.score is None:
            return "N/A"
        text = self.study.number(cell.score, cell.metric)
        rank = shown_rank(self.study, cell, span)
        if self.markdown:
            text = f"**{text}**" if rank == "best" else text + _SIGNS.get(rank, "")
        else:
            text += _SIGNS.get(rank, " ")  # The space keeps the intervals in line.
        text += self._interval(cell)
        if cell.spread is not None:
            text += f" sd {self.study.number(cell.spread, cell.metric)}"
        return text.rstrip() + ARROWS[cell.against]

    def _interval(self, cell: Cell) -> str:
        half = margin(cell)
        if half is None or cell.low is None or cell.high is None:
            return ""
        if self.has_margins:
            return PLUS_MINUS + self.study.number(half, cell.metric)
        low = self.study.number(cell.low, cell.metric)
        high = self.study.number(cell.high, cell.metric)
        return f" [{low}, {high}]"


def csv_table(table: Table) -> str:
    frame = table.to_frame()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_as_spreadsheet_text)
    return str(frame.to_csv(index=False, lineterminator="\n")).removesuffix("\n")


def _as_spreadsheet_text(value: object) -> object:
    """The value, with an apostrophe before a text such as "=A1" that would run as a formula."""
    return _FORMULA_START.sub("'", one_line(value)) if isinstance(value, str) else value
