"""`seekqa diff`: choose which tasks to compare, and compare them on their shared questions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from statistics import fmean
from typing import Any

from ..messages import SeekqaError
from .interval import clustered_interval
from .pairing import Metric, Pair, common_metric, count_questions, score_pairs, shared_questions
from .runs import TaskRun, read_run

Run = dict[str, TaskRun]

NOT_A_BENCHMARK = "these are not benchmark scores."
_FEW_CLUSTERS = 20
_NOT_PROTOCOL = {"data", "origin", "docs"}  # which questions were asked, not how


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    metric: str
    n: int
    score_a: float | None
    score_b: float | None
    delta: float | None
    ci95: tuple[float, float] | None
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
    scoring: Metric = field(repr=False)


@dataclass(frozen=True)
class YesNo:
    """`qasper_bool`'s own figure, beside what the annotators really answered."""

    model: str
    n: int
    lm_eval_f1: float | None
    accuracy: float
    constant_target: str | None


@dataclass(frozen=True)
class Diff:
    comparisons: list[Comparison]
    yes_no: list[YesNo]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "comparisons": [_public_fields(each) for each in self.comparisons],
            "yes_no": [_public_fields(each) for each in self.yes_no],
        }


def diff(
    a: str | Path, b: str | Path | None = None, tasks: str | Sequence[str] | None = None
) -> Diff:
    """Compare the tasks of one lm-eval run, or two runs. `tasks` picks one pair, as "X,Y"."""
    first = read_run(a)
    second = first if b is None else read_run(b)
    chosen = [_named_pair(first, second, tasks)] if tasks else _default_pairs(first, second)
    sides = [side for pair in chosen for side in pair] or list(first.values())
    yes_no = {side.path: side for side in sides if side.name == "qasper_bool"}
    if not chosen and not yes_no:
        raise SeekqaError(
            f"Nothing to compare among {', '.join(first | second)}: by default qaspercut and quac "
            "are set against their families. Pick a pair with --tasks X,Y, or give a second run."
        )
    return Diff([_compare(*pair) for pair in chosen], [_yes_no(run) for run in yes_no.values()])


def _default_pairs(first: Run, second: Run) -> list[tuple[TaskRun, TaskRun]]:
    if first is not second and first.keys() & second.keys():
        return [(task, second[name]) for name, task in first.items() if name in second]
    tasks = first | second
    return [
        (tasks[task.family], task)
        for task in tasks.values()
        if task.family in tasks and task.family != task.name
    ]


def _named_pair(first: Run, second: Run, tasks: str | Sequence[str]) -> tuple[TaskRun, TaskRun]:
    names = [name.strip() for name in (tasks.split(",") if isinstance(tasks, str) else tasks)]
    if len(names) == 1 and first is not second:
        names *= 2
    if len(names) != 2:
        raise SeekqaError("--tasks takes one pair of task names, as X,Y.")
    x, y = names
    for left, right in ((first, second), (second, first), (first, first), (second, second)):
        if x in left and y in right and (x != y or left is not right):
            if left[x].family != right[y].family:
                raise SeekqaError(
                    f"{x} and {y} are on different data sets, so they have no shared questions. "
                    "Pick two QASPER tasks or two QuAC tasks."
                )
            return left[x], right[y]
    held = " and ".join(dict.fromkeys(", ".join(run) for run in (first, second)))
    raise SeekqaError(f"--tasks {x},{y} is not a pair in these runs. Pick from: {held}.")


def _compare(a: TaskRun, b: TaskRun) -> Comparison:
    if a.records_sha256 and b.records_sha256 and a.records_sha256 != b.records_sha256:
        raise SeekqaError(
            f"{a.name} in {a.path} and {b.name} in {b.path} ran on different data (hashes "
            f"{a.settings['data']} and {b.settings['data']}). Run both with the same `data`."
        )
    metric, shared = common_metric(a, b), shared_questions(a, b)
    pairs = score_pairs(a, b, shared, metric)
    deltas = [(pair.cluster, pair.score_a - pair.score_b) for pair in pairs]
    clusters = len({pair.cluster for pair in pairs})
    differences = _differences(a, b)
    return Comparison(
        a=a.name,
        b=b.name,
        metric=metric.name,
        n=len(pairs),
        score_a=fmean(pair.score_a for pair in pairs) if pairs else None,
        score_b=fmean(pair.score_b for pair in pairs) if pairs else None,
        delta=fmean(delta for _, delta in deltas) if pairs else None,
        ci95=clustered_interval(deltas),
        same_protocol=not differences,
        n_a=count_questions(a),
        n_b=count_questions(b),
        n_shared=len(shared),
        clusters=clusters,
        model_a=a.model,
        model_b=b.model,
        signature_a=a.signature,
        signature_b=b.signature,
        differences=differences,
        notes=[*_size_notes(a, len(shared), len(pairs), clusters), *_source_notes(a, b)],
        pairs=pairs,
        scoring=metric,
    )


def _differences(a: TaskRun, b: TaskRun) -> dict[str, tuple[str, str]]:
    same_task = a.name == b.name
    ignored = _NOT_PROTOCOL if same_task else _NOT_PROTOCOL | {"version"}
    return ({} if same_task else {"shows": (a.shows, b.shows)}) | {
        key: (value, b.settings[key])
        for key, value in a.settings.items()
        if key not in ignored and b.settings.get(key, value) != value
    }


def _size_notes(task: TaskRun, shared: int, counted: int, clusters: int) -> Iterator[str]:
    unit = "dialogue" if task.family == "quac" else "paper"
    if not shared:
        yield "No shared questions, so there is nothing to subtract."
    if counted < shared:
        yield f"{shared - counted} shared questions do not count: their human F1 is below 0.4."
    if clusters == 1:
        yield f"Too few clusters for an interval: the shared questions are from one {unit}."
    elif 1 < clusters < _FEW_CLUSTERS:
        yield f"The interval rests on only {clusters} {unit}s and may be too narrow."


def _source_notes(a: TaskRun, b: TaskRun) -> Iterator[str]:
    origins = {run.settings["origin"] for run in (a, b)}
    for origin in sorted(origins & {"sample", "unofficial"}):
        yield f"On {origin} data: {NOT_A_BENCHMARK}"
    if "unknown" in origins:
        yield "A stock qasper run records no data hash, so its data cannot be verified."
    if origins == {"unknown"}:
        yield "Both are stock runs, so Answer-F1 has only the annotations that they logged."
    for side, run in (("A", a), ("B", b)):
        if trimmed := run.reported("trimmed"):
            yield f"{trimmed:.1%} of {side}'s contexts were trimmed to fit the window."


def _yes_no(run: TaskRun) -> YesNo:
    choices = {"0": "no", "1": "yes"}
    targets = {choices.get(target := str(s.logged.get("target")), target) for s in run.samples}
    real = {sample.doc["answer"] for sample in run.samples}
    return YesNo(
        model=run.model,
        n=len(run.samples),
        lm_eval_f1=run.reported("f1"),
        accuracy=fmean(sample.answer.lower() == sample.doc["answer"] for sample in run.samples),
        constant_target=targets.pop() if len(targets) == 1 and real != targets else None,
    )


def _public_fields(result: Comparison | YesNo) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(result) if each.repr}
