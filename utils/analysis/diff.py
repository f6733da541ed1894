"""`seekqa diff`: choose which tasks to compare, and compare them on their shared questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import permutations
from statistics import fmean
from typing import Any

from ..messages import SeekqaError
from ..metrics.statistics import (
    UNBOUNDED,
    clustered_interval,
    clustered_stderr,
    paired_p_value,
    varies,
)
from ..protocols.scoring import Metric
from ..records.setting import UNKNOWN, as_word
from ..saved.comparing import common_metric, differences, is_same_protocol, require_same_records
from ..saved.pairing import Pair, count_questions, paired
from ..saved.reading import RunSource, read_all, read_runs
from ..saved.run import IncomparableError, SavedRun, current_total
from .cautions import as_text, cautions_of, doubts
from .table.layout import runs_where
from .wording import listed, model_names, phrases

_FEW_CLUSTERS = 20
_SMALL_PART = 0.5
_IN_A_MODELS_NAME = ("budget_tokenizer", "prompts")


def size_notes(
    unit: str, metric: Metric | None, shared: int, counted: int, clusters: int, varies: bool
) -> Iterator[str]:
    if not shared:
        yield "No shared questions, so there is nothing to subtract."
    if counted < shared:
        reason = metric.why_uncounted if metric else Metric.why_uncounted
        yield f"{shared - counted} shared questions do not count: {reason}."
    if clusters == 1:
        yield f"Too few clusters for an interval: the shared questions are from one {unit}."
    elif not varies:
        yield f"The difference does not vary between {unit}s, so no interval can be estimated."
    elif 1 < clusters < _FEW_CLUSTERS:
        yield f"An interval that rests on fewer than {_FEW_CLUSTERS} {unit}s may be too narrow."


def overlap_notes(a: SavedRun, b: SavedRun, shared: int, present: set[str]) -> Iterator[str]:
    """Whether the shared questions can stand for the two tasks."""
    shares = {side: shared / count_questions(side) for side in (a, b)}
    kinds = dict.fromkeys(side.description.asks_only for side in (a, b))
    is_selected = len(kinds) > 1 and min(shares.values()) < 1
    if shared and (is_selected or min(shares.values()) < _SMALL_PART):
        note = f"The shared questions are {shares[a]:.0%} of A's and {shares[b]:.0%} of B's"
        if is_selected:
            note += f", and unusual: each has {' and '.join(filter(None, kinds))}"
        yield f"{note}."
    cover = a.description.covered_by or b.description.covered_by
    if cover and cover not in present and a.task != b.task and max(shares.values()) < 1:
        yield f"Add {cover} to the run: it asks every question of both sides."


def protocol_notes(a: SavedRun, b: SavedRun) -> Iterator[str]:
    first, second = a.description, b.description
    keys = sorted(first.parts | second.parts)
    changed = [key for key in keys if first.parts.get(key) != second.parts.get(key)]
    if changed and (a.task == b.task or first.parent or second.parent):
        yield f"The definitions differ in {', '.join(changed)}."
    if "process_results" in changed and not (first.packs_scorer and second.packs_scorer):
        yield "Each side has the values that its own scorer logged, which may be another formula."
    templates = [side.setup.template for side in (a, b)]
    if all(templates) and templates[0] != templates[1]:
        yield f"The chat templates differ ({templates[0]}, {templates[1]}), as the models do."
    if a.setup.origin is b.setup.origin is UNKNOWN:
        yield "Both are stock runs, so Answer-F1 has only the annotations that they logged."


def run_notes(run: SavedRun) -> Iterator[str]:
    origin = run.setup.origin
    if origin is UNKNOWN:
        yield "A stock qasper run records no data hash, so its data cannot be verified."
    elif origin != "official":
        yield f"On {origin} data: these are not benchmark scores."
    if run.setup.is_partial:
        cause = "some have no reply" if run.is_outside else "--limit or --samples"
        yield f"Some tasks ran on a part of their questions ({cause})."
    if cautions := [item for item in cautions_of([(run, run.findings)]) if item.kind != "partial"]:
        is_trimmed = any(caution.kind == "trimmed" for caution in cautions)
        window = f" (window {run.setup.window})" if is_trimmed else ""
        yield f"Caution for {run.task}, {run.model.name_or_backend}{window}: {as_text(cautions)}."
    yield from doubts(run)


Names = str | Sequence[str] | None
Side = dict[str, SavedRun]  # the runs of one results file, by task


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
    a: str
    b: str
    label_a: str
    label_b: str
    metric: str
    n: int
    score_a: float | None
    score_b: float | None
    delta: float | None
    ci95: tuple[float, float] | None
    p_value: float | None
    varies: bool
    same_protocol: bool
    n_a: int
    n_b: int
    n_shared: int
    clusters: int
    model_a: str
    model_b: str
    signature_a: str
    signature_b: str
    differences: dict[str, tuple[str, str]]
    notes: list[str]
    pairs: list[Pair] = field(repr=False)  # all shared questions, whether they count or not
    runs: tuple[SavedRun, SavedRun] = field(repr=False)
    wanted: str | None = field(repr=False)  # the metric, if the user chose it


@dataclass(frozen=True)
class YesNo:
    """A multiple-choice task's own figure, beside what the annotators really answered."""

    task: str
    model: str
    n: int
    lm_eval_f1: float | None
    accuracy: float
    constant_target: str | None


