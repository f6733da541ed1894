"""The words and figures of a diff, which the terminal, Markdown and HTML outputs share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..text import figure
from .compute import Comparison, Diff, Headline, YesNo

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
