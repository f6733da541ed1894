"""A table and a figure's caption as LaTeX, for a page of one column or two."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from ...messages import log
from ..wording import one_line
from .caption import Caption
from .cells import Cell
from .grid import Block, Entry, Line, blocks_of
from .study import Study
from .text import ARROWS, margin, rank_key, shown_rank

_RANKS = {"best": r"\textbf{%s}", "tied": r"%s$^\dagger$", "untested": "%s$^?$"}
_SIGNS = {"best": "Bold", "tied": "\u2020", "untested": "?"}
_ESCAPES = str.maketrans({
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": "{}`", "\u00b1": r"$\pm$",
    "\u2191": r"$\uparrow$", "\u2193": r"$\downarrow$", "\u2020": r"$\dagger$",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
})  # fmt: skip
# In points: a column and the text block of the ACL style, which are about the narrowest in use,
# a character at \small, and the space between two columns.
_COLUMN, _PAGE, _CHARACTER, _GAP = 219, 455, 4.7, 8
_LINES_ON_A_PAGE = 45
_SMALLER = 0.8  # the width of \scriptsize over that of \small


def latex_table(study: Study) -> str:
    caption = Caption(study)
    blocks = _fitted_blocks(study, caption)
    environment = "table" if _width(study, blocks) <= _COLUMN else "table*"
    size = max(len(block.columns) for block in blocks)
    sentences = [caption.intervals("\u00b1 gives"), *rank_key(study, blocks, _SIGNS)]
    text = "\n".join(
        [
            rf"\begin{{{environment}}}",
            rf"\centering\small\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}",
            rf"\begin{{tabular}}{{@{{}}{'l' * blocks[0].stubs}{'l' * size}@{{}}}}",
            *_tabular(study, blocks),
            r"\bottomrule",
            r"\end{tabular}",
            latex_caption(study, caption, sentences, "tab"),
            rf"\end{{{environment}}}",
        ]
    )
    if foreign := "".join(dict.fromkeys(re.findall(r"[^\x00-\u017f\u2010-\u2026]", text))):
        log.warning(
            f"pdflatex cannot set {foreign[:20]!r}. Use xelatex or lualatex with a font that has "
            "them, or rename with --names."
        )
    comments = dict.fromkeys(
        one_line(f"% {cell.model}: {cell.signature}") for cell in study.all_cells
    )
    return "\n".join([r"% Needs \usepackage{booktabs}.", text, *comments])


def _fitted_blocks(study: Study, caption: Caption) -> list[Block]:
    """Blocks share their columns, so together they can be wider than any one of them."""
    for share in (1, 0.85, 0.7):
        blocks = [*blocks_of(study, caption, lambda one: _width(study, [one]) <= share * _PAGE)]  # noqa: B023
        if _width(study, blocks) <= _PAGE:
            break
    lines = sum(line.kind != "head" for block in blocks for line in block.lines)
    if lines > _LINES_ON_A_PAGE or _width(study, blocks) > _PAGE:
        log.warning("The table is larger than a page. Narrow it with --tasks, --where or --names.")
    return blocks


def latex_caption(study: Study, caption: Caption, sentences: Iterable[str], kind: str) -> str:
    """With its `\\label`, which starts with `kind`."""
    parts = [*map(_escaped, [caption.subject(), *sentences])]
    parts += (_marks([letter]) + _escaped(text) for letter, text in caption.footnotes().items())
    parts += (_escaped(text).replace("/", r"/\allowbreak{}") for text in caption.caveats())
    first = study.cells[0]
    name = re.sub(r"[^A-Za-z0-9]+", "-", f"{first.task} {first.metric} {study.by or ''}").strip("-")
    return f"\\caption{{{' '.join(parts)}}}\n\\label{{{kind}:{name}}}"


def _tabular(study: Study, blocks: list[Block]) -> Iterator[str]:
    """The blocks share one grid, and headings are repeated only where they change."""
    last_head: list[Line] = []
    for block in blocks:
        head = [line for line in block.lines if line.kind == "head"]
        if head != last_head:
            yield r"\midrule" if last_head else r"\toprule"
            for line in head:
                yield _row(study, line, block.stubs)
                yield from _rules(line) if line is not head[-1] else []
        last_head = head
        yield r"\midrule"
        for line in block.lines:
            if line.kind == "section":
                yield r"\addlinespace[3pt]"
            if line.kind != "head":
                yield _row(study, line, block.stubs)


def _rules(line: Line) -> Iterator[str]:
    start = 1
    for entry in line.entries:
        if entry.span > 1 and entry.content:
            yield rf"\cmidrule(lr){{{start}-{start + entry.span - 1}}}"
        start += entry.span


def _row(study: Study, line: Line, stubs: int) -> str:
    texts: list[str] = []
    for entry in line.entries:
        text = _text(study, entry)
        if line.kind in ("title", "section"):
            style = r"\textbf" if line.kind == "title" else r"\textit"
            is_long = len(str(entry.content)) * _CHARACTER > _COLUMN
            shape = r"p{0.8\linewidth}" if is_long else "l"
            text = rf"\multicolumn{{{entry.span}}}{{@{{}}{shape}}}{{{style}{{{text}}}}}"
        elif entry.span > 1 or (line.kind == "head" and len(texts) >= stubs):
            fill = r"\dotfill{}" if line.kind == "body" else ""
            text = rf"\multicolumn{{{entry.span}}}{{c}}{{{fill}{text}{fill}}}"
        elif not texts:  # braced, since `\\` would read a leading [ or * as its own argument
            text = f"{{{text}}}"
        texts.append(text)
    return " & ".join(texts) + r" \\"


def _text(study: Study, entry: Entry) -> str:
    cell = entry.content
    if not isinstance(cell, Cell):
        return "--" if cell is None else _escaped(cell) + _marks(entry.marks)
    score, rest = _figures(study, cell)
    # Padded, so that the decimal points of one metric stand in line.
    peers = (other for other in study.cells if other.metric == cell.metric)
    missing = max(len(_figures(study, other)[0]) for other in peers) - len(score)
    padding = rf"\phantom{{{'0' * missing}}}" if missing and entry.span == 1 else ""
    score = _RANKS.get(shown_rank(study, cell, entry.span), "%s") % score
    rest = rest and rf"\,{{\scriptsize {_escaped(rest)}}}"
    return padding + score + rest + _escaped(ARROWS[cell.against]) + _marks(entry.marks)


def _figures(study: Study, cell: Cell) -> tuple[str, str]:
    """The score, and what follows it in smaller type."""
    if cell.score is None:
        return "N/A", ""
    half, number = margin(cell), partial(study.number, metric=cell.metric)
    rest = [] if half is None else [f"\u00b1{number(half)}"]
    rest += [] if cell.spread is None else [f"sd {number(cell.spread)}"]
    return number(cell.score), ", ".join(rest)


def _width(study: Study, blocks: list[Block]) -> float:
    """An estimate, in points. Text that spans columns is spread over them."""
    widths: dict[int, float] = defaultdict(float)
    for line in (line for block in blocks for line in block.lines if line.kind in ("head", "body")):
        start = 0
        for cell, span, marks in line.entries:
            text, rest = _figures(study, cell) if isinstance(cell, Cell) else (cell or "", "")
            size = len(text) + _SMALLER * (len(rest) + len(",".join(marks)) + bool(rest))
            for place in range(start, start := start + span):
                widths[place] = max(widths[place], (size * _CHARACTER + _GAP) / span)
    return sum(widths.values()) - _GAP


def _marks(letters: Iterable[str]) -> str:
    return rf"$^{{\mathrm{{{text}}}}}$" if (text := ",".join(letters)) else ""


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_ESCAPES))
