"""`seekqa table`: a row for each model, a column for each task and protocol."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from ...messages import SeekqaError
from ...metrics.aggregate import clustered_stderr
from ...metrics.significance import (
    UNBOUNDED,
    Items,
    holm_rejected,
    interval,
    paired_p_value,
    varies,
)
from ...runs.pairing import IncomparableError, value_of
from ...runs.results_files import NoSamplesError
from ...runs.saved import RunSource, TaskRun, reading_order
from ...signature import Signature
from ..diff.compute import task_names
from ..diff.notes import doubts, is_partial
from .layout import SEEDS, SWEEPS, Column, columns_of, model_labels, read_all

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Cell:
    model: str
    task: str
    setting: str  # what tells its column from the task's others
    metric: str
    score: float | None
    low: float | None
    high: float | None
    varies: bool
    n: int
    runs: int
    spread: float | None  # the standard deviation between seeds
    rank: str  # "best", "tied", "worse", "untested", or empty if it has no rival
    window: str
    shots: str
    split: str
    docs: str
    partial: bool
    origin: str
    label: str
    signature: str


@dataclass(frozen=True)
class Table:
    columns: list[tuple[Column, dict[str, Cell]]]  # each with its cells, by model
    by: str | None
    notes: list[str]

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cells in self.columns for cell in cells.values()]

    @property
    def models(self) -> list[str]:
        return sorted({cell.model for cell in self.cells})

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"cells": [asdict(cell) for cell in self.cells], "notes": self.notes}

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        frame = pandas.DataFrame(self.to_dict()["cells"])
        frame = frame.astype(dict.fromkeys(["score", "low", "high", "spread"], float))
        frame.attrs["notes"] = self.notes
        return frame


def table(
    *runs: RunSource | Sequence[RunSource],
    tasks: str | Sequence[str] | None = None,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
) -> "pandas.DataFrame":
    """One row for each cell, as `seekqa table --csv` has. The notes are in `attrs["notes"]`."""
    sources = [each for run in runs for each in (run if isinstance(run, list | tuple) else [run])]
    return build_table(sources, tasks, metric, by).to_frame()


def build_table(
    sources: Sequence[Any],
    tasks: str | Sequence[str] | None,
    metrics: str | Sequence[str] | None,
    by: str | None,
) -> Table:
    if by not in (None, *SWEEPS):
        raise SeekqaError(f"by={by} is not valid. Use one of: {', '.join(SWEEPS)}.")
    notes: list[str] = []
    runs = read_all(sources, notes)
    held = list(dict.fromkeys(run.name for run in runs))
    wanted = task_names(tasks) if tasks else held
    if absent := [name for name in wanted if name not in held]:
        raise SeekqaError(f"No run has the task {absent[0]}. Pick from: {', '.join(held)}.")
    runs = [run for run in runs if run.name in wanted]
    labels, columns = model_labels(runs, notes), []
    for metric in task_names(metrics) if metrics else [None]:
        scored = [run for run in runs if _is_scored(run, metric, notes)]
        if not scored:
            names = ", ".join(dict.fromkeys(name for run in runs for name in run.metrics))
            raise SeekqaError(
                f"No run has a score for {metric or 'its headline'}. They have: {names}."
            )
        for name in dict.fromkeys(metric or run.description.headline for run in scored):
            alike = [run for run in scored if name == (metric or run.description.headline)]
            columns += [(each, _cells(each, name, labels, notes)) for each in columns_of(alike, by)]
    columns.sort(
        key=lambda each: wanted.index(each[0].task) if tasks else reading_order(each[0].runs[0])
    )
    notes += [note for column, _ in columns for note in _split_notes(column, by)]
    return Table(columns, by, list(dict.fromkeys(notes)))


def _is_scored(run: TaskRun, metric: str | None, notes: list[str]) -> bool:
    if (metric or run.description.headline) in run.metrics:
        return True
    if "bypass" in run.metrics:
        notes.append(f"{run.where} is left out: it ran with --predict_only. See `seekqa score`.")
    else:
        notes.append(f"Runs of {run.name} that report no {metric} are left out.")
    return False


def _split_notes(column: Column, by: str | None) -> Iterator[str]:
    if fields := [name for name in column.setting if name != by]:
        yield f"{column.task} is split by {', '.join(fields)}: those columns are not comparable."
    for run in column.runs:
        yield from doubts(run)


def _cells(
    column: Column, metric: str, labels: dict[TaskRun, str], notes: list[str]
) -> dict[str, Cell]:
    by_model: dict[str, dict[object, TaskRun]] = defaultdict(dict)
    for run in sorted(column.runs, key=lambda run: run.date):
        seeds = tuple(run.signature[key] for key in SEEDS)
        if earlier := by_model[labels[run]].get(seeds):
            notes.append(f"{labels[run]} repeated a run: {run.where} counts, not {earlier.where}.")
        by_model[labels[run]][seeds] = run

    cells, values = {}, {}
    for model, by_seeds in sorted(by_model.items()):
        runs = list(by_seeds.values())
        is_counted = len(runs) == 1 and metric in runs[0].metadata.get("counts", {})
        values[model] = None if is_counted and len(by_model) == 1 else _values(runs, metric)
        cells[model] = _cell(column, metric, model, runs, values[model], notes)
    higher = column.runs[0].results.get("higher_is_better", {}).get(column.task, {}).get(metric)
    ranks = _ranks(cells, values, higher is not False)
    return {model: replace(cell, rank=ranks.get(model, "")) for model, cell in cells.items()}


def _values(runs: list[TaskRun], metric: str) -> Items | None:
    """Each question's cluster and score over all seeds, if the metric is a mean of those."""
    if not all(run.is_mean(metric) for run in runs):
        return None
    try:
        return [
            (str(sample.doc[run.description.cluster]), value)
            for run in runs
            for sample in run.read_samples()
            if (value := value_of(run, sample, metric)) is not None
        ]
    except (NoSamplesError, IncomparableError):
        return None


