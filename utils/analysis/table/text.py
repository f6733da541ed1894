"""A table for a terminal, Markdown or a spreadsheet. Names stay text in each."""

import re
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise

from ..wording import TERMINAL_WIDTH, as_markdown, grid, one_line, wrapped
from .caption import Caption
from .cells import Cell, Table
from .grid import Block, Entry, blocks_of
from .study import Study

_SIGNS = {"best": "*", "tied": "=", "untested": "?"}
_GAP = "  "
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def margin(cell: Cell) -> float | None:
    """Half of the interval. An end that was held to 0 or 1 is nearer, so the other one counts."""
    if cell.score is None or cell.low is None or cell.high is None:
        return None
    return max(cell.score - cell.low, cell.high - cell.score)


def shown_rank(study: Study, cell: Cell, span: int) -> str:
    """A control that spans the columns was not tested against their scores."""
    return "" if span > 1 and study.is_control(cell) else cell.rank


def rank_key(study: Study, blocks: list[Block], signs: Mapping[str, str]) -> Iterator[str]:
    entries = (entry for block in blocks for line in block.lines for entry in line.entries)
    ranks = {shown_rank(study, cell, span) for cell, span, _ in entries if isinstance(cell, Cell)}
    among = "row" if study.is_by_group else "column"
    among += " and block" if study.by and study.column_factors else ""
    if study.ranked_within:
        among += f", among rows with the same {' and '.join(map(study.name, study.ranked_within))}"
    meanings = {
        "best": f"best in its {among}",
        "tied": "a paired test cannot tell it from the best (5%, Holm-corrected for all pairs)",
        "untested": "not tested against the best, which needs samples, a mean and two clusters",
    }
    return (f"{signs[rank]}: {text}." for rank, text in meanings.items() if rank in ranks)


def terminal_table(study: Study) -> str:
    caption = Caption(study)
    blocks = list(blocks_of(study, caption, lambda _: True))
    is_brief = not all(_fits(study, block, False) for block in blocks)
    if is_brief:
        blocks = list(blocks_of(study, caption, lambda block: _fits(study, block, True)))
    notes = _notes(study, caption, blocks, _SIGNS, "\u00b1 gives" if is_brief else "Brackets are")
    tables = ("\n".join(_lines(study, block, is_brief)) for block in blocks)
    return "\n\n".join(
        [wrapped(caption.subject()), *tables, "\n".join(wrapped(note, "- ") for note in notes)]
    )


def _fits(study: Study, block: Block, is_brief: bool) -> bool:
    return max(map(len, _lines(study, block, is_brief))) <= TERMINAL_WIDTH


def _lines(study: Study, block: Block, is_brief: bool) -> Iterator[str]:
    texts = [
        [one_line(_text(study, entry, is_brief)) for entry in line.entries] for line in block.lines
    ]
    widths = [0] * (block.stubs + len(block.columns))
    places = [
        [*accumulate((entry.span for entry in line.entries), initial=0)] for line in block.lines
    ]
    spans = [
        (start, end, text)
        for own, row in zip(places, texts, strict=True)
        for (start, end), text in zip(pairwise(own), row, strict=True)
    ]

    def width(start: int, end: int) -> int:
        return sum(widths[start:end]) + len(_GAP) * (end - start - 1)

    for start, end, text in sorted(spans, key=lambda span: span[1] - span[0]):
        widths[end - 1] += max(0, len(text) - width(start, end))
    for number, (line, own, row) in enumerate(zip(block.lines, places, texts, strict=True)):
        if line.kind in ("body", "section") and block.lines[number - 1].kind == "head":
            yield _GAP.join("-" * size for size in widths)
        parts = (
            f" {text} ".center(width(start, end), ".")
            if text and start and width(start, end) > len(text) + 3 and end - start > 1
            else text.ljust(width(start, end))
            for (start, end), text in zip(pairwise(own), row, strict=True)
        )
        yield (f"{row[0]}:" if line.kind in ("title", "section") else _GAP.join(parts)).rstrip()


def markdown_table(study: Study) -> str:
    caption = Caption(study)
    blocks = list(blocks_of(study, caption, lambda _: True))
    parts = [as_markdown(caption.subject())]
    for block in blocks:
        rows, headings = [], []
        for line in block.lines:
            texts = [_text(study, entry, False, markdown=True) for entry in line.entries]
            if line.kind == "title":
                parts.append(f"**{texts[0]}**")
            elif line.kind == "head":  # Markdown has one line of headings, and no spans
                named = (
                    entry._replace(content=text)
                    for entry, text in zip(line.entries[block.stubs :], block.columns, strict=False)
                )
                headings = texts[: block.stubs] + [
                    _text(study, entry, False, markdown=True) for entry in named
                ]
            elif line.kind == "section":
                rows.append([f"*{texts[0]}*"] + [""] * (len(headings) - 1))
            else:
                rows.append(texts + ["same"] * (len(headings) - len(texts)))
        parts.append(grid(rows, headings, len(headings), markdown=True))
    notes = _notes(study, caption, blocks, _SIGNS | {"best": "Bold"}, "Brackets are")
    return "\n\n".join([*parts, "\n".join(f"- {as_markdown(note)}" for note in notes)])


def _text(study: Study, entry: Entry, is_brief: bool, markdown: bool = False) -> str:
    cell, marks = entry.content, f" ({','.join(entry.marks)})" if entry.marks else ""
    if not isinstance(cell, Cell):
        return "-" if cell is None else (as_markdown(cell) if markdown else cell) + marks
    if cell.score is None:
        return f"N/A{marks}"
    text, rank = study.number(cell.score, cell.metric), shown_rank(study, cell, entry.span)
    text = (
        f"**{text}**"
        if markdown and rank == "best"
        else text + _SIGNS.get(rank, "" if markdown else " ")
    )
    if (half := margin(cell)) is not None:
        low, high = (study.number(end or 0, cell.metric) for end in (cell.low, cell.high))
        text += f"\u00b1{study.number(half, cell.metric)}" if is_brief else f" [{low}, {high}]"
    spread = "" if cell.spread is None else f" sd {study.number(cell.spread, cell.metric)}"
    return (text + spread).rstrip() + marks


def _notes(
    study: Study, caption: Caption, blocks: list[Block], signs: Mapping[str, str], form: str
) -> list[str]:
    return [
        caption.intervals(form),
        *rank_key(study, blocks, signs),
        *(f"({letter}) {text}" for letter, text in caption.footnotes().items()),
        *caption.caveats(),
    ]


def csv_table(table: Table) -> str:
    def as_text(value: object) -> object:
        # The apostrophe keeps a spreadsheet from running a name as a formula.
        return _FORMULA_START.sub("'", one_line(value)) if isinstance(value, str) else value

    frame = table.to_frame()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(as_text)
    return str(frame.to_csv(index=False, lineterminator="\n")).removesuffix("\n")
