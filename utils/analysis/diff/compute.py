"""`seekqa diff`: choose which tasks to compare, and compare them on their shared questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from statistics import fmean
from typing import Any

from ...messages import SeekqaError
from ...metrics.aggregate import clustered_stderr
from ...metrics.significance import UNBOUNDED, clustered_interval, varies
from ...runs.pairing import (
    IncomparableError,
    Pair,
    common_metric,
    count_questions,
    score_pairs,
    shared_questions,
)
from ...runs.saved import Run, RunSource, TaskRun, read_run
from .notes import overlap_notes, protocol_notes, run_notes, size_notes


@dataclass(frozen=True)
class Headline:
    """A task's own figure, on all the docs that it was asked."""

    task: str
    label: str | None
    model: str
    metric: str
    score: float | None
    n: int
    run: TaskRun = field(repr=False)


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
    pairs: list[Pair] = field(repr=False)
    runs: tuple[TaskRun, TaskRun] = field(repr=False)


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
        shown = {name: [_public_fields(each) for each in getattr(self, name)] for name in tables}
        return shown | {"notes": self.notes}


def diff(
    a: RunSource, b: RunSource | None = None, tasks: str | Sequence[str] | None = None
) -> Diff:
    """Compare the tasks of one lm-eval run, or two runs. `tasks` picks one pair, as "X,Y"."""
    return diff_runs(*read_runs(a, b), tasks)


def read_runs(a: RunSource, b: RunSource | None, keeps_text: bool = False) -> tuple[Run, Run]:
    first = read_run(a, keeps_text)
    return first, first if b is None else read_run(b, keeps_text)


def diff_runs(
    first: Run, second: Run, tasks: str | Sequence[str] | None, may_be_empty: bool = False
) -> Diff:
    chosen = [_named_pair(first, second, tasks)] if tasks else _default_pairs(first, second)
    comparisons, notes = [], []
    for a, b in chosen:
        try:
            comparisons.append(_compare(a, b, first.keys() | second.keys()))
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


def task_names(tasks: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (tasks.split(",") if isinstance(tasks, str) else tasks)]


def _default_pairs(first: Run, second: Run) -> list[tuple[TaskRun, TaskRun]]:
    if first is not second and first.keys() & second.keys():
        return [(task, second[name]) for name, task in first.items() if name in second]
    tasks = first | second
    return [
        (base, task)
        for base in tasks.values()
        for task in tasks.values()
        if base.name in task.description.compare_with and base is not task
    ]


def _named_pair(first: Run, second: Run, tasks: str | Sequence[str]) -> tuple[TaskRun, TaskRun]:
    names = task_names(tasks)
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


def _compare(a: TaskRun, b: TaskRun, present: set[str]) -> Comparison:
    name, metric = common_metric(a, b)
    if a.records_sha256 and b.records_sha256 and a.records_sha256 != b.records_sha256:
        raise (IncomparableError if a.results is b.results else SeekqaError)(
            f"{a.name} in {a.where} and {b.name} in {b.where} ran on different data "
            f"({a.signature['split']}, hash {a.signature['data']}, and {b.signature['split']}, "
            f"hash {b.signature['data']}). Run both with the same `data` and `split`."
        )
    shared = shared_questions(a, b)
    pairs = score_pairs(a, b, shared)
    cluster = (b if a.description.per_annotation else a).description.cluster
    deltas = [
        (
            str((pair.b if a.description.per_annotation else pair.a).doc[cluster]),
            pair.score_a - pair.score_b,
        )
        for pair in pairs
    ]
    clusters, does_vary = len(dict(deltas)), varies(clustered_stderr(deltas))
    are_shares = all(0 <= score <= 1 for pair in pairs for score in (pair.score_a, pair.score_b))
    differences = _differences(a, b)
    label_a, label_b = _labels(a, b, differences)
    return Comparison(
        a=a.name,
        b=b.name,
        label_a=label_a,
        label_b=label_b,
        metric=name,
        n=len(pairs),
        score_a=fmean(pair.score_a for pair in pairs) if pairs else None,
        score_b=fmean(pair.score_b for pair in pairs) if pairs else None,
        delta=fmean(delta for _, delta in deltas) if pairs else None,
        ci95=clustered_interval(deltas, (-1.0, 1.0) if are_shares else UNBOUNDED),
        varies=does_vary,
        same_protocol=not differences,
        n_a=count_questions(a),
        n_b=count_questions(b),
        n_shared=len(shared),
        clusters=clusters,
        model_a=a.model,
        model_b=b.model,
        signature_a=a.signature_text,
        signature_b=b.signature_text,
        differences=differences,
        notes=[
            *size_notes(a.unit, metric, len(shared), len(pairs), clusters, does_vary),
            *overlap_notes(a, b, len(shared), present),
            *protocol_notes(a, b),
            *dict.fromkeys([*run_notes(a), *run_notes(b)]),
        ],
        pairs=pairs,
        runs=(a, b),
    )


def _differences(a: TaskRun, b: TaskRun) -> dict[str, tuple[str, str]]:
    ignored = set() if a.name == b.name else {"version"}
    if a.cut_nothing and b.cut_nothing:
        ignored |= {"window", "trim"}
    found = {
        key: (value, b.protocol[key])
        for key, value in a.protocol.items()
        if key not in ignored and b.protocol.get(key, value) != value
    }
    shows = (a.description.shows, b.description.shows)
    if a.name != b.name and shows[0] != shows[1] and "definition" in found:
        del found["definition"]
        return {"shows": shows} | found
    return found


def _labels(a: TaskRun, b: TaskRun, differences: dict[str, tuple[str, str]]) -> Iterator[str]:
    """Each side's task, and whatever else tells it from the other."""
    models_differ = a.model_name != b.model_name and a.model_or_backend != b.model_or_backend
    for index, side in enumerate((a, b)):
        marks = [side.model_or_backend] if models_differ else []
        if a.name == b.name:
            marks += [f"{key} {values[index]}" for key, values in differences.items()]
            if not marks and a.backend != b.backend:
                marks = [side.backend]
            marks = marks or [f"run {'AB'[index]}"]
        yield ", ".join([side.name, *marks])


def _headline(run: TaskRun) -> Headline:
    description = run.description
    return Headline(
        task=run.name,
        label=description.remarks,
        model=run.model,
        metric=description.headline,
        score=run.reported(description.headline),
        n=count_questions(run) if description.per_annotation else run.size,
        run=run,
    )


def _yes_no(run: TaskRun) -> YesNo:
    choices = {str(index): text.lower() for index, text in enumerate(run.description.choices)}
    targets = {choices.get(sample.target, sample.target) for sample in run.samples}
    real = {sample.doc["answer"] for sample in run.samples}
    return YesNo(
        task=run.name,
        model=run.model,
        n=len(run.samples),
        lm_eval_f1=run.reported(run.description.headline),
        accuracy=fmean(sample.answer.lower() == sample.doc["answer"] for sample in run.samples),
        constant_target=targets.pop() if len(targets) == 1 and real != targets else None,
    )


def _public_fields(result: Any) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(result) if each.repr}
