"""A diff for a terminal of 100 columns, or as Markdown."""

from collections.abc import Callable, Iterator, Sequence

from ..text import TERMINAL_WIDTH, as_markdown, figure, grid, one_line, wrapped
from . import wording
from .compute import Diff

_PAIR_HEADERS = ["pair", "protocols", "metric", "shared", "score", "A - B", "95% interval"]
_STUB = 12  # characters that stand for a name which is given in a note


def diff_text(result: Diff, markdown: bool = False) -> str:
    tables = _markdown_tables(result) if markdown else _terminal_tables(result)
    return "\n\n".join([*tables, *_notes(result, markdown)])


def _markdown_tables(result: Diff) -> Iterator[str]:
    def table(rows: list[list[str]], headers: Sequence[str], text_columns: int) -> str:
        escaped = [[*map(as_markdown, row[:text_columns]), *row[text_columns:]] for row in rows]
        return grid(escaped, headers, text_columns, markdown=True)

    yield wording.HEADLINE_CAPTION
    yield table(wording.headline_rows(result), wording.HEADLINE_HEADERS, 3)
    if result.comparisons:
        yield wording.SUMMARY_CAPTION
        yield table(wording.summary_rows(result), wording.SUMMARY_HEADERS, 5)


def _terminal_tables(result: Diff) -> Iterator[str]:
    rows = [
        [
            headline.task,
            headline.model,
            headline.metric,
            wording.marked_score(headline),
            str(headline.n),
        ]
        for headline in result.headlines
    ]
    yield wrapped(wording.HEADLINE_CAPTION)
    yield from _fitted(rows, wording.HEADLINE_HEADERS, 3, _labels(result))
    if result.comparisons:
        yield wrapped(wording.SUMMARY_CAPTION)
        yield from _fitted(list(_pair_rows(result)), _PAIR_HEADERS, 3, [])


def _labels(result: Diff) -> list[str]:
    tasks: dict[str, dict[str, None]] = {}
    for headline in result.headlines:
        tasks.setdefault(headline.label or "", {})[headline.task] = None
    return [f"{', '.join(names)}: {label}." for label, names in tasks.items() if label]


def _pair_rows(result: Diff) -> Iterator[list[str]]:
    """Two rows for a pair, one for each side."""
    for number, pair in enumerate(result.comparisons, 1):
        yield [
            f"{number}A {pair.label_a}",
            "same" if pair.same_protocol else "different",
            pair.metric,
            f"{pair.n_shared}/{pair.n_a}",
            figure(pair.score_a),
            figure(pair.delta, "+"),
            wording.interval(pair),
        ]
        shared = f"{pair.n_shared}/{pair.n_b}"
        yield [f"{number}B {pair.label_b}", "", "", shared, figure(pair.score_b), "", ""]


def _fitted(
    rows: list[list[str]], headers: Sequence[str], text_columns: int, notes: list[str]
) -> Iterator[str]:
    """The grid and its notes. While it is too wide, the longest names become notes too."""
    rows = [[one_line(cell) for cell in row] for row in rows]
    width = max(len(cell) for row in rows for cell in row[:text_columns])
    while True:
        numbers: dict[str, int] = {}
        shorten = _shortener(width, numbers)
        shown = [[*map(shorten, row[:text_columns]), *row[text_columns:]] for row in rows]
        table = grid(shown, headers, text_columns)
        excess = max(map(len, table.splitlines())) - TERMINAL_WIDTH
        if excess <= 0 or width <= _STUB:
            break
        width -= 1
    yield table
    notes = [*(f"[{number}] {name}" for name, number in numbers.items()), *notes]
    if notes:
        yield "\n".join(wrapped(note, "- ") for note in notes)


def _shortener(width: int, numbers: dict[str, int]) -> Callable[[str], str]:
    def shorten(name: str) -> str:
        if len(name) <= width:
            return name
        mark = f"... [{numbers.setdefault(name, len(numbers) + 1)}]"
        return name[: width - len(mark)] + mark

    return shorten


def _notes(result: Diff, markdown: bool) -> Iterator[str]:
    general, own = wording.remarks(result)
    headings = (wording.heading(number, pair) for number, pair in enumerate(result.comparisons, 1))
    for heading, remarks in zip(["Notes", *headings], [general, *own], strict=True):
        if remarks and markdown:
            bullets = (f"- {as_markdown(remark)}" for remark in remarks)
            yield "\n".join([f"**{as_markdown(heading)}**\n", *bullets])
        elif remarks:
            yield "\n".join([wrapped(heading), *(wrapped(remark, "- ") for remark in remarks)])
