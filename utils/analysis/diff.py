"""`seekqa diff`: choose which tasks to compare, and compare them on their shared questions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from statistics import fmean
from typing import Any

from ..messages import SeekqaError
from ..metrics.statistics import mean_of_items, paired_p_value
from ..records.setting import as_word
from ..saved.comparing import CommonMetric, common_metric, is_same_protocol, require_same_records
from ..saved.metrics import IncomparableError, current_total, is_right_choice
from ..saved.pairing import Pair, count_questions, paired
from ..saved.reading import RunSource
from ..saved.run import SavedRun
from . import diff_notes
from .baselines import baselines_on
from .cautions import as_text, cautions_of
from .estimates import (
    count_clusters,
    differences_in,
    estimate_of_difference,
    side_values,
)
from .naming import Contrast, contrast, model_names
from .sides import Sides, read_sides
from .wording import Names, listed, public_fields

RunPair = tuple[SavedRun, SavedRun]

# In the next classes, the fields are the keys of `--json`, but for those with `repr=False`.


@dataclass(frozen=True)
class Headline:
    """A task's own figure, on all the questions that it was asked."""

    task: str
    label: str | None
    model: str
    metric: str
    score: float | None
    n: int
    cautions: str
    run: SavedRun = field(repr=False)


@dataclass(frozen=True)
class Comparison:
    """Two runs, A and B, on the questions that they share."""

    a: str  # its task
    b: str
    label_a: str
    label_b: str
    metric: str
    n: int  # the shared questions that count
    score_a: float | None
    score_b: float | None
    delta: float | None  # A minus B
    ci95: tuple[float, float] | None
    p_value: float | None
    varies: bool  # whether the difference varies between clusters
    same_protocol: bool
    n_a: int
    n_b: int
    n_shared: int
    clusters: int
    model_a: str
    model_b: str
    signature_a: str
    signature_b: str
    differ_in: list[str]
    differences: dict[str, tuple[str, str]]
    notes: list[str]
    pairs: list[Pair] = field(repr=False)  # all shared questions, whether they count or not
    runs: RunPair = field(repr=False)
    contrast: Contrast = field(repr=False)
    common_metric: CommonMetric = field(repr=False)

    @cached_property
    def baselines(self) -> dict[str, list[float]]:
        """By name, what each baseline scores on these questions with A's contexts and with B's."""
        return baselines_on(
            self.pairs, self.runs[0].description.scoring, self.common_metric.formula
        )


@dataclass(frozen=True)
class YesNo:
    """A multiple-choice task's own figure, beside what the annotators really answered."""

    task: str
    model: str
    n: int
    lm_eval_f1: float | None
    accuracy: float
    constant_target: str | None  # the one target that it logged for all questions, if it did


@dataclass(frozen=True)
class Diff:
    """All that `seekqa diff` finds."""

    headlines: list[Headline]
    comparisons: list[Comparison]
    yes_no: list[YesNo]
    notes: list[str]

    def to_dict(self, baselines: bool = False) -> dict[str, Any]:
        """What `--json` prints, with or without `--baselines`."""
        comparisons = [public_fields(comparison) for comparison in self.comparisons]
        if baselines:
            for shown, comparison in zip(comparisons, self.comparisons, strict=True):
                shown["baselines"] = comparison.baselines
        return {
            "headlines": [public_fields(headline) for headline in self.headlines],
            "comparisons": comparisons,
            "yes_no": [public_fields(result) for result in self.yes_no],
            "notes": self.notes,
        }


def diff(
    a: RunSource,
    b: RunSource | None = None,
    tasks: Names = None,
    metric: str | None = None,
    where: Names = None,
) -> Diff:
    """Compare the tasks of one lm-eval run, or two runs. `tasks` picks one pair, as "X,Y"."""
    return diff_sides(read_sides(a, b, tasks, where), tasks, metric)


def diff_sides(
    sides: Sides, tasks: Names, metric: str | None = None, may_be_empty: bool = False
) -> Diff:
    """Compare the pair that `tasks` names, or else the default pairs of these sides.

    With `may_be_empty`, it is no error if there is nothing to compare.
    """
    all_runs = [*sides.first.values(), *sides.second.values()]
    present = dict.fromkeys(run.task for run in all_runs)
    run_pairs = [_named_pair(sides, tasks)] if tasks else _default_pairs(sides)
    comparisons = []
    notes = list(sides.notes)
    for a, b in run_pairs:
        try:
            comparisons.append(_compare(a, b, metric, present))
        except IncomparableError as error:
            if len(run_pairs) == 1 and not may_be_empty:
                raise
            notes.append(str(error))

    runs = list(dict.fromkeys(run_pairs[0] if tasks else all_runs))
    yes_no = [_yes_no(run) for run in runs if run.description.choices]
    if not (run_pairs or yes_no or may_be_empty):
        raise SeekqaError(
            f"Nothing to compare among {', '.join(present)}: by default each task is set against "
            "its `compare_with`. Pick a pair with --tasks X,Y, or give a second run. "
            "`seekqa report` shows a single task."
        )
    notes += dict.fromkeys(note for run in runs for note in diff_notes.run_notes(run))
    return Diff(_headlines(runs), comparisons, yes_no, notes)