def _cell(
    column: Column,
    metric: str,
    model: str,
    runs: list[TaskRun],
    values: Items | None,
    notes: list[str],
) -> Cell:
    scores = [score for run in runs if (score := run.reported(metric)) is not None]
    score, first = fmean(scores) if scores else None, runs[0]
    stderr: float | str | None
    if values:
        stderr, clusters = clustered_stderr(values), len(dict(values))
        n = round(len(values) / len(runs))
    else:
        counts = first.metadata.get("counts", {}).get(metric, {})
        stderr, clusters, n = (
            _reported_stderr(runs, metric, notes),
            counts.get("clusters"),
            counts.get("n", first.size),
        )
    low = high = None
    if score is not None and isinstance(stderr, float) and varies(stderr):
        figures = [value for _, value in values] if values else [score]
        bounds = (0.0, 1.0) if all(0 <= each <= 1 for each in figures) else UNBOUNDED
        low, high = interval(score, stderr, clusters, bounds)

    fields = {
        key: ",".join(dict.fromkeys(run.signature[key] for run in runs))
        for key in first.signature.fields
    }
    return Cell(
        model=model,
        task=column.task,
        setting=", ".join(f"{key} {value}" for key, value in column.setting.items()),
        metric=metric,
        score=score,
        low=low,
        high=high,
        varies=varies(stderr),
        n=n,
        runs=len(runs),
        spread=stdev(scores) if len(scores) > 1 else None,
        rank="",
        **{key: fields[key] for key in ("window", "shots", "split", "docs", "origin")},
        partial=is_partial(first),
        label=first.description.remarks or "",
        signature=first.signature_text if len(runs) == 1 else str(Signature(first.name, fields)),
    )


def _reported_stderr(runs: list[TaskRun], metric: str, notes: list[str]) -> float | None:
    errors = [error for run in runs if (error := run.reported(f"{metric}_stderr")) is not None]
    # lm-eval's own tasks report an error that is not clustered.
    if len(errors) < len(runs) or runs[0].description.per_annotation:
        return None
    if len(runs) > 1:
        notes.append("Without samples, a mean over seeds has one run's interval, which is wider.")
    if metric not in runs[0].metadata.get("counts", {}):
        notes.append(
            f"{runs[0].name} {metric}: a run does not record its number of clusters, so its "
            "interval takes the normal law. With few clusters that is too narrow."
        )
    return fmean(errors)


def _ranks(cells: dict[str, Cell], values: dict[str, Items | None], higher: bool) -> dict[str, str]:
    scores = {model: cell.score for model, cell in cells.items() if cell.score is not None}
    if len(scores) < 2:
        return {}
    top = (max if higher else min)(scores.values())
    leaders = [model for model in scores if scores[model] == top]
    best = next(filter(None, map(values.get, leaders)), None)
    p_values = {
        model: p
        for model in scores
        if model not in leaders
        and best
        and (own := values[model])
        and (p := paired_p_value(best, own)) is not None
    }
    worse = holm_rejected(p_values)
    tested = {model: "worse" if model in worse else "tied" for model in p_values}
    return dict.fromkeys(scores, "untested") | tested | dict.fromkeys(leaders, "best")
