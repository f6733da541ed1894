"""A table for a terminal, Markdown, LaTeX or a spreadsheet. Names stay text in each."""

import re
from collections.abc import Callable

from ...protocols.groups import GROUPINGS
from ..names import phrases
from ..text import as_markdown, grid, one_line
from .cells import Cell, Table
from .legend import Legend

RANK_SIGNS = {"best": "*", "tied": "=", "untested": "?"}
_RANK_MEANINGS = {
    "best": "best in its column",
    "tied": "a paired test cannot tell it from the best (5%, Holm-corrected in each column)",
    "untested": "not tested against the best, which needs --log_samples, a mean and two clusters",
}
_LATEX_RANKS = {"best": r"\textbf{%s}", "tied": r"\underline{%s}", "untested": "%s$^?$"}
_LATEX_SIGNS = {"best": "Bold", "tied": "Underlined", "untested": "?"}
_LATEX_TEXT = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "-": "-{}", "`": "{}`",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}  # fmt: skip
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def terminal_table(table: Table, markdown: bool = False) -> str:
    escape = as_markdown if markdown else one_line

    def rank(score: str, cell: Cell) -> str:
        if markdown and cell.rank == "best":
            return f"**{score}**"
        return score + RANK_SIGNS.get(cell.rank, "")

    legend = Legend(table)
    headers = [(", " if markdown else "\n").join(map(escape, lines)) for lines in _headers(table)]
    rows = _rows(table, legend, escape, rank, "(%s)")
    lines = [
        *_key(table, RANK_SIGNS | ({"best": "Bold"} if markdown else {})),
        *(f"({mark}) {text}" for mark, text in legend.footnotes()),
        *legend.caveats(),
        *table.notes,
    ]
    notes = "\n".join(f"- {escape(line)}" for line in lines)
    return f"{grid(rows, ['model', *headers], len(headers) + 1, markdown)}\n\n{notes}"


def latex_table(table: Table) -> str:
    def rank(score: str, cell: Cell) -> str:
        return _LATEX_RANKS.get(cell.rank, "%s") % score

    def row(cells: list[str]) -> str:
        # Braced, since `\\` would read a leading [ or * as its own argument.
        return " & ".join([f"{{{cells[0]}}}", *cells[1:]]) + r" \\"

    headers, legend = _headers(table), Legend(table)
    footnotes = [f"$^{{\\mathrm{{{mark}}}}}${_latex(text)}" for mark, text in legend.footnotes()]
    caption = [*map(_latex, _key(table, _LATEX_SIGNS)), *footnotes, *map(_latex, legend.caveats())]
    depth = max(map(len, headers))
    header_rows = [
        row(
            ["" if line else "model", *(_latex("".join(each[line : line + 1])) for each in headers)]
        )
        for line in range(depth)
    ]
    comments = [f"{cell.model}: {cell.signature}" for cell in table.cells] + table.notes
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            *(f"% {one_line(comment)}" for comment in comments),
            r"\begin{table}",
            r"\centering\small",
            rf"\begin{{tabular}}{{l{'l' * len(headers)}}}",
            r"\toprule",
            *header_rows,
            r"\midrule",
            *map(row, _rows(table, legend, _latex, rank, r"$^{\mathrm{%s}}$")),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{' '.join(caption)}}}",
            r"\end{table}",
        ]
    )


def csv_table(table: Table) -> str:
    def as_text(value: object) -> object:
        # The apostrophe keeps a spreadsheet from running a name as a formula.
        return _FORMULA_START.sub("'", one_line(value)) if isinstance(value, str) else value

    frame = table.to_frame()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(as_text)
    return str(frame.to_csv(index=False, lineterminator="\n")).removesuffix("\n")


def _headers(table: Table) -> list[list[str]]:
    return [[column.task, column.metric, *phrases(column.setting)] for column in table.columns]


def _rows(
    table: Table,
    legend: Legend,
    escape: Callable[[str], str],
    rank: Callable[[str, Cell], str],
    footnote: str,
) -> list[list[str]]:
    def text(cell: Cell | None) -> str:
        if cell is None:
            return "-"
        parts = ["N/A" if cell.score is None else rank(f"{cell.score:.3f}", cell)]
        if cell.low is not None:
            parts.append(f"[{cell.low:.3f}, {cell.high:.3f}]")
        remarks = [f"n={cell.n}"] if table.by in GROUPINGS else []
        remarks += [] if cell.varies else ["no variation"]
        remarks += [] if cell.spread is None else [f"{cell.runs} runs, sd {cell.spread:.3f}"]
        if remarks := remarks + legend.own_remarks(cell):
            parts.append(f"({escape('; '.join(remarks))})")
        return " ".join([*parts, footnote % legend.marks(cell)] if cell.cautions else parts)

    return [
        [escape(str(row)), *(text(column.cells.get(row)) for column in table.columns)]
        for row in table.rows
    ]


def _key(table: Table, signs: dict[str, str]) -> list[str]:
    ranks = {cell.rank for cell in table.cells}
    meanings = (f"{signs[rank]}: {text}." for rank, text in _RANK_MEANINGS.items() if rank in ranks)
    return ["Scores with 95% intervals, clustered by paper or dialogue.", *meanings]


def _latex(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX_TEXT))
