"""A diff in words: for a terminal, as Markdown, and for the report's page."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from .diff import Comparison, Diff, YesNo
from .naming import PROTOCOL
from .wording import as_markdown, bullets, figure, grid, one_line, wrapped

HEADLINE_HEADERS = ["task", "model", "headline", "score", "questions"]
HEADLINE_CAPTION = (
    "Each run's own score, on all its questions. Different tasks' scores do not compare."
)
SUMMARY_CAPTION = (
    "Both sides on their shared questions. Intervals are clustered by paper or dialogue."
)
_PAIR_HEADERS = ["pair", "differ in", "metric", "shared", "score", "A - B", "95% interval", "p"]
# Both tables start with three columns of names. A terminal has them wrapped to these widths.
_NAME_COLUMNS = 3
_HEADLINE_WIDTHS = [24, 35, 14]
_PAIR_WIDTHS = [20, 9, 11]


def diff_text(result: Diff, markdown: bool = False, baselines: bool = False) -> str:
    paragraph = as_markdown if markdown else wrapped
    parts = [
        paragraph(HEADLINE_CAPTION),
        _table(headline_rows(result), HEADLINE_HEADERS, _HEADLINE_WIDTHS, markdown),
    ]
    if result.comparisons:
        parts.append(paragraph(SUMMARY_CAPTION))
        parts.append(_table(_pair_rows(result, baselines), _PAIR_HEADERS, _PAIR_WIDTHS, markdown))
    for title, lines in _remarks_by_title(result).items():
        heading = f"**{as_markdown(title)}**\n" if markdown else wrapped(title)
        if lines:
            parts.append(f"{heading}\n{bullets(lines, markdown)}")
    return "\n\n".join(parts)


def _table(rows: Iterable[list[str]], headers: list[str], widths: list[int], markdown: bool) -> str:
    escape = as_markdown if markdown else one_line
    escaped = [[*map(escape, row[:_NAME_COLUMNS]), *row[_NAME_COLUMNS:]] for row in rows]
    return grid(escaped, headers, _NAME_COLUMNS, markdown, None if markdown else widths)


def headline_rows(result: Diff) -> Iterator[list[str]]:
    for headline in result.headlines:
        task = f"{headline.task} ({headline.label})" if headline.label else headline.task
        score = figure(headline.score) + ("!" if headline.cautions else "")
        yield [task, headline.model, headline.metric, score, str(headline.n)]


def _pair_rows(result: Diff, with_baselines: bool) -> Iterator[list[str]]:
    """Two rows for a pair, one for each side."""
    for number, pair in enumerate(result.comparisons, 1):
        yield [
            f"{number}A {pair.label_a}",
            differing(pair),
            pair.metric,
            f"{pair.n_shared}/{pair.n_a}",
            figure(pair.score_a),
            figure(pair.delta, "+"),
            interval(pair),
            p_value(pair),
        ]
        shared_of_b = f"{pair.n_shared}/{pair.n_b}"
        yield [f"{number}B {pair.label_b}", "", "", shared_of_b, figure(pair.score_b)]
        if with_baselines:
            yield from _baseline_rows(pair)


def _baseline_rows(pair: Comparison) -> Iterator[list[str]]:
    if not pair.baselines:
        yield ["no baselines on this metric"]
    for name, (of_a, of_b) in pair.baselines.items():
        scores = {name: of_a} if of_a == of_b else {f"{name}, A": of_a, f"{name}, B": of_b}
        for label, score in scores.items():
            yield [label, "", "", "", figure(score)]


def interval(pair: Comparison) -> str:
    if pair.ci95:
        return f"[{pair.ci95[0]:+.3f}, {pair.ci95[1]:+.3f}]"
    return "N/A" if pair.varies else "no variation"


def differing(pair: Comparison) -> str:
    """What tells the sides apart, in a few words."""
    return ", ".join(pair.differ_in) or "nothing"


def p_value(pair: Comparison) -> str:
    if pair.p_value is None:
        return "N/A"
    return "<.001" if pair.p_value < 0.001 else f"{pair.p_value:.3f}"


def _remarks_by_title(result: Diff) -> dict[str, list[str]]:
    """Each remark once: under "Notes" if it holds for several pairs, and else under its pair."""
    numbers_by_remark = defaultdict(list)
    for number, pair in enumerate(result.comparisons, 1):
        for remark in pair_remarks(pair):
            if remark not in result.notes:
                numbers_by_remark[remark].append(number)

    general = general_remarks(result)
    of_one_pair = defaultdict(list)
    for remark, numbers in numbers_by_remark.items():
        if len(numbers) == 1:
            of_one_pair[numbers[0]].append(remark)
        elif len(numbers) == len(result.comparisons):
            general.append(f"Every pair: {remark}")
        else:
            general.append(f"Pairs {', '.join(map(str, numbers))}: {remark}")

    by_title = {"Notes": general}
    for number, pair in enumerate(result.comparisons, 1):
        title = f"Pair {number}. {pair.label_a} (A) against {pair.label_b} (B)"
        if PROTOCOL in pair.differ_in:
            title += ": different protocols"
        by_title[title] = of_one_pair[number]
    return by_title


def general_remarks(result: Diff) -> list[str]:
    """The remarks on the runs themselves, as opposed to those on a pair."""
    remarks = []
    if any(headline.cautions for headline in result.headlines):
        remarks.append("!: read this score with the cautions below.")
    remarks += result.notes
    remarks += dict.fromkeys(line for task in result.yes_no for line in _yes_no_remarks(task))
    return remarks


def pair_remarks(pair: Comparison) -> Iterator[str]:
    for name, (of_a, of_b) in pair.differences.items():
        if name == "shows":
            yield f"A shows {of_a}."
            yield f"B shows {of_b}."
        else:
            yield f"{name}: A has {of_a}; B has {of_b}"
    yield from pair.notes


def _yes_no_remarks(result: YesNo) -> Iterator[str]:
    yield (
        f"{result.task}, {result.model}: lm-eval's f1 is {figure(result.lm_eval_f1)}. Accuracy "
        f"against the annotators' real answers is {figure(result.accuracy)}, over {result.n} "
        "annotations."
    )
    if result.constant_target:
        yield (
            f'Every target that {result.task} logged is the constant "{result.constant_target}", '
            "whatever the annotator said, so lm-eval's f1 does not measure correctness."
        )
