"""Score a table's columns: give each row its cell, and rank the cells."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...messages import LeftOut
from ...metrics.statistics import Items, mean_of_items
from ...protocols.abstention import ABSTAINED
from ...records.setting import as_word
from ...records.signature import joined_words, signature
from ...saved.groups import GROUPINGS
from ...saved.metrics import total_of
from ...saved.ranking import pooled
from ...saved.run import SavedRun, Total
from ..baselines import HUMANS
from ..cautions import EARLIER_RULE, cautions_of_draws
from ..estimates import estimate_of_draws
from ..wording import natural_order, phrases
from .cells import Cell, SplitNote
from .extracts import Extracts, Group
from .layout import Column, Row
from .ranks import ranks

# The settings that have a column in the CSV.
_SETTINGS_OF_A_CELL = ("window", "shots", "split", "docs", "origin", "context", "budget", "step")


class _Scores(NamedTuple):
    """What one cell is computed from."""

    totals: list[Total]  # one for each draw
    values: Items | None  # those of all draws' questions, if every draw's samples were read


@dataclass(frozen=True)
class ColumnScorer:
    """Scores the columns of one table, and adds to its notes."""

    extracts: Extracts
    by: str | None
    notes: list[str]
    has_controls: bool  # whether the cells will be tested against any

    def cells(self, column: Column, metric: str) -> Iterator[Cell]:
        """The column's cells. Under a grouping of questions, it becomes a column for each group."""
        self._note_if_task_is_split(column)
        column = self._without_repeats(column)
        if self.by is None or self.by not in GROUPINGS:
            yield from self._ranked_cells(column, metric, group=None)
            return
        runs = [run for draws in column.rows.values() for run in draws]
        groups = {group for run in runs for group in self.extracts.groups(run)}
        for group in sorted(groups, key=natural_order):
            of_group = replace(column, levels=column.levels | {self.by: group})
            yield from self._ranked_cells(of_group, metric, group)

    def _note_if_task_is_split(self, column: Column) -> None:
        """A column's `levels` are the settings in which it differs from its task's other columns.

        The user has asked for that of `--by`. Any other difference may come as a surprise.
        """
        split_by = [name for name in column.levels if name != self.by]
        if split_by:
            note = f"is split by {', '.join(split_by)}: those columns are not comparable."
            self.notes.append(SplitNote(f"{column.task} {note}"))

    def _without_repeats(self, column: Column) -> Column:
        """The column with its rows in order, each with only the latest run of each draw."""
        rows = {}
        for row in sorted(column.rows, key=lambda row: natural_order(row.name)):
            draws, replaced = pooled(column.rows[row])
            rows[row] = draws
            for earlier, latest in replaced.items():
                counted = f"{latest.source.where} counts, not {earlier.source.where}"
                self.notes.append(LeftOut(f"{row.name} repeated a run: {counted}."))
        return replace(column, rows=rows)

    def _ranked_cells(self, column: Column, metric: str, group: Group) -> list[Cell]:
        is_tested = self.has_controls or len(column.rows) > 1
        cells = {}
        for row, draws in column.rows.items():
            scores = self._scores(draws, metric, group, is_tested)
            if scores.totals:
                cells[row] = self._cell(column, row, metric, group, scores)
        rank_of = _ranks_in(column, cells, metric)
        return [replace(cell, rank=rank_of.get(row, "")) for row, cell in cells.items()]

    def _scores(self, draws: list[SavedRun], metric: str, group: Group, is_tested: bool) -> _Scores:
        """The totals and the questions' values of one row's draws, within the group if there is
        one.

        `is_tested` says that a paired test will need the questions' values.
        """
        if group is None and len(draws) == 1 and not is_tested:
            reported = total_of(draws[0], metric, values=None)
            if reported.n and not reported.is_outdated:
                return _Scores([reported], None)  # Samples are slow to read, and would add nothing.

        values_by_draw = {run: self.extracts.values(run, metric, group) for run in draws}
        known = [values for values in values_by_draw.values() if values is not None]
        all_values = [item for values in known for item in values]
        if group is not None:  # A draw may have no question in the group.
            return _Scores([Total(mean_of_items(values)) for values in known], all_values)

        totals = [total_of(run, metric, values) for run, values in values_by_draw.items()]
        if len(known) == len(draws):
            return _Scores(totals, all_values)
        if totals[0].stderr is not None and (len(totals) > 1 or totals[0].clusters is None):
            self.notes.append(
                f"{draws[0].task} {metric}: without samples, an interval is a rough one. A mean "
                "over seeds has one run's. Without a number of clusters, it takes the normal law."
            )
        return _Scores(totals, None)

    def _cell(self, column: Column, row: Row, metric: str, group: Group, scores: _Scores) -> Cell:
        draws = column.rows[row]
        first = draws[0]
        setups = [run.setup for run in draws]
        settings: dict[str, Any] = {
            name: joined_words(name, setups) for name in _SETTINGS_OF_A_CELL
        }
        cautions = cautions_of_draws({run: self.extracts.findings(run) for run in draws})
        if any(total.is_outdated and total.value is not None for total in scores.totals):
            cautions.append(EARLIER_RULE)
        levels = {"task": column.task, "metric": metric, "model": row.model}
        return Cell(
            model=row.name,
            task=first.task,
            setting=", ".join(phrases(column.levels)),
            metric=metric,
            **estimate_of_draws(scores.totals, scores.values, first.asked)._asdict(),
            runs=len(scores.totals),
            rank="",
            partial=first.setup.is_partial,
            label=first.label or "",
            signature=first.signature_text if len(draws) == 1 else signature(first.task, *setups),
            by=as_word(column.levels[self.by]) if self.by else "",
            **settings,
            cautions=cautions,
            run=first,
            levels=levels | dict(row.levels) | column.levels,
            values=scores.values,
            members=self.extracts.members(first, group),
        )


def _ranks_in(column: Column, cells: dict[Row, Cell], metric: str) -> dict[Row, str]:
    """The rank of each row's cell. It is empty if the cells cannot be ranked."""
    if metric == ABSTAINED:  # To abstain is right on some questions and wrong on others.
        return {}
    if len({cell.members for cell in cells.values()}) > 1:  # They are on different questions.
        return {}
    scores = {
        row: cell.score
        for row, cell in cells.items()
        if cell.score is not None and EARLIER_RULE not in cell.cautions and row.model != HUMANS
    }
    runs = [run for draws in column.rows.values() for run in draws]
    totals = [run.totals[metric] for run in runs if metric in run.totals]
    higher_is_better = all(total.higher_is_better for total in totals)
    return ranks(scores, {row: cell.values for row, cell in cells.items()}, higher_is_better)
