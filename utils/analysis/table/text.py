"""A table for a terminal, Markdown or a spreadsheet. Names stay text in each."""

import re
from collections.abc import Iterator, Mapping

from ..wording import TERMINAL_WIDTH, as_markdown, bullets, grid, one_line, wrapped
from .caption import Caption
from .cells import Cell, Table
from .grid import Block, Entry, blocks_of
from .study import Study

_SIGNS = {"best": "*", "tied": "=", "untested": "?"}
ARROWS = {"above": "\u2191", "below": "\u2193", "": ""}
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
    yield from (f"{signs[rank]}: {text}." for rank, text in meanings.items() if rank in ranks)
    if study.control:
        yield (
            f"\u2191 and \u2193: above or below the same model with {study.control}, by a paired "
            "test (5%, Holm-corrected)."
        )


def text_table(study: Study, markdown: bool) -> str:
    """In a terminal that is too narrow for intervals, a score has its margin instead."""

    def fits(block: Block, is_brief: bool = True) -> bool:
        return (
            max(map(len, _laid_out(study, block, is_brief, False).splitlines())) <= TERMINAL_WIDTH
        )

    caption = Caption(study)
    blocks = list(blocks_of(study, caption, lambda _: True))
    if is_brief := not (markdown or all(fits(block, False) for block in blocks)):
        blocks = list(blocks_of(study, caption, fits))
    notes = [
        caption.intervals("\u00b1 gives" if is_brief else "Brackets are"),
        *rank_key(study, blocks, _SIGNS | ({"best": "Bold"} if markdown else {})),
        *(f"({letter}) {text}" for letter, text in caption.footnotes().items()),
        *caption.caveats(),
    ]
    subject = (as_markdown if markdown else wrapped)(caption.subject())
    tables = (_laid_out(study, block, is_brief, markdown) for block in blocks)
    return "\n\n".join([subject, *tables, bullets(notes, markdown)])


def _laid_out(study: Study, block: Block, is_brief: bool, markdown: bool) -> str:
    """Text has no cells that span columns. A heading stands over the first of its own."""
    title, heads, rows = "", list[list[str]](), list[list[str]]()
    for kind, entries in block.lines:
        if kind == "head" and markdown:  # which has only one line of headings
            named = zip(entries[block.stubs :], block.columns, strict=False)
            entries = entries[: block.stubs] + [Entry(text, 1, own.marks) for own, text in named]
        texts = []
        for entry in entries:
            text, filler = _text(study, entry, is_brief, markdown), "same" * (kind == "body")
            text = text if kind != "section" else f"*{text}*" if markdown else f"{text}:"
            texts += [text, *[filler] * (entry.span - 1)]
        if kind == "title":
            title = f"**{texts[0]}**\n\n" if markdown else f"{texts[0]}:\n"
        else:
            (heads if kind == "head" else rows).append(texts)
    headings = heads[-1] if markdown else [*map("\n".join, zip(*heads, strict=True))]
    return title + grid(rows, headings, len(headings), markdown)


def _text(study: Study, entry: Entry, is_brief: bool, markdown: bool) -> str:
    cell, marks = entry.content, f" ({','.join(entry.marks)})" if entry.marks else ""
    if not isinstance(cell, Cell):
        return "-" if cell is None else (as_markdown if markdown else one_line)(cell) + marks
    if cell.score is None:
        return f"N/A{marks}"
    text, rank = study.number(cell.score, cell.metric), shown_rank(study, cell, entry.span)
    sign = _SIGNS.get(rank, "" if markdown else " ")
    text = f"**{text}**" if markdown and rank == "best" else text + sign
    if (half := margin(cell)) is not None:
        low, high = (study.number(end or 0, cell.metric) for end in (cell.low, cell.high))
        text += f"\u00b1{study.number(half, cell.metric)}" if is_brief else f" [{low}, {high}]"
    spread = "" if cell.spread is None else f" sd {study.number(cell.spread, cell.metric)}"
    return (text + spread).rstrip() + ARROWS[cell.against] + marks


def csv_table(table: Table) -> str:
    def as_text(value: object) -> object:
        # The apostrophe keeps a spreadsheet from running a name as a formula.
        return _FORMULA_START.sub("'", one_line(value)) if isinstance(value, str) else value

    frame = table.to_frame()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(as_text)
    return str(frame.to_csv(index=False, lineterminator="\n")).removesuffix("\n")
