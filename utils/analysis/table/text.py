"""A table for a terminal, Markdown, LaTeX or a spreadsheet. Names stay text in each."""

import re
from collections.abc import Callable, Iterable

from ..text import as_markdown, grid, one_line
from .compute import Cell, Table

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


def data_marks(cell: Cell) -> list[str]:
    marks = [] if cell.split == "validation" else [f"{cell.split} split"]
    marks += [] if cell.origin == "official" else [f"{cell.origin} data"]
    return marks + ([f"partial: {cell.docs}"] if cell.partial else [])


def shared_marks(cells: Iterable[Cell]) -> list[str]:
    first, *others = map(data_marks, cells)
    return [mark for mark in first if all(mark in marks for marks in others)]


def caveats(cells: list[Cell]) -> list[str]:
    """What must stand under any table or figure of these cells."""
    by_label: dict[str, dict[str, None]] = {}
    for cell in cells:
        by_label.setdefault(cell.label, {})[cell.task] = None
    lines = [f"{', '.join(tasks)}: {label}." for label, tasks in by_label.items() if label]
    if any(cell.partial or cell.origin != "official" for cell in cells):
        lines.append(
            "Scores marked partial, or on other than official data, are not benchmark scores."
        )
    return lines


def terminal_table(table: Table, markdown: bool = False) -> str:
    escape = as_markdown if markdown else one_line

    def rank(score: str, cell: Cell) -> str:
        if markdown and cell.rank == "best":
            return f"**{score}**"
        return score + RANK_SIGNS.get(cell.rank, "")

    headers = [(", " if markdown else "\n").join(map(escape, lines)) for lines in _headers(table)]
    rows = _rows(table, escape, rank)
    legend = _legend(table, RANK_SIGNS | ({"best": "Bold"} if markdown else {}))
    notes = "\n".join(f"- {escape(line)}" for line in [*legend, *table.notes])
    return f"{grid(rows, ['model', *headers], len(headers) + 1, markdown)}\n\n{notes}"


def latex_table(table: Table) -> str:
    def rank(score: str, cell: Cell) -> str:
        return _LATEX_RANKS.get(cell.rank, "%s") % score

    def row(cells: list[str]) -> str:
        # Braced, since `\\` would read a leading [ or * as its own argument.
        return " & ".join([f"{{{cells[0]}}}", *cells[1:]]) + r" \\"

    headers = _headers(table)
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
            *map(row, _rows(table, _latex, rank)),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{_latex(' '.join(_legend(table, _LATEX_SIGNS)))}}}",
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
    headers = []
    for column, cells in table.columns:
        first = next(iter(cells.values()))
        marked = "docs" if first.partial else None
        settings = [f"{key} {value}" for key, value in column.setting.items() if key != marked]
        headers.append([column.task, first.metric, *settings, *shared_marks(cells.values())])
    return headers


def _rows(
    table: Table, escape: Callable[[str], str], rank: Callable[[str, Cell], str]
) -> list[list[str]]:
    def text(cell: Cell, in_header: list[str]) -> str:
        parts = ["N/A" if cell.score is None else rank(f"{cell.score:.3f}", cell)]
        if cell.low is not None:
            parts.append(f"[{cell.low:.3f}, {cell.high:.3f}]")
        remarks = [] if cell.varies else ["no variation"]
        remarks += [] if cell.spread is None else [f"{cell.runs} runs, sd {cell.spread:.3f}"]
        remarks += [mark for mark in data_marks(cell) if mark not in in_header]
        return " ".join(parts) + (f" ({escape('; '.join(remarks))})" if remarks else "")

    return [
        [
            escape(model),
            *(
                text(cells[model], shared_marks(cells.values())) if model in cells else "-"
                for _, cells in table.columns
            ),
        ]
        for model in table.models
    ]


def _legend(table: Table, signs: dict[str, str]) -> list[str]:
    ranks = {cell.rank for cell in table.cells}
    return [
        "Scores with 95% intervals, clustered by paper or dialogue.",
        *(
            f"{signs[rank]}: {meaning}."
            for rank, meaning in _RANK_MEANINGS.items()
            if rank in ranks
        ),
        *caveats(table.cells),
    ]


def _latex(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX_TEXT))
