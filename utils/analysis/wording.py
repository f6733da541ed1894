"""The words and figures that the terminal, Markdown and HTML outputs share."""

from .compare import NOT_A_BENCHMARK, Comparison, YesNo

SUMMARY_HEADERS = [
    "A", "B", "protocols", "metric", "in A", "in B", "shared", "score A", "score B", "A - B",
    "95% interval",
]  # fmt: skip
SUMMARY_CAPTION = (
    "Scores are on the shared questions only, under the one metric named. They are not the "
    "tasks' headlines, which must not be subtracted across protocols. Intervals are clustered by "
    "paper or dialogue."
)


def figure(value: object, sign: str = "") -> str:
    return f"{value:{sign}.4f}" if isinstance(value, int | float) else "N/A"


def summary_row(each: Comparison) -> list[str]:
    return [
        each.a,
        each.b,
        "same" if each.same_protocol else "different",
        each.metric,
        *map(str, (each.n_a, each.n_b, each.n_shared)),
        figure(each.score_a),
        figure(each.score_b),
        figure(each.delta, "+"),
        f"[{each.ci95[0]:+.4f}, {each.ci95[1]:+.4f}]" if each.ci95 else "N/A",
    ]


def heading(each: Comparison) -> str:
    label = "same protocol" if each.same_protocol else "different protocols"
    return f"{each.a} (A) against {each.b} (B): {label}"


def remarks(each: Comparison) -> list[str]:
    models = (
        f"model: {each.model_a}"
        if each.model_a == each.model_b
        else f"model: A is {each.model_a}; B is {each.model_b}"
    )
    differences = [f"{key}: A has {a}; B has {b}" for key, (a, b) in each.differences.items()]
    return [models, *differences, *each.notes]


def data_warnings(comparisons: list[Comparison]) -> list[str]:
    notes = (note for each in comparisons for note in each.notes)
    return sorted({note for note in notes if note.endswith(NOT_A_BENCHMARK)})


def yes_no_remarks(result: YesNo) -> list[str]:
    lines = [
        f"lm-eval's f1: {figure(result.lm_eval_f1)}. Accuracy against the annotators' real "
        f"answers: {figure(result.accuracy)}, over {result.n} annotations."
    ]
    if result.constant_target:
        lines.append(
            f'Every logged target is the constant "{result.constant_target}", whatever the '
            "annotator said, so lm-eval's f1 does not measure correctness."
        )
    return lines
