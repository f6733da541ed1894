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
from ...runs.comparable import pooled
from ...runs.results_files import NoSamplesError
from ...runs.run import Run, Total, reading_order
from ...runs.saved import RunSource, read_all
from ...runs.values import NotScoredError, clustered_values, is_mean, metrics_of, total_of
from ...signature import Signature
from ..names import listed, model_names
from ..notes import doubts
from .layout import SWEEPS, Column, columns_of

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
    return build_table(runs, tasks, metric, by).to_frame()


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
    held = list(dict.fromkeys(run.task for run in runs))
    wanted = listed(tasks) if tasks else held
    if absent := [name for name in wanted if name not in held]:
        raise SeekqaError(f"No run has the task {absent[0]}. Pick from: {', '.join(held)}.")
    runs = [run for run in runs if run.task in wanted]
    labels, columns = model_names(runs, notes), []
    for metric in listed(metrics) if metrics else [None]:
        scored = [run for run in runs if _is_scored(run, metric, notes)]
        if not scored:
            names = ", ".join(dict.fromkeys(name for run in runs for name in metrics_of(run)))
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


def _is_scored(run: Run, metric: str | None, notes: list[str]) -> bool:
    name = metric or run.description.headline
    if name not in metrics_of(run):
        notes.append(f"Runs of {run.task} that report no {name} are left out.")
    if run.description.headline not in metrics_of(run):
        notes.append(f"{run.source.where} ran with --predict_only. Use `seekqa score` on it.")
    return name in metrics_of(run)


def _split_notes(column: Column, by: str | None) -> Iterator[str]:
    if fields := [name for name in column.setting if name != by]:
        yield f"{column.task} is split by {', '.join(fields)}: those columns are not comparable."
    for run in column.runs:
        yield from doubts(run)


def _cells(
    column: Column, metric: str, labels: dict[Run, str], notes: list[str]
) -> dict[str, Cell]:
    by_model = defaultdict(list)
    for run in column.runs:
        by_model[labels[run]].append(run)
    cells: dict[str, Cell] = {}
    values: dict[str, Items | None] = {}
    for model, own in sorted(by_model.items()):
        runs, repeats = pooled(own)
        notes += (
            f"{model} repeated a run: {later.source.where} counts, not {earlier.source.where}."
            for earlier, later in repeats
        )
        # Samples are slow to read, and a lone run that records its counts needs none.
        reported = total_of(runs[0], metric, None)
        is_lone = len(runs) == len(by_model) == 1 and reported.n and not reported.is_outdated
        each = [None if is_lone else _values(run, metric) for run in runs]
        totals = [total_of(run, metric, own) for run, own in zip(runs, each, strict=True)]
        values[model] = [item for own in each if own for item in own] if all(each) else None
        cells[model] = _cell(column, metric, model, runs, totals, values[model], notes)
    ranks = _ranks(cells, values, totals[0].higher_is_better)
    return {model: replace(cell, rank=ranks.get(model, "")) for model, cell in cells.items()}


def _values(run: Run, metric: str) -> Items | None:
    try:
        return clustered_values(run, run.read_questions(), metric) if is_mean(run, metric) else None
    except (NoSamplesError, NotScoredError):
        return None


def _cell(
    column: Column,
    metric: str,
    model: str,
    runs: list[Run],
    totals: list[Total],
    values: Items | None,
    notes: list[str],
) -> Cell:
    scores = [total.value for total in totals if total.value is not None]
    score, first = fmean(scores) if scores else None, runs[0]
    stderr: float | str | None
    clusters: int | None
    if values:
        stderr, clusters = clustered_stderr(values), len(dict(values))
        n = round(len(values) / len(runs))
    else:
        stderr, clusters = _reported_stderr(first.task, metric, totals, notes), totals[0].clusters
        n = (first.measured.asked or 0) if totals[0].n is None else totals[0].n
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
        partial=first.measured.is_partial,
        label=first.label or "",
        signature=first.signature_text if len(runs) == 1 else str(Signature(first.task, fields)),
    )


def _reported_stderr(task: str, metric: str, totals: list[Total], notes: list[str]) -> float | None:
    errors = [total.stderr for total in totals if total.stderr is not None]
    if len(errors) < len(totals):
        return None
    if len(totals) > 1:
        notes.append("Without samples, a mean over seeds has one run's interval, which is wider.")
    if totals[0].clusters is None:
        notes.append(
            f"{task} {metric}: a run does not record its number of clusters, so its interval "
            "takes the normal law. With few clusters that is too narrow."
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
