"""Compute a table's cells from runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ...messages import LeftOut, SeekqaError
from ...metrics.statistics import Items
from ...records.setting import as_word
from ...records.signature import joined_words, signature
from ...saved.comparing import Values, pooled
from ...saved.reading import RunSource, read_all
from ...saved.run import ABSTAINED, GROUPINGS, SavedRun, Total, metrics_of, reading_order, total_of
from ..cautions import EARLIER_RULE, cautions_of, doubts
from ..wording import listed, model_names, natural_order, phrases
from . import derived, layout
from .cells import Cell, Extracts, Split, Table, against_controls, estimate, ranks
from .layout import Column, Row, runs_where

if TYPE_CHECKING:
    import pandas

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class TableChoices:
    tasks: Names = None
    metric: Names = None
    by: str | None = None
    rows: str = "model"
    shared: bool = False
    baselines: bool = False
    against: Names = None


def table(
    *runs: RunSource | Sequence[RunSource],
    tasks: Names = None,
    metric: Names = None,
    by: str | None = None,
    rows: str = "model",
    where: Names = None,
    **options: Any,
) -> "pandas.DataFrame":
    """One row for each cell, as `seekqa table --csv` has. The notes are in `attrs["notes"]`."""
    notes: list[str] = []
    chosen = runs_where(read_all(runs, notes), where)
    return build_table(chosen, notes, TableChoices(tasks, metric, by, rows, **options)).to_frame()


def build_table(runs: list[SavedRun], notes: list[str], choices: TableChoices) -> Table:
    tasks, metrics, by, rows, shared, baselines, against = vars(choices).values()
    if by not in (None, *layout.SWEEPABLE, *layout.users_factors(runs), *GROUPINGS):
        raise SeekqaError(
            f"by={by} is not valid. Use a setting ({', '.join(layout.SWEEPABLE)}) or a group of "
            f"questions ({', '.join(GROUPINGS)})."
        )
    if rows not in ("model", "setup"):
        raise SeekqaError(f"rows={rows} is not valid. Use model or setup.")
    runs = _of_tasks(runs, tasks)
    runs = derived.on_shared_questions(runs) if shared else runs
    controls = runs_where(runs, against, "--against") if against else []
    notes += (note for run in runs for note in doubts(run))
    runs += derived.baselines(runs, rows, by) if baselines else []
    wanted: Sequence[str | None] = list(dict.fromkeys(listed(metrics))) if metrics else [None]
    grouping, swept = (by, None) if by in GROUPINGS else (None, by)
    extracts, names = Extracts(wanted, grouping, notes), model_names(runs, notes, swept)
    cells_of = _Cells(extracts, by, notes, bool(controls))
    columns_of = layout.by_setup if rows == "setup" else layout.by_model
    columns: list[tuple[SavedRun, list[Cell]]] = []
    row_settings: list[str] = []
    for metric in wanted:
        for name, having in cells_of.runs_by_metric(runs, metric).items():
            for column in columns_of(having, names, swept):
                row_settings += (name for row in column.rows for name, _ in row.setup)
                first = min((own[0] for own in column.rows.values()), key=reading_order)
                columns += ((first, scored) for scored in cells_of.scored(column, name))
    order = listed(tasks) if tasks else None
    columns.sort(key=lambda pair: order.index(pair[0].task) if order else reading_order(pair[0]))
    cells = [cell for _, own in columns for cell in own]
    cells = against_controls(cells, controls) if controls else cells
    control = ", ".join(listed(against)) if against else None
    return Table(cells, by, [*dict.fromkeys(row_settings)], [*dict.fromkeys(notes)], control)


def _of_tasks(runs: list[SavedRun], tasks: Names) -> list[SavedRun]:
    held = list(dict.fromkeys(run.task for run in runs))
    wanted = listed(tasks) if tasks else held
    if absent := [name for name in wanted if name not in held]:
        raise SeekqaError(f"No run has the task {absent[0]}. Pick from: {', '.join(held)}.")
    return [run for run in runs if run.task in wanted]


class _Cells:
    def __init__(
        self, extracts: Extracts, by: str | None, notes: list[str], is_tested: bool
    ) -> None:
        self._extracts, self._by, self._notes, self._is_tested = extracts, by, notes, is_tested

    def runs_by_metric(self, runs: list[SavedRun], metric: str | None) -> dict[str, list[SavedRun]]:
        """The runs that have the metric, or each its own headline. A note names the others."""
        found: dict[str, list[SavedRun]] = {}
        reasons = []
        for run in runs:
            name = metric or run.description.headline
            if run.model.backend == derived.BASELINE and not derived.has_metric(run, name):
                continue
            if reason := self._why_left_out(run, name):
                reasons.append(LeftOut(reason))
            else:
                found.setdefault(name, []).append(run)
        if not found:
            names = ", ".join(dict.fromkeys(name for run in runs for name in metrics_of(run)))
            raise SeekqaError(
                f"No run has a score for {metric or 'its headline'}. {reasons[0]} "
                f"They have: {names}."
            )
        self._notes += reasons
        return found

    def _why_left_out(self, run: SavedRun, metric: str) -> str | None:
        where = f"{run.task} in {run.source.where}"
        if metric not in metrics_of(run):
            if run.description.headline not in metrics_of(run):
                return f"{where} is left out: it ran with --predict_only. See `seekqa score`."
            return f"Runs of {run.task} that report no {metric} are left out."
        if self._by in GROUPINGS:
            if run.description.corpus not in GROUPINGS[self._by]:
                return f"{run.task} is left out: its questions have no {self._by}."
            groups = self._extracts.groups(run)
            if not groups or self._extracts.values(run, metric, groups[0]) is None:
                return (
                    f"{where} is left out: --by {self._by} needs a metric that is a mean, and "
                    "samples that say which group each question is in."
                )
        elif metric not in run.totals and self._extracts.values(run, metric, None) is None:
            return f"{where} is left out: its {metric} needs samples (--log_samples)."
        return None

    def scored(self, column: Column, metric: str) -> Iterator[list[Cell]]:
        """The column, or under a grouping of questions one for each group."""
        if split_by := [name for name in column.levels if name != self._by]:
            note = f"is split by {', '.join(split_by)}: those columns are not comparable."
            self._notes.append(Split(f"{column.task} {note}"))
        rows = {}
        for row in sorted(column.rows, key=lambda row: natural_order(row.name)):
            rows[row], repeats = pooled(column.rows[row])
            for earlier, later in repeats:
                counted = f"{later.source.where} counts, not {earlier.source.where}"
                self._notes.append(LeftOut(f"{row.name} repeated a run: {counted}."))
        column = replace(column, rows=rows)
        if self._by not in GROUPINGS:
            yield self._scored(column, metric, None)
        runs = (run for own in rows.values() for run in own if self._by in GROUPINGS)
        for group in sorted({*chain(*map(self._extracts.groups, runs))}, key=natural_order):
            levels = column.levels | {str(self._by): group}
            yield self._scored(replace(column, levels=levels), metric, group)

    def _scored(self, column: Column, metric: str, group: str | None) -> list[Cell]:
        cells, values = {}, {}
        for row, runs in column.rows.items():
            totals, values[row] = self._totals(
                runs, metric, group, self._is_tested or len(column.rows) > 1
            )
            if totals:
                cells[row] = self._cell(column, metric, row, totals, values[row])
        scores = {
            row: cell.score
            for row, cell in cells.items()
            if cell.score is not None
            and EARLIER_RULE not in cell.cautions
            and row.model != derived.HUMANS
        }
        totals = [
            run.totals[metric] for run in chain(*column.rows.values()) if metric in run.totals
        ]
        higher = all(total.higher_is_better for total in totals)
        # To abstain is right on some questions and wrong on others.
        found = {} if metric == ABSTAINED else ranks(scores, values, higher)
        return [replace(cell, rank=found.get(row, "")) for row, cell in cells.items()]

    def _totals(
        self, runs: list[SavedRun], metric: str, group: str | None, has_rival: bool
    ) -> tuple[list[Total], Items | None]:
        """Each draw's total, and the questions of all draws if every one has its samples."""
        reported = total_of(runs[0], metric, None)
        is_enough = reported.n and not (has_rival or reported.is_outdated)
        if group is None and len(runs) == 1 and is_enough:
            return [reported], None  # samples are slow to read, and would add nothing
        draws = [self._extracts.values(run, metric, group) for run in runs]
        if group is None:
            totals = [total_of(run, metric, own) for run, own in zip(runs, draws, strict=True)]
        else:  # a draw may have no question in the group
            draws = [own for own in draws if own is not None]
            totals = [Total(fmean(value for _, value in own) if own else None) for own in draws]
        if None not in draws:
            return totals, [item for own in draws for item in own or []]
        if totals[0].stderr is not None and (len(totals) > 1 or totals[0].clusters is None):
            self._notes.append(
                f"{runs[0].task} {metric}: without samples, an interval is a rough one. A mean "
                "over seeds has one run's. Without a number of clusters, it takes the normal law."
            )
        return totals, None

    def _cell(
        self, column: Column, metric: str, row: Row, totals: list[Total], values: Items | None
    ) -> Cell:
        runs, levels = column.rows[row], Values(task=column.task, metric=metric, model=row.model)
        first, setups = runs[0], [run.setup for run in runs]
        named = ("window", "shots", "split", "docs", "origin", "context", "budget", "step")
        settings: dict[str, Any] = {name: joined_words(name, setups) for name in named}
        return Cell(
            model=row.name,
            task=first.task,
            setting=", ".join(phrases(column.levels)),
            metric=metric,
            **estimate(totals, values, first.asked)._asdict(),
            runs=len(totals),
            rank="",
            partial=first.setup.is_partial,
            label=first.label or "",
            signature=first.signature_text if len(runs) == 1 else signature(first.task, *setups),
            by=as_word(column.levels[self._by]) if self._by else "",
            **settings,
            cautions=cautions_of([(run, self._extracts.findings(run)) for run in runs])
            + [EARLIER_RULE]
            * any(total.is_outdated and total.value is not None for total in totals),
            run=first,
            values=values,
            levels=levels | dict(row.setup) | column.levels,
        )
