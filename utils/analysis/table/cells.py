"""A table's cells, and what they are computed from: each run's values, intervals and ranks."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ...messages import SeekqaError
from ...metrics import statistics
from ...metrics.statistics import Items, varies
from ...records.findings import Finding, count_states
from ...records.question import Question
from ...saved.comparing import Values
from ...saved.files import NoSamplesError
from ...saved.run import GROUPINGS, IncomparableError, SavedRun, Total, clustered_values, groups_of
from ..cautions import Caution, as_text

if TYPE_CHECKING:
    import pandas


class Split(str):
    """A note that a task has several columns."""


@dataclass(frozen=True)
class Cell:
    """Its fields are the columns of the CSV, except those with `repr=False`."""

    model: str  # the row's name
    task: str
    setting: str  # what tells its column from the task's others
    metric: str
    score: float | None
    low: float | None
    high: float | None
    varies: bool
    n: int
    runs: int
    spread: float | None  # the standard deviation between draws
    rank: str  # "best", "tied", "worse", "untested", or empty if there is nothing to rank
    window: str
    shots: str
    split: str
    docs: str
    partial: bool
    origin: str
    label: str
    signature: str
    by: str  # the value of the swept setting, or the group of questions
    context: str
    budget: str
    step: str
    cautions: list[Caution]
    run: SavedRun = field(repr=False)  # the first of its draws
    levels: Values = field(repr=False)  # its task, metric and model, and the settings that place it
    values: Items | None = field(repr=False)
    delta: float | None = None  # its score minus the control's
    p_value: float | None = None
    against: str = ""  # "above" or "below" the control, if a test can tell

    def to_dict(self) -> dict[str, Any]:
        public = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        return public | {"cautions": as_text(self.cautions)}


@dataclass(frozen=True)
class Table:
    cells: list[Cell]  # column by column
    by: str | None
    row_settings: list[str]  # those that tell rows apart, beside the model
    notes: list[str]
    control: str | None = None  # what the cells are tested against

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"cells": [cell.to_dict() for cell in self.cells], "notes": self.notes}

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        frame = pandas.DataFrame(self.to_dict()["cells"])
        frame = frame.astype(
            dict.fromkeys(["score", "low", "high", "spread", "delta", "p_value"], float)
        )
        frame.attrs["notes"] = self.notes
        return frame


Row = TypeVar("Row")


class Estimate(NamedTuple):
    score: float | None
    low: float | None
    high: float | None
    varies: bool
    n: int
    spread: float | None


def estimate(
    totals: Sequence[Total],
    values: Items | None,
    asked: int,
    bounds: statistics.Interval | None = None,
) -> Estimate:
    """From each draw's total, and the questions of all draws if every one has its samples."""
    scores = [total.value for total in totals if total.value is not None]
    score, errors = fmean(scores) if scores else None, [total.stderr for total in totals]
    stderr: float | str | None = None
    clusters = len(dict(values)) if values else totals[0].clusters
    if values is not None:
        stderr, n = statistics.clustered_stderr(values), round(len(values) / len(totals))
    else:
        n = asked if totals[0].n is None else totals[0].n
        if None not in errors:
            stderr = fmean(error or 0.0 for error in errors)
    low = high = None
    if score is not None and isinstance(stderr, float) and varies(stderr):
        figures = [value for _, value in values] if values else [score]
        are_shares = all(0 <= figure <= 1 for figure in figures)
        bounds = bounds or ((0.0, 1.0) if are_shares else statistics.UNBOUNDED)
        low, high = statistics.interval(score, stderr, clusters, bounds)
    return Estimate(score, low, high, varies(stderr), n, stdev(scores) if len(scores) > 1 else None)