@dataclass(frozen=True)
class Diff:
    headlines: list[Headline]
    comparisons: list[Comparison]
    yes_no: list[YesNo]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        tables = ("headlines", "comparisons", "yes_no")
        shown = {name: [*map(_public_fields, getattr(self, name))] for name in tables}
        return shown | {"notes": self.notes}


def diff(
    a: RunSource,
    b: RunSource | None = None,
    tasks: Names = None,
    metric: str | None = None,
    where: Names = None,
) -> Diff:
    """Compare the tasks of one lm-eval run, or two runs. `tasks` picks one pair, as "X,Y"."""
    return diff_runs(*read_sides(a, b, where=where), tasks, metric)


def read_sides(
    a: RunSource, b: RunSource | None, keeps_text: bool = False, where: Names = None
) -> tuple[Side, Side]:
    if not where:
        first = read_runs(a, keeps_text)
        return first, first if b is None else read_runs(b, keeps_text)
    sides: dict[object, Side] = {}
    for run in runs_where(read_all([a, b or []], [], keeps_text), where):
        sides.setdefault(run.source, {})[run.task] = run
    if len(found := list(sides.values())) > 2:
        raise SeekqaError(
            f"--where leaves {len(found)} runs, and a diff takes two. Add a condition."
        )
    return found[0], found[-1]


def diff_runs(
    first: Side, second: Side, tasks: Names, metric: str | None = None, may_be_empty: bool = False
) -> Diff:
    chosen = [_named_pair(first, second, tasks)] if tasks else _default_pairs(first, second)
    comparisons, notes = [], []
    for a, b in chosen:
        try:
            comparisons.append(_compare(a, b, first.keys() | second.keys(), metric))
        except IncomparableError as error:
            if len(chosen) == 1 and not may_be_empty:
                raise
            notes.append(str(error))
    sides = dict.fromkeys(chosen[0] if tasks else [*first.values(), *second.values()])
    yes_no = [_yes_no(side) for side in sides if side.description.choices]
    if not (chosen or yes_no or may_be_empty):
        raise SeekqaError(
            f"Nothing to compare among {', '.join(first | second)}: by default each task is set "
            "against its `compare_with`. Pick a pair with --tasks X,Y, or give a second run. "
            "`seekqa report` shows a single task."
        )
    notes += dict.fromkeys(note for side in sides for note in run_notes(side))
    return Diff([_headline(side) for side in sides], comparisons, yes_no, notes)


def _default_pairs(first: Side, second: Side) -> list[tuple[SavedRun, SavedRun]]:
    if first is not second and first.keys() & second.keys():
        return [(task, second[name]) for name, task in first.items() if name in second]
    pairs = permutations((first | second).values(), 2)
    return [(base, run) for base, run in pairs if base.task in run.description.compare_with]


