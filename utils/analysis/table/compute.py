"""Compute a table from runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ...messages import LeftOut, SeekqaError
from ...records.setting import Role
from ...records.setup import names_of
from ...saved.groups import GROUPINGS
from ...saved.metrics import metrics_of
from ...saved.reading import RunSource, read_all
from ...saved.run import SavedRun, reading_order
from ..cautions import doubts
from ..naming import model_names
from ..selecting import runs_where, users_factors
from ..wording import Names, listed
from . import derived, layout
from .cells import Cell, Table
from .columns import ColumnScorer
from .extracts import Extracts
from .layout import Column
from .ranks import against_controls

if TYPE_CHECKING:
    import pandas

_SWEEPABLE = names_of(Role.ASKED, Role.DRAW, Role.MEASURED, Role.MODEL)


@dataclass(frozen=True)
class TableChoices:
    """What a table is to show. Each field is a flag of the command."""

    tasks: Names = None
    metric: Names = None
    by: str | None = None  # a setting to sweep, or a grouping of questions
    rows: str = "model"
    shared: bool = False
    baselines: bool = False
    against: Names = None

    @property
    def grouping(self) -> str | None:
        return self.by if self.by in GROUPINGS else None

    @property
    def swept(self) -> str | None:
        return None if self.by in GROUPINGS else self.by

    @property
    def metrics(self) -> Sequence[str | None]:
        """The metrics to show. Without `--metric` it is [None], for each task's headline."""
        return list(dict.fromkeys(listed(self.metric))) if self.metric else [None]


def table(
    *runs: RunSource | Sequence[RunSource], where: Names = None, **choices: Any
) -> "pandas.DataFrame":
    """One row for each cell, as `seekqa table --csv` has. The notes are in `attrs["notes"]`.

    `choices` are `tasks`, `metric`, `by`, `rows`, `shared`, `baselines` and `against`.
    """
    return read_table(runs, where, TableChoices(**choices)).to_frame()


def read_table(sources: Sequence[Any], where: Names, choices: TableChoices) -> Table:
    notes: list[str] = []
    runs = runs_where(read_all(sources, notes), where)
    return build_table(runs, notes, choices)


def build_table(runs: list[SavedRun], notes: list[str], choices: TableChoices) -> Table:
    """Sort the runs into columns, score each column, and test the cells against any controls.

    `notes` are the table's notes so far, as on files that could not be read.
    """
    _refuse_invalid(choices, runs)
    runs = _of_tasks(runs, choices.tasks)
    if choices.shared:
        runs = derived.on_shared_questions(runs)
    controls = runs_where(runs, choices.against, "--against") if choices.against else []
    notes += [note for run in runs for note in doubts(run)]
    if choices.baselines and choices.grouping and GROUPINGS[choices.grouping].depends_on_run:
        notes.append(f"There are no reference rows, since each run has its own {choices.by}.")
    elif choices.baselines:
        runs = [*runs, *derived.reference_runs(runs, choices.rows, choices.by)]

    extracts = Extracts(choices.metrics, choices.grouping, notes)
    scorer = ColumnScorer(extracts, choices.by, notes, has_controls=bool(controls))
    scored = [
        _Scored(column, list(scorer.cells(column, metric)))
        for column, metric in _columns(runs, choices, extracts, notes)
    ]
    row_settings = [name for column, _ in scored for row in column.rows for name, _ in row.levels]
    scored.sort(key=lambda one: _place_of(one.column, choices.tasks))
    cells = [cell for one in scored for cell in one.cells]
    if controls:
        cells = against_controls(cells, controls)
    return Table(
        cells,
        choices.by,
        row_settings=list(dict.fromkeys(row_settings)),
        notes=list(dict.fromkeys(notes)),
        control=", ".join(listed(choices.against)) if choices.against else None,
    )


class _Scored(NamedTuple):
    column: Column
    cells: list[Cell]


