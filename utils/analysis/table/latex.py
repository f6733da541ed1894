"""A table and a figure's caption as LaTeX, for a page of one column or two."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ...messages import log
from ..wording import one_line
from .caption import Caption
from .cells import Cell
from .grid import Block, Entry, Line, blocks_of
from .signs import ARROWS, PLUS_MINUS, key_to_signs, margin, shown_rank
from .study import Study

_RANKED = {"best": r"\textbf{%s}", "tied": r"%s$^\dagger$", "untested": "%s$^?$"}
_SIGNS = {"best": "Bold", "tied": "\u2020", "untested": "?"}  # as the caption names them
_ESCAPES = str.maketrans({
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": "{}`", "\u00b1": r"$\pm$",
    "\u2191": r"$\uparrow$", "\u2193": r"$\downarrow$", "\u2020": r"$\dagger$",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
})  # fmt: skip
_BEYOND_PDFLATEX = re.compile(r"[^\x00-\u017f\u2010-\u2026]")

# Widths in points. Those of the page are the ACL style's, which is about the narrowest in use.
_COLUMN_WIDTH = 219
_PAGE_WIDTH = 455
_CHARACTER_WIDTH = 4.7  # at \small
_COLUMN_GAP = 8
_SCRIPT_SIZE = 0.8  # the width of \scriptsize over that of \small
_LINES_ON_A_PAGE = 45


def latex_table(study: Study) -> str:
    caption = Caption(study)
    blocks = _blocks_for_a_page(study, caption)
    environment = "table" if _width(study, blocks) <= _COLUMN_WIDTH else "table*"
    column_count = blocks[0].name_columns + max(len(block.headings) for block in blocks)
    sentences = [caption.intervals(f"{PLUS_MINUS} gives"), *key_to_signs(study, blocks, _SIGNS)]
    lines = [
        rf"\begin{{{environment}}}",
        rf"\centering\small\setlength{{\tabcolsep}}{{{_COLUMN_GAP // 2}pt}}",
        rf"\begin{{tabular}}{{@{{}}{'l' * column_count}@{{}}}}",
        *_tabular(study, blocks),
        r"\bottomrule",
        r"\end{tabular}",
        latex_caption(study, caption, sentences, label_prefix="tab"),
        rf"\end{{{environment}}}",
    ]
    _warn_of_other_scripts("".join(lines))
    signatures = [one_line(f"% {cell.model}: {cell.signature}") for cell in study.all_cells]
    return "\n".join([r"% Needs \usepackage{booktabs}.", *lines, *dict.fromkeys(signatures)])


def _warn_of_other_scripts(text: str) -> None:
    characters = "".join(dict.fromkeys(_BEYOND_PDFLATEX.findall(text)))
    if characters:
        log.warning(
            f"pdflatex cannot set {characters[:20]!r}. Use xelatex or lualatex with a font that "
            "has them, or rename with --names."
        )


def _blocks_for_a_page(study: Study, caption: Caption) -> list[Block]:
    """The table's blocks, split so that they fit the page. It warns if they still do not.

    Blocks share one tabular, so together they can be wider than any of them. If they are too wide,
    they are made again with less room for each.
    """

    def fits(share_of_page: float, block: Block) -> bool:
        return _width(study, [block]) <= share_of_page * _PAGE_WIDTH

    for share_of_page in (1, 0.85, 0.7):
        blocks = list(blocks_of(study, caption, partial(fits, share_of_page)))
        if _width(study, blocks) <= _PAGE_WIDTH:
            break
    line_count = sum(line.kind != "head" for block in blocks for line in block.lines)
    if line_count > _LINES_ON_A_PAGE or _width(study, blocks) > _PAGE_WIDTH:
        log.warning("The table is larger than a page. Narrow it with --tasks, --where or --names.")
    return blocks


def latex_caption(
    study: Study, caption: Caption, sentences: Iterable[str], label_prefix: str
) -> str:
    """The `\\caption`, with `sentences` after its subject, and a `\\label`."""
    parts = [_escaped(sentence) for sentence in (caption.subject(), *sentences)]
    parts += [_marks([letter]) + _escaped(text) for letter, text in caption.footnotes().items()]
    # A note may hold a long path.
    parts += [_escaped(text).replace("/", r"/\allowbreak{}") for text in caption.caveats()]
    first = study.cells[0]
    name = re.sub(r"[^A-Za-z0-9]+", "-", f"{first.task} {first.metric} {study.by or ''}").strip("-")
    return f"\\caption{{{' '.join(parts)}}}\n\\label{{{label_prefix}:{name}}}"


def _tabular(study: Study, blocks: list[Block]) -> Iterator[str]:
    """The lines of all blocks. Headings are repeated only where they change."""
    previous_head: list[Line] = []
    for block in blocks:
        head = [line for line in block.lines if line.kind == "head"]
        if head != previous_head:
            yield r"\midrule" if previous_head else r"\toprule"
            for line in head[:-1]:
                yield _row(study, line, block.name_columns)
                yield from _rules_under(line)
            yield _row(study, head[-1], block.name_columns)
        previous_head = head
        yield r"\midrule"
        for line in block.lines:
            if line.kind == "section":
                yield r"\addlinespace[3pt]"
            if line.kind != "head":
                yield _row(study, line, block.name_columns)


def _rules_under(line: Line) -> Iterator[str]:
    """A rule under each heading that spans several columns."""
    column = 1
    for entry in line.entries:
        if entry.span > 1 and entry.content:
            yield rf"\cmidrule(lr){{{column}-{column + entry.span - 1}}}"
        column += entry.span


def _row(study: Study, line: Line, name_columns: int) -> str:
    """One line of the tabular. Its first `name_columns` entries name the row."""
    if line.kind in ("title", "section"):
        return _heading_row(study, line)
    texts = []
    for place, entry in enumerate(line.entries):
        text = _entry(study, entry)
        if entry.span > 1 and line.kind == "body":
            text = rf"\multicolumn{{{entry.span}}}{{c}}{{\dotfill{{}}{text}\dotfill{{}}}}"
        elif line.kind == "head" and place >= name_columns:
            text = rf"\multicolumn{{{entry.span}}}{{c}}{{{text}}}"
        elif place == 0:  # The `\\` before it would read a leading [ or * as its own argument.
            text = f"{{{text}}}"
        texts.append(text)
    return " & ".join(texts) + r" \\"


def _heading_row(study: Study, line: Line) -> str:
    """A title or a section, which has one entry across the table."""
    [entry] = line.entries
    style = r"\textbf" if line.kind == "title" else r"\textit"
    is_long = len(str(entry.content)) * _CHARACTER_WIDTH > _COLUMN_WIDTH
    shape = r"p{0.8\linewidth}" if is_long else "l"
    return rf"\multicolumn{{{entry.span}}}{{@{{}}{shape}}}{{{style}{{{_entry(study, entry)}}}}} \\"


def _entry(study: Study, entry: Entry) -> str:
    content = entry.content
    if content is None:
        return "--"
    text = _score(study, content, entry.span) if isinstance(content, Cell) else _escaped(content)
    return text + _marks(entry.marks)


def _score(study: Study, cell: Cell, span: int) -> str:
    """A cell's score with its rank, its margin and any arrow."""
    figures = _figures(study, cell)
    text = _RANKED.get(shown_rank(study, cell, span), "%s") % figures.score
    # Padding sets the decimal points of one metric in line.
    peers = [other for other in study.cells if other.metric == cell.metric]
    missing_digits = max(len(_figures(study, peer).score) for peer in peers) - len(figures.score)
    if missing_digits and span == 1:
        text = rf"\phantom{{{'0' * missing_digits}}}{text}"
    if figures.small_print:
        text += rf"\,{{\scriptsize {_escaped(figures.small_print)}}}"
    return text + _escaped(ARROWS[cell.against])