def _named_pair(first: Side, second: Side, tasks: str | Sequence[str]) -> tuple[SavedRun, SavedRun]:
    names = listed(tasks)
    if len(names) == 1 and first is not second:
        names *= 2
    if len(names) != 2:
        raise SeekqaError("--tasks takes one pair of task names, as X,Y.")
    x, y = names
    for left, right in ((first, second), (second, first), (first, first), (second, second)):
        if x in left and y in right and (x != y or left is not right):
            return left[x], right[y]
    held = " and ".join(dict.fromkeys(", ".join(run) for run in (first, second)))
    raise SeekqaError(f"--tasks {x},{y} is not a pair in these runs. Pick from: {held}.")


def _compare(a: SavedRun, b: SavedRun, present: set[str], wanted: str | None) -> Comparison:
    name, metric = common_metric(a, b, wanted)
    require_same_records(a, b)
    shared = paired(a, b, wanted)
    sides = ((pair.cluster, pair.scores) for pair in shared)
    scores = [(cluster, x, y) for cluster, (x, y) in sides if x is not None and y is not None]
    deltas = [(cluster, x - y) for cluster, x, y in scores]
    clusters, does_vary = len(dict(deltas)), varies(clustered_stderr(deltas))
    are_shares = all(0 <= x <= 1 and 0 <= y <= 1 for _, x, y in scores)
    found = differences(a, b)
    label_a, label_b = _labels(a, b, found)
    notes = [
        *size_notes(a.unit, metric, len(shared), len(scores), clusters, does_vary),
        *overlap_notes(a, b, len(shared), present),
        *protocol_notes(a, b),
        *dict.fromkeys([*run_notes(a), *run_notes(b)]),
    ]
    return Comparison(
        a=a.task,
        b=b.task,
        label_a=label_a,
        label_b=label_b,
        metric=name,
        n=len(scores),
        score_a=fmean(x for _, x, _ in scores) if scores else None,
        score_b=fmean(y for _, _, y in scores) if scores else None,
        delta=fmean(delta for _, delta in deltas) if scores else None,
        ci95=clustered_interval(deltas, (-1.0, 1.0) if are_shares else UNBOUNDED),
        p_value=paired_p_value(deltas, [(key, 0.0) for key, _ in deltas]) if deltas else None,
        varies=does_vary,
        same_protocol=is_same_protocol(a, b),
        n_a=count_questions(a),
        n_b=count_questions(b),
        n_shared=len(shared),
        clusters=clusters,
        model_a=str(a.model),
        model_b=str(b.model),
        signature_a=a.signature_text,
        signature_b=b.signature_text,
        differences={name: (as_word(x), as_word(y)) for name, (x, y) in found.items()},
        notes=notes,
        pairs=shared,
        runs=(a, b),
        wanted=wanted,
    )


def _labels(a: SavedRun, b: SavedRun, found: dict[str, tuple[Any, Any]]) -> Iterator[str]:
    """Each side's task, and what else tells it from the other."""
    models = model_names([a, b], []) if a.model.name and b.model.name else {}
    names = [models.get(side, side.model.name_or_backend) for side in (a, b)]
    for index, side in enumerate((a, b)):
        marks = [names[index]] if names[0] != names[1] else []
        if a.task == b.task:
            own = {name: found[name][index] for name in found if name not in _IN_A_MODELS_NAME}
            marks = [*marks, *phrases(own)] or [f"run {'AB'[index]}"]
        yield ", ".join([side.task, *marks])


def _headline(run: SavedRun) -> Headline:
    description = run.description
    return Headline(
        task=run.task,
        label=run.label,
        model=str(run.model),
        metric=description.headline,
        score=current_total(run, description.headline).value,
        n=count_questions(run) if description.per_annotation else run.asked,
        cautions=as_text(cautions_of([(run, run.findings)])),
        run=run,
    )


def _yes_no(run: SavedRun) -> YesNo:
    choices = {str(index): text.lower() for index, text in enumerate(run.description.choices)}
    targets = {choices.get(question.target, question.target) for question in run.questions}
    real = {question.doc["answer"] for question in run.questions}
    return YesNo(
        task=run.task,
        model=str(run.model),
        n=len(run.questions),
        lm_eval_f1=run.reported(run.description.headline),
        accuracy=fmean(item.answer.lower() == item.doc["answer"] for item in run.questions),
        constant_target=targets.pop() if len(targets) == 1 and real != targets else None,
    )


def _public_fields(result: Any) -> dict[str, Any]:
    return {item.name: getattr(result, item.name) for item in fields(result) if item.repr}