def _refuse_invalid(choices: TableChoices, runs: list[SavedRun]) -> None:
    if choices.by not in (None, *_SWEEPABLE, *users_factors(runs), *GROUPINGS):
        raise SeekqaError(
            f"by={choices.by} is not valid. Use a setting ({', '.join(_SWEEPABLE)}) or a group of "
            f"questions ({', '.join(GROUPINGS)})."
        )
    if choices.rows not in ("model", "setup"):
        raise SeekqaError(f"rows={choices.rows} is not valid. Use model or setup.")


def _of_tasks(runs: list[SavedRun], tasks: Names) -> list[SavedRun]:
    if not tasks:
        return runs
    held = dict.fromkeys(run.task for run in runs)
    for task in listed(tasks):
        if task not in held:
            raise SeekqaError(f"No run has the task {task}. Pick from: {', '.join(held)}.")
    return [run for run in runs if run.task in listed(tasks)]


def _columns(
    runs: list[SavedRun], choices: TableChoices, extracts: Extracts, notes: list[str]
) -> Iterator[tuple[Column, str]]:
    """Each column of the table, with its metric."""
    names = model_names(runs, notes, choices.swept)
    lay_out = layout.by_setup if choices.rows == "setup" else layout.by_model
    for wanted in choices.metrics:
        by_metric = _runs_by_metric(runs, wanted, choices.grouping, extracts, notes)
        for metric, with_metric in by_metric.items():
            for column in lay_out(with_metric, names, choices.swept):
                if not _has_idle_references(column, choices.swept):
                    yield column, metric


def _has_idle_references(column: Column, swept: str | None) -> bool:
    """Whether it has only reference rows, as when none of its runs has the metric.

    In a sweep over `step`, they rightly stand alone, as the controls that have no step.
    """
    is_of_controls = swept is not None and column.levels[swept] is None
    return not is_of_controls and all(draws[0].is_baseline for draws in column.rows.values())


def _runs_by_metric(
    runs: list[SavedRun],
    wanted: str | None,
    grouping: str | None,
    extracts: Extracts,
    notes: list[str],
) -> dict[str, list[SavedRun]]:
    """The runs that have the wanted metric, or each its own headline. A note names the others."""
    found = defaultdict(list)
    reasons = []
    for run in runs:
        metric = wanted or run.description.headline
        if run.is_baseline and not derived.reference_has_metric(run, metric):
            continue
        reason = _why_left_out(run, metric, grouping, extracts)
        if reason is None:
            found[metric].append(run)
        elif not run.is_baseline:
            reasons.append(LeftOut(reason))
    if all(run.is_baseline for with_metric in found.values() for run in with_metric):
        held = dict.fromkeys(
            name for run in runs if not run.is_baseline for name in metrics_of(run)
        )
        raise SeekqaError(
            f"No run has a score for {wanted or 'its headline'}. {reasons[0]} "
            f"They have: {', '.join(held)}."
        )
    notes += reasons
    return found


def _why_left_out(
    run: SavedRun, metric: str, grouping: str | None, extracts: Extracts
) -> str | None:
    """A note on why the run gets no cell for this metric, or None if it gets one."""
    where = f"{run.task} in {run.source.where}"
    metrics = metrics_of(run)
    if metric not in metrics and run.description.headline not in metrics:
        return f"{where} is left out: it ran with --predict_only. See `seekqa score`."
    if metric not in metrics:
        return f"Runs of {run.task} that report no {metric} are left out."
    if grouping is None:
        if metric not in run.totals and extracts.values(run, metric, None) is None:
            return f"{where} is left out: its {metric} needs samples (--log_samples)."
        return None

    if run.description.corpus not in GROUPINGS[grouping].group_by_corpus:
        return f"{run.task} is left out: its questions have no {grouping}."
    groups = extracts.groups(run)
    if not groups or extracts.values(run, metric, groups[0]) is None:
        return (
            f"{where} is left out: --by {grouping} needs a metric that is a mean, and samples that "
            "say which group each question is in."
        )
    return None


def _place_of(column: Column, tasks: Names) -> tuple[object, ...]:
    """A sort key: the order of `--tasks`, or else the usual one."""
    first_run = min((draws[0] for draws in column.rows.values()), key=reading_order)
    if tasks:
        return (listed(tasks).index(first_run.task),)
    return reading_order(first_run)
