"""A diff in words: for a terminal, as Markdown, and for the report's page."""

from collections import defaultdict
from collections.abc import Iterator

from .diff import Comparison, Diff, YesNo
from .wording import as_markdown, bullets, figure, grid, one_line, wrapped

HEADLINE_HEADERS = ["task", "model", "headline", "score", "questions"]
HEADLINE_CAPTION = (
    "Each run's own score, on all its questions. Different tasks' scores do not compare."
)
_PAIR_HEADERS = ["pair", "differ in", "metric", "shared", "score", "A - B", "95% interval", "p"]
SUMMARY_CAPTION = (
    "Both sides on their shared questions. Intervals are clustered by paper or dialogue."
)


def headline_rows(result: Diff) -> Iterator[list[str]]:
    for headline in result.headlines:
        task = f"{headline.task} ({headline.label})" if headline.label else headline.task
        score = figure(headline.score) + ("!" if headline.cautions else "")
        yield [task, headline.model, headline.metric, score, str(headline.n)]


def interval(pair: Comparison) -> str:
    if pair.ci95:
        return f"[{pair.ci95[0]:+.3f}, {pair.ci95[1]:+.3f}]"
    return "N/A" if pair.varies else "no variation"


def differing(pair: Comparison) -> str:
    """What parts the sides: the protocol, or else the one or few things that a study varies."""
    if pair.a != pair.b or pair.differences.keys() & {"version", "definition", "split"}:
        return "protocol"
    return ", ".join(["model"] * (pair.model_a != pair.model_b) + [*pair.differences]) or "nothing"


def p_value(pair: Comparison) -> str:
    if pair.p_value is None:
        return "N/A"
    return "<.001" if pair.p_value < 0.001 else f"{pair.p_value:.3f}"


def remarks(result: Diff) -> tuple[list[str], list[list[str]]]:
    """Each thing once: what holds for the runs or for several pairs, then each pair's own."""
    places = defaultdict(list)
    for place, pair in enumerate(result.comparisons):
        for remark in pair_remarks(pair):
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


def pair_remarks(pair: Comparison) -> Iterator[str]:
    for key, (a, b) in pair.differences.items():
        if key == "shows":
            yield from (f"A shows {a}.", f"B shows {b}.")
        else:
            yield f"{key}: A has {a}; B has {b}"
    yield from pair.notes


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


def diff_text(result: Diff, markdown: bool = False) -> str:
    escaped, paragraph = (as_markdown, as_markdown) if markdown else (one_line, wrapped)

    def table(rows: Iterator[list[str]], headers: list[str], widths: list[int]) -> str:
        """In a terminal, the names in its first columns are wrapped to these widths."""
        texts = [[*map(escaped, row[:3]), *row[3:]] for row in rows]
        return grid(texts, headers, 3, markdown, None if markdown else widths)

    parts = [
        paragraph(HEADLINE_CAPTION),
        table(headline_rows(result), HEADLINE_HEADERS, [24, 35, 14]),
    ]
    if result.comparisons:
        parts += [paragraph(SUMMARY_CAPTION), table(_pair_rows(result), _PAIR_HEADERS, [20, 9, 11])]
    general, own = remarks(result)
    titles = (
        f"Pair {number}. {pair.label_a} (A) against {pair.label_b} (B)"
        + ": different protocols" * (differing(pair) == "protocol")
        for number, pair in enumerate(result.comparisons, 1)
    )
    for title, lines in zip(["Notes", *titles], [general, *own], strict=True):
        heading = f"**{as_markdown(title)}**\n" if markdown else wrapped(title)
        parts += [f"{heading}\n{bullets(lines, markdown)}"] if lines else []
    return "\n\n".join(parts)


def _pair_rows(result: Diff) -> Iterator[list[str]]:
    """Two rows for a pair, one for each side."""
    for number, pair in enumerate(result.comparisons, 1):
        a = [f"{number}A {pair.label_a}", differing(pair), pair.metric]
        difference = [figure(pair.delta, "+"), interval(pair), p_value(pair)]
        yield [*a, f"{pair.n_shared}/{pair.n_a}", figure(pair.score_a), *difference]
        b = [f"{number}B {pair.label_b}", "", ""]
        yield [*b, f"{pair.n_shared}/{pair.n_b}", figure(pair.score_b)]
