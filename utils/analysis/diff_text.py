"""A diff in words: for a terminal, as Markdown, and for the report's page."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from .diff import Comparison, Diff, Headline, YesNo
from .wording import TERMINAL_WIDTH, as_markdown, figure, grid, one_line, wrapped

HEADLINE_HEADERS = ["task", "model", "headline", "score", "questions"]
HEADLINE_CAPTION = "Each task's own headline. Those of different protocols must not be subtracted."
SUMMARY_HEADERS = [
    "pair", "A", "B", "protocols", "metric", "in A", "in B", "shared", "score A", "score B",
    "A - B", "95% interval",
]  # fmt: skip
SUMMARY_CAPTION = (
    "Both sides on their shared questions. Intervals are clustered by paper or dialogue."
)


def headline_rows(result: Diff) -> list[list[str]]:
    return [_headline_row(headline) for headline in result.headlines]


def summary_rows(result: Diff) -> list[list[str]]:
    return [[str(number), *_summary_row(pair)] for number, pair in enumerate(result.comparisons, 1)]


def marked_score(headline: Headline) -> str:
    return figure(headline.score) + ("!" if headline.cautions else "")


def _headline_row(headline: Headline) -> list[str]:
    task = f"{headline.task} ({headline.label})" if headline.label else headline.task
    return [task, headline.model, headline.metric, marked_score(headline), str(headline.n)]


def _summary_row(pair: Comparison) -> list[str]:
    return [
        pair.label_a,
        pair.label_b,
        "same" if pair.same_protocol else "different",
        pair.metric,
        *map(str, (pair.n_a, pair.n_b, pair.n_shared)),
        figure(pair.score_a),
        figure(pair.score_b),
        figure(pair.delta, "+"),
        interval(pair),
    ]


def interval(pair: Comparison) -> str:
    if pair.ci95:
        return f"[{pair.ci95[0]:+.4f}, {pair.ci95[1]:+.4f}]"
    return "N/A" if pair.varies else "no variation"


def protocols(pair: Comparison) -> str:
    return "same protocol" if pair.same_protocol else "different protocols"


def heading(number: int, pair: Comparison) -> str:
    return f"Pair {number}. {pair.label_a} (A) against {pair.label_b} (B): {protocols(pair)}"


def remarks(result: Diff) -> tuple[list[str], list[list[str]]]:
    """Each thing once: what holds for the runs or for several pairs, then each pair's own."""
    places = defaultdict(list)
    for place, pair in enumerate(result.comparisons):
        for remark in pair_remarks(pair, "AB"):
            if remark not in result.notes:
                places[remark].append(place)
    general = general_remarks(result)
    own: list[list[str]] = [[] for _ in result.comparisons]
    for remark, found in places.items():
        if len(found) == 1:
            own[found[0]].append(remark)
        elif len(found) == len(result.comparisons):
            general.append(f"Every pair: {remark}")
        else:
            general.append(f"Pairs {', '.join(str(place + 1) for place in found)}: {remark}")
    return general, own


def general_remarks(result: Diff) -> list[str]:
    is_marked = any(item.cautions for item in result.headlines)
    yes_no = dict.fromkeys(line for item in result.yes_no for line in _yes_no_remarks(item))
    return ["!: read this score with the cautions below."] * is_marked + [*result.notes, *yes_no]


def pair_remarks(pair: Comparison, names: Sequence[str]) -> Iterator[str]:
    for key, (a, b) in pair.differences.items():
        if key == "shows":
            yield from (f"{names[0]} shows {a}.", f"{names[1]} shows {b}.")
        else:
            yield f"{key}: {names[0]} has {a}; {names[1]} has {b}"
    yield from pair.notes_naming(names)


def _yes_no_remarks(result: YesNo) -> list[str]:
    lines = [
        f"{result.task}, {result.model}: lm-eval's f1 is {figure(result.lm_eval_f1)}. Accuracy "
        f"against the annotators' real answers is {figure(result.accuracy)}, over {result.n} "
        "annotations."
    ]
    if result.constant_target:
        lines.append(
            f'Every target that {result.task} logged is the constant "{result.constant_target}", '
            "whatever the annotator said, so lm-eval's f1 does not measure correctness."
        )
    return lines


_PAIR_HEADERS = ["pair", "protocols", "metric", "shared", "score", "A - B", "95% interval"]
_STUB = 12  # characters that stand for a name which is given in a note


def diff_text(result: Diff, markdown: bool = False) -> str:
    tables = _markdown_tables(result) if markdown else _terminal_tables(result)
    return "\n\n".join([*tables, *_notes(result, markdown)])


def _markdown_tables(result: Diff) -> Iterator[str]:
    def table(rows: list[list[str]], headers: Sequence[str], text_columns: int) -> str:
        escaped = [[*map(as_markdown, row[:text_columns]), *row[text_columns:]] for row in rows]
        return grid(escaped, headers, text_columns, markdown=True)

    yield HEADLINE_CAPTION
    yield table(headline_rows(result), HEADLINE_HEADERS, 3)
    if result.comparisons:
        yield SUMMARY_CAPTION
        yield table(summary_rows(result), SUMMARY_HEADERS, 5)


def _terminal_tables(result: Diff) -> Iterator[str]:
    rows = [
        [
            headline.task,
            headline.model,
            headline.metric,
            marked_score(headline),
            str(headline.n),
        ]
        for headline in result.headlines
    ]
    yield wrapped(HEADLINE_CAPTION)
    yield from _fitted(rows, HEADLINE_HEADERS, 3, _labels(result))
    if result.comparisons:
        yield wrapped(SUMMARY_CAPTION)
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
            interval(pair),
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
    general, own = remarks(result)
    headings = (heading(number, pair) for number, pair in enumerate(result.comparisons, 1))
    for title, lines in zip(["Notes", *headings], [general, *own], strict=True):
        if lines and markdown:
            bullets = (f"- {as_markdown(remark)}" for remark in lines)
            yield "\n".join([f"**{as_markdown(title)}**\n", *bullets])
        elif lines:
            yield "\n".join([wrapped(title), *(wrapped(remark, "- ") for remark in lines)])
