"""Sort runs into a table's rows and columns, so that no column mixes what cannot be ranked."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...records.setting import UNKNOWN, Role
from ...records.setup import names_of
from ...runs.comparable import ranking_keys, study_keys
from ...runs.differences import (
    NOTHING_TRIMMED,
    WINDOW,
    Values,
    factors,
    setups_of,
    with_outside_runs_placed,
    without_idle_windows,
)
from ...runs.run import Run, reading_order
from ..names import natural_order, phrases

SWEEPABLE = names_of(Role.ASKED, Role.DRAW, Role.MEASURED, Role.MODEL)


class Row(NamedTuple):
    name: str  # as the CSV has it
    model: str
    setup: tuple[tuple[str, Any], ...] = ()  # the settings that tell it from other rows


@dataclass(frozen=True)
class Column:
    task: str
    setting: Values  # the settings that tell it from the task's other columns, the swept one last
    rows: dict[Row, list[Run]]


def by_model(runs: Sequence[Run], names: Mapping[Run, str], by: str | None) -> Iterator[Column]:
    """A row for each model, and a column for each task and set-up."""
    for task, alike in _grouped(runs, lambda run: run.task):
        rows = {run: Row(names[run], names[run]) for run in alike}
        yield from _columns(task, ranking_keys(alike, by), rows, by)


def by_setup(runs: Sequence[Run], names: Mapping[Run, str], by: str | None) -> Iterator[Column]:
    """A row for each set-up of a model, and a column for each task together with its variants."""
    for task, alike in _grouped(runs, lambda run: run.description.parent or run.task):
        yield from _columns(task, study_keys(alike), _setup_rows(alike, names, by), by)


def _grouped(runs: Sequence[Run], key: Callable[[Run], str]) -> list[tuple[str, list[Run]]]:
    groups = defaultdict(list)
    for run in sorted(runs, key=reading_order):
        groups[key(run)].append(run)
    return list(groups.items())


def _setup_rows(runs: Sequence[Run], names: Mapping[Run, str], by: str | None) -> dict[Run, Row]:
    setups = setups_of(runs, Role.ASKED, Role.MEASURED)
    # A window is named only if it cut something in some set-up.
    free = [name for name in names_of(Role.ASKED) if name not in WINDOW or name == by]
    setups = with_outside_runs_placed(without_idle_windows(setups, free), by)
    # The split parts columns here, and not rows.
    setups = {run: {"variant": run.task} | setup | {"split": None} for run, setup in setups.items()}
    varied = factors(list(setups.values()), by)
    levels = {run: tuple((name, setups[run][name]) for name in varied) for run in runs}

    def row(run: Run) -> Row:
        is_alone = all(levels[other] == levels[run] for other in runs if names[other] == names[run])
        unsaid = [None, NOTHING_TRIMMED, *([UNKNOWN] if is_alone else [])]
        said = {name: value for name, value in levels[run] if value not in unsaid}
        words = ", ".join(
            [said.pop("variant"), *phrases(said)] if "variant" in said else phrases(said)
        )
        return Row(f"{names[run]} ({words})" if words else names[run], names[run], levels[run])

    return {run: row(run) for run in runs}


def _columns(
    task: str, keys: Mapping[Run, Values], rows: Mapping[Run, Row], by: str | None
) -> list[Column]:
    groups: dict[tuple[tuple[str, Any], ...], dict[Row, list[Run]]] = defaultdict(dict)
    for run, key in keys.items():
        key = key | ({by: run.setup[by]} if by else {})
        groups[tuple(key.items())].setdefault(rows[run], []).append(run)
    shown = [*factors([dict(key) for key in groups], by), *filter(None, [by])]
    columns = [
        Column(task, {name: dict(key)[name] for name in shown}, own) for key, own in groups.items()
    ]
    return sorted(columns, key=lambda column: [*map(natural_order, column.setting.values())])