def ranks(
    scores: Mapping[Row, float], values: Mapping[Row, Items | None], higher_is_better: bool
) -> dict[Row, str]:
    """Each row against the best, by a paired test. Empty if no row is ahead of another."""
    top = (max if higher_is_better else min)(scores.values(), default=0.0)
    leaders = [row for row in scores if math.isclose(scores[row], top, abs_tol=1e-12)]
    if len(leaders) == len(scores):
        return {}
    best = next(filter(None, map(values.get, leaders)), None)
    others = {row: own for row in scores if row not in leaders and (own := values[row])}
    tests = {row: statistics.paired_p_value(best, own) for row, own in others.items() if best}
    p_values = {row: p for row, p in tests.items() if p is not None}
    # The data chose the best row, so any pair of rows might have been the one that is tested.
    worse = statistics.holm_rejected(p_values, family=math.comb(len(scores), 2))
    tested = {row: "worse" if row in worse else "tied" for row in p_values}
    return dict.fromkeys(scores, "untested") | tested | dict.fromkeys(leaders, "best")


def against_controls(cells: list[Cell], controls: list[SavedRun]) -> list[Cell]:
    """Test each cell against the control of its model, on the same questions."""

    def kind(cell: Cell) -> object:
        setup, group = cell.run.setup, cell.by if set(cell.levels) & set(GROUPINGS) else None
        task = cell.run.base_task
        return cell.levels["model"], task, cell.metric, group, setup.data, setup.doc_choice

    candidates, tests = [cell for cell in cells if cell.run in controls], {}
    for place, cell in enumerate(cells):
        own = [control for control in candidates if kind(control) == kind(cell)]
        own = [control for control in own if control.by == cell.by] or own
        if len(own) > 1:
            raise SeekqaError(f"--against fits {len(own)} runs of {cell.model}. Add a condition.")
        if own and cell.run not in controls and cell.values and own[0].values:
            delta = (cell.score or 0) - (own[0].score or 0)
            tests[place] = delta, statistics.paired_p_value(cell.values, own[0].values)
    if not tests:
        raise SeekqaError("No run has a control with samples on its questions. Try --shared.")
    p_values = {place: p for place, (_, p) in tests.items() if p is not None}
    told_apart, cells = statistics.holm_rejected(p_values, len(p_values)), cells[:]
    for place, (delta, p_value) in tests.items():
        side = ("above" if delta > 0 else "below") * (place in told_apart)
        cells[place] = replace(cells[place], delta=delta, p_value=p_value, against=side)
    return cells


@dataclass
class _Extract:
    findings: list[Finding]
    groups: list[str] = field(default_factory=list)
    values: dict[tuple[str, str | None], Items | None] = field(default_factory=dict)


class Extracts:
    def __init__(self, metrics: Sequence[str | None], by: str | None, notes: list[str]) -> None:
        """A metric of None stands for each run's headline."""
        self._metrics, self._grouping, self._notes = metrics, by, notes
        self._extract = cache(self._read)

    def values(self, run: SavedRun, metric: str, group: str | None) -> Items | None:
        """None if the run has no samples, or the metric is not a mean."""
        return self._extract(run).values.get((metric, group))

    def groups(self, run: SavedRun) -> list[str]:
        return self._extract(run).groups

    def findings(self, run: SavedRun) -> list[Finding]:
        return run.saved_findings if run.has_current_findings else self._extract(run).findings

    def _read(self, run: SavedRun) -> _Extract:
        try:
            questions = run.read_questions()
        except SeekqaError as error:
            if not isinstance(error, NoSamplesError):
                self._notes.append(f"A run counts as one without samples: {error}")
            return _Extract(run.saved_findings)
        extract = _Extract(count_states(questions, run.description.headline))
        members: dict[str | None, list[Question]] = {None: questions}
        if self._grouping:
            members = defaultdict(list)
            groups = groups_of(run, questions, self._grouping) or []
            for group, question in zip(groups, questions, strict=False):
                members[group].append(question)
            extract.groups = [group for group in members if group]
        for metric in (name or run.description.headline for name in self._metrics):
            for key, own in members.items():
                with suppress(IncomparableError):
                    extract.values[metric, key] = clustered_values(run, own, metric)
        return extract
