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
    return [_headline_row(each) for each in result.headlines]


def summary_rows(result: Diff) -> list[list[str]]:
    return [[str(number), *_summary_row(each)] for number, each in enumerate(result.comparisons, 1)]


def marked_score(each: Headline) -> str:
    return figure(each.score) + ("!" if each.cautions else "")


def _headline_row(each: Headline) -> list[str]:
    task = f"{each.task} ({each.label})" if each.label else each.task
    return [task, each.model, each.metric, marked_score(each), str(each.n)]


def _summary_row(each: Comparison) -> list[str]:
    return [
        each.label_a,
        each.label_b,
        "same" if each.same_protocol else "different",
        each.metric,
        *map(str, (each.n_a, each.n_b, each.n_shared)),
        figure(each.score_a),
        figure(each.score_b),
        figure(each.delta, "+"),
        interval(each),
    ]


def interval(each: Comparison) -> str:
    if each.ci95:
        return f"[{each.ci95[0]:+.4f}, {each.ci95[1]:+.4f}]"
    return "N/A" if each.varies else "no variation"


def protocols(each: Comparison) -> str:
    return "same protocol" if each.same_protocol else "different protocols"


def heading(number: int, each: Comparison) -> str:
    return f"Pair {number}. {each.label_a} (A) against {each.label_b} (B): {protocols(each)}"


def remarks(result: Diff) -> tuple[list[str], list[list[str]]]:
    """Each thing once: what holds for the runs or for several pairs, then each pair's own."""
    places = defaultdict(list)
    for place, each in enumerate(result.comparisons):
        for remark in pair_remarks(each, "AB"):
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
    is_marked = any(each.cautions for each in result.headlines)
    yes_no = dict.fromkeys(line for each in result.yes_no for line in _yes_no_remarks(each))
    return ["!: read this score with the cautions below."] * is_marked + [*result.notes, *yes_no]


def pair_remarks(each: Comparison, names: Sequence[str]) -> Iterator[str]:
    for key, (a, b) in each.differences.items():
        if key == "shows":
            yield from (f"{names[0]} shows {a}.", f"{names[1]} shows {b}.")
        else:
            yield f"{key}: {names[0]} has {a}; {names[1]} has {b}"
    yield from each.notes_naming(names)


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