class _Figures(NamedTuple):
    """A cell's numbers as plain text."""

    score: str
    small_print: str = ""  # its margin and its standard deviation


def _figures(study: Study, cell: Cell) -> _Figures:
    if cell.score is None:
        return _Figures("N/A")
    small_print = []
    half = margin(cell)
    if half is not None:
        small_print.append(PLUS_MINUS + study.number(half, cell.metric))
    if cell.spread is not None:
        small_print.append(f"sd {study.number(cell.spread, cell.metric)}")
    return _Figures(study.number(cell.score, cell.metric), ", ".join(small_print))


def _width(study: Study, blocks: list[Block]) -> float:
    """An estimate of the tabular's width, in points.

    A spanning entry is spread over its columns.
    """
    widths: dict[int, float] = defaultdict(float)
    lines = [line for block in blocks for line in block.lines if line.kind in ("head", "body")]
    for line in lines:
        first_column = 0
        for entry in line.entries:
            share = (_characters(study, entry) * _CHARACTER_WIDTH + _COLUMN_GAP) / entry.span
            for column in range(first_column, first_column + entry.span):
                widths[column] = max(widths[column], share)
            first_column += entry.span
    return sum(widths.values()) - _COLUMN_GAP


def _characters(study: Study, entry: Entry) -> float:
    """The entry's length, in which a small character counts as less than one."""
    content = entry.content
    text, small_print = (
        _figures(study, content) if isinstance(content, Cell) else (content or "", "")
    )
    small_characters = len(",".join(entry.marks))
    if small_print:
        small_characters += len(small_print) + 1  # with the space before it
    return len(text) + _SCRIPT_SIZE * small_characters


def _marks(letters: Iterable[str]) -> str:
    joined = ",".join(letters)
    return rf"$^{{\mathrm{{{joined}}}}}$" if joined else ""


def _escaped(text: str) -> str:
    """The text as LaTeX. Two hyphens are kept from becoming a dash."""
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_ESCAPES))