def _default_pairs(sides: Sides) -> list[RunPair]:
    """Each task that two sides both have. If there is none, each task with its `compare_with`."""
    in_both = [task for task in sides.first if task in sides.second]
    if sides.are_two and in_both:
        return [(sides.first[task], sides.second[task]) for task in in_both]
    runs = (sides.first | sides.second).values()
    return [(a, b) for a, b in permutations(runs, 2) if a.task in b.description.compare_with]


def _named_pair(sides: Sides, tasks: str | Sequence[str]) -> RunPair:
    """The runs for `--tasks X,Y`: X from the first side and Y from the second, where possible."""
    names = listed(tasks)
    if len(names) == 1 and sides.are_two:
        names *= 2
    if len(names) != 2:
        raise SeekqaError("--tasks takes one pair of task names, as X,Y.")
    task_a, task_b = names
    first = sides.first
    second = sides.second
    for side_a, side_b in ((first, second), (second, first), (first, first), (second, second)):
        if task_a in side_a and task_b in side_b and side_a[task_a] is not side_b[task_b]:
            return side_a[task_a], side_b[task_b]
    held = " and ".join(dict.fromkeys(", ".join(side) for side in (first, second)))
    raise SeekqaError(f"--tasks {task_a},{task_b} is not a pair in these runs. Pick from: {held}.")


def _compare(a: SavedRun, b: SavedRun, wanted: str | None, present: Collection[str]) -> Comparison:
    """Compare two runs on the `wanted` metric. `present` are all tasks that the user has run."""
    metric = common_metric(a, b, wanted)
    require_same_records(a, b)
    pairs = paired(a, b, wanted)
    deltas = differences_in(pairs)
    difference = estimate_of_difference(pairs)
    ci95 = None
    if difference.low is not None and difference.high is not None:
        ci95 = (difference.low, difference.high)
    p_value = paired_p_value(deltas, [(cluster, 0.0) for cluster, _ in deltas]) if deltas else None
    clusters = count_clusters(deltas)
    told_apart = contrast(a, b)
    notes = [
        *diff_notes.uncounted_notes(len(pairs), difference.n, metric.formula),
        *diff_notes.interval_notes(clusters, difference.varies, a.unit),
        *diff_notes.overlap_notes(a, b, len(pairs), present),
        *diff_notes.protocol_notes(a, b),
        *dict.fromkeys([*diff_notes.run_notes(a), *diff_notes.run_notes(b)]),
    ]
    return Comparison(
        a=a.task,
        b=b.task,
        label_a=told_apart.labels[0],
        label_b=told_apart.labels[1],
        metric=metric.name,
        n=difference.n,
        score_a=mean_of_items(side_values(pairs, 0)),
        score_b=mean_of_items(side_values(pairs, 1)),
        delta=difference.score,
        ci95=ci95,
        p_value=p_value,
        varies=difference.varies,
        same_protocol=is_same_protocol(a, b),
        n_a=count_questions(a),
        n_b=count_questions(b),
        n_shared=len(pairs),
        clusters=clusters,
        model_a=str(a.model),
        model_b=str(b.model),
        signature_a=a.signature_text,
        signature_b=b.signature_text,
        differ_in=told_apart.factors,
        differences={
            name: (as_word(of_a), as_word(of_b))
            for name, (of_a, of_b) in told_apart.settings.items()
        },
        notes=notes,
        pairs=pairs,
        runs=(a, b),
        contrast=told_apart,
        common_metric=metric,
    )


def _headlines(runs: list[SavedRun]) -> list[Headline]:
    """A model is named with its backend. If two would then read alike, as a table names them."""
    in_table = model_names(runs, notes=[])
    headlines = []
    for run in runs:
        namesakes = {in_table[other] for other in runs if str(other.model) == str(run.model)}
        needs_traits = run.model.name is not None and len(namesakes) > 1
        headlines.append(_headline(run, in_table[run] if needs_traits else str(run.model)))
    return headlines


def _headline(run: SavedRun, model: str) -> Headline:
    description = run.description
    return Headline(
        task=run.task,
        label=run.label,
        model=model,
        metric=description.headline,
        score=current_total(run, description.headline).value,
        n=count_questions(run) if description.per_annotation else run.asked,
        cautions=as_text(cautions_of(run)),
        run=run,
    )


def _yes_no(run: SavedRun) -> YesNo:
    """The real accuracy of lm-eval's `qasper_bool`, whose own f1 is against a constant target."""
    # A logged target is the place of a choice, or its text.
    choices = {str(place): text.lower() for place, text in enumerate(run.description.choices)}
    targets = {choices.get(question.target, question.target) for question in run.questions}
    real_answers = {question.doc["answer"] for question in run.questions}
    is_constant = len(targets) == 1 and real_answers != targets
    return YesNo(
        task=run.task,
        model=str(run.model),
        n=len(run.questions),
        lm_eval_f1=run.reported(run.description.headline),
        accuracy=fmean(map(is_right_choice, run.questions)),
        constant_target=targets.pop() if is_constant else None,
    )
