"""Sort a table's runs into columns and rows, so that no column mixes what cannot be ranked."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...records.setting import UNKNOWN, Role
from ...records.setup import names_of
from ...saved import ranking
from ...saved.comparing import WINDOW_SETTINGS
from ...saved.factors import Values, factors
from ...saved.ranking import NOTHING_TRIMMED, Setups
from ...saved.run import SavedRun, reading_order
from ..selecting import factor_value
from ..wording import natural_order, phrases
from .derived import ignores_the_setup

ModelNames = Mapping[SavedRun, str]
Levels = tuple[tuple[str, Any], ...]  # settings with their values, in a form that can be a key


class Row(NamedTuple):
    """One row of a table."""

    name: str  # as the CSV has it
    model: str
    levels: Levels = ()  # what tells it from the other rows of its model


@dataclass(frozen=True)
class Column:
    """The runs of one task that may be ranked against each other."""

    task: str
    levels: Values  # what tells it from the task's other columns, with the swept setting last
    rows: dict[Row, list[SavedRun]]  # A row's runs are draws or repeats.


def by_model(runs: Sequence[SavedRun], names: ModelNames, swept: str | None) -> Iterator[Column]:
    """A row for each model, and a column for each task and setup."""
    for task, of_task in _grouped(runs, lambda run: run.task).items():
        rows = {run: Row(names[run], names[run]) for run in of_task}
        yield from _columns(task, ranking.ranking_keys(of_task, swept), rows, swept)


def by_setup(runs: Sequence[SavedRun], names: ModelNames, swept: str | None) -> Iterator[Column]:
    """A row for each setup of a model, and a column for each task together with its variants."""
    for task, of_task in _grouped(runs, lambda run: run.base_task).items():
        levels = _levels_of_rows(of_task, swept)
        rows = {run: _row_of_setup(run, levels, names) for run in of_task}
        yield from _columns(task, ranking.study_keys(of_task), rows, swept)


def _grouped(runs: Sequence[SavedRun], key: Callable[[SavedRun], str]) -> dict[str, list[SavedRun]]:
    groups = defaultdict(list)
    for run in sorted(runs, key=reading_order):
        groups[key(run)].append(run)
    return groups


def _levels_of_rows(runs: Sequence[SavedRun], swept: str | None) -> dict[SavedRun, Levels]:
    """Each run's values of the settings that tell these runs' setups apart."""
    setups = ranking.setups_of(runs, Role.ASKED, Role.MEASURED)
    # A window is named only if it cut something in some setup.
    free = [name for name in names_of(Role.ASKED) if name not in WINDOW_SETTINGS or name == swept]
    setups = ranking.without_idle_windows(setups, free)
    setups = ranking.with_outside_runs_placed(setups, swept)
    for run in runs:
        setups[run] = {"variant": run.task} | setups[run]
        del setups[run]["split"]  # That parts the columns.

    varied = factors(list(setups.values()), swept)
    return {
        run: tuple((name, None if ignores_the_setup(run) else setups[run][name]) for name in varied)
        for run in runs
    }


def _row_of_setup(run: SavedRun, levels: Mapping[SavedRun, Levels], names: ModelNames) -> Row:
    """Its name is the model's, followed by those of its settings that are set."""
    model = names[run]
    has_one_setup = all(levels[other] == levels[run] for other in levels if names[other] == model)
    unsaid = [None, NOTHING_TRIMMED]
    if has_one_setup:
        unsaid.append(UNKNOWN)
    said = {name: value for name, value in levels[run] if value not in unsaid}
    words = [said.pop("variant")] if "variant" in said else []
    words += phrases(said)
    name = f"{model} ({', '.join(words)})" if words else model
    return Row(name, model, levels[run])


def _columns(
    task: str, keys: Setups, rows: Mapping[SavedRun, Row], swept: str | None
) -> list[Column]:
    """A column for each distinct key, and within that for each value of the swept setting."""
    rows_by_key: dict[Levels, dict[Row, list[SavedRun]]] = defaultdict(dict)
    for run, key in keys.items():
        if swept:
            key = key | {swept: factor_value(run, swept)}
        rows_by_key[tuple(key.items())].setdefault(rows[run], []).append(run)

    shown = factors([dict(key) for key in rows_by_key], swept)
    if swept:
        shown.append(swept)
    columns = []
    for levels, column_rows in rows_by_key.items():
        values = dict(levels)
        columns.append(Column(task, {name: values[name] for name in shown}, column_rows))
    return sorted(columns, key=lambda column: list(map(natural_order, column.levels.values())))
