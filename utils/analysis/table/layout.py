"""Choose a table's runs, and sort them so that no column mixes what cannot be ranked."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...messages import SeekqaError
from ...records.setting import UNKNOWN, Role
from ...records.setup import SETTINGS, names_of
from ...saved import comparing
from ...saved.comparing import NOTHING_TRIMMED, WINDOW, Values
from ...saved.run import SavedRun, reading_order
from ..wording import listed, natural_order, phrases, spellings
from .derived import ignores_the_setup

_FACTORS = ["model", "task", *SETTINGS]


def runs_where(
    runs: list[SavedRun], conditions: str | Sequence[str] | None, flag: str = "--where"
) -> list[SavedRun]:
    """A condition is `factor=A,B` or `factor!=A,B`, and all must hold. A value may have a `*`.

    `flag` is the option that gave the conditions, for errors.
    """
    text = ",".join(listed(conditions or []))
    kept = runs
    for condition in re.split(r",(?=\w+!?=)", text) if text else []:
        found = re.fullmatch(r"(\w+)(!?)=(.+)", condition)
        if not found or found[1] not in [*_FACTORS, *users_factors(runs)]:
            raise SeekqaError(
                f"{flag} {condition} is not valid. Give FACTOR=A,B or FACTOR!=A,B, where FACTOR "
                "is model, task or a setting such as context."
            )
        words = {run: spellings(found[1], _value(run, found[1])) for run in runs}
        matching: dict[SavedRun, int] = {}  # each with the place of its value, which orders a diff
        for pattern in listed(found[3]):
            own = {
                run for run in runs if pattern in words[run] or fnmatch.filter(words[run], pattern)
            }
            if not own:
                held = ", ".join(dict.fromkeys(spelled[0] for spelled in words.values()))
                raise SeekqaError(
                    f"{flag}: no run has the {found[1]} {pattern}. They have: {held}."
                )
            matching = dict.fromkeys(own, len(matching)) | matching
        kept = [run for run in kept if (run in matching) != bool(found[2])]
        kept.sort(key=lambda run: matching.get(run, 0))
    if not kept:
        raise SeekqaError(f"{flag} {text} leaves no run. Give fewer conditions.")
    return kept


def _value(run: SavedRun, factor: str) -> object:
    if factor == "model":
        return run.model.name_or_backend
    if factor == "task":
        return run.task
    return run.setup[factor] if factor in SETTINGS else run.model.traits.get(factor)


def users_factors(runs: Sequence[SavedRun]) -> list[str]:
    """The names of the user's own settings that any of these runs has."""
    return sorted({name for run in runs for name in run.model.traits if name.startswith("user_")})


SWEEPABLE = names_of(Role.ASKED, Role.DRAW, Role.MEASURED, Role.MODEL)


class Row(NamedTuple):
    name: str  # as the CSV has it
    model: str
    setup: tuple[tuple[str, Any], ...] = ()  # the settings that tell it from other rows


@dataclass(frozen=True)
class Column:
    task: str
    levels: Values  # the settings that tell it from the task's other columns, the swept one last
    rows: dict[Row, list[SavedRun]]


def by_model(
    runs: Sequence[SavedRun], names: Mapping[SavedRun, str], by: str | None
) -> Iterator[Column]:
    """A row for each model, and a column for each task and setup."""
    for task, alike in _grouped(runs, lambda run: run.task):
        rows = {run: Row(names[run], names[run]) for run in alike}
        yield from _columns(task, comparing.ranking_keys(alike, by), rows, by)


def by_setup(
    runs: Sequence[SavedRun], names: Mapping[SavedRun, str], by: str | None
) -> Iterator[Column]:
    """A row for each setup of a model, and a column for each task together with its variants."""
    for task, alike in _grouped(runs, lambda run: run.base_task):
        yield from _columns(task, comparing.study_keys(alike), _setup_rows(alike, names, by), by)


def _grouped(
    runs: Sequence[SavedRun], key: Callable[[SavedRun], str]
) -> list[tuple[str, list[SavedRun]]]:
    groups = defaultdict(list)
    for run in sorted(runs, key=reading_order):
        groups[key(run)].append(run)
    return list(groups.items())


def _setup_rows(
    runs: Sequence[SavedRun], names: Mapping[SavedRun, str], by: str | None
) -> dict[SavedRun, Row]:
    setups = comparing.setups_of(runs, Role.ASKED, Role.MEASURED)
    # A window is named only if it cut something in some setup.
    free = [name for name in names_of(Role.ASKED) if name not in WINDOW or name == by]
    setups = comparing.with_outside_runs_placed(comparing.without_idle_windows(setups, free), by)
    # The split parts columns here, and not rows.
    setups = {run: {"variant": run.task} | setup | {"split": None} for run, setup in setups.items()}
    varied = comparing.factors(list(setups.values()), by)
    levels = {run: tuple((name, setups[run][name]) for name in varied) for run in runs}
    for run in filter(ignores_the_setup, runs):
        levels[run] = tuple((name, None) for name in varied)

    def row(run: SavedRun) -> Row:
        is_alone = all(levels[other] == levels[run] for other in runs if names[other] == names[run])
        unsaid = [None, NOTHING_TRIMMED, *([UNKNOWN] if is_alone else [])]
        said = {name: value for name, value in levels[run] if value not in unsaid}
        words = ", ".join(filter(None, [said.pop("variant", None), *phrases(said)]))
        return Row(f"{names[run]} ({words})" if words else names[run], names[run], levels[run])

    return {run: row(run) for run in runs}


def _columns(
    task: str, keys: Mapping[SavedRun, Values], rows: Mapping[SavedRun, Row], by: str | None
) -> list[Column]:
    groups: dict[tuple[tuple[str, Any], ...], dict[Row, list[SavedRun]]] = defaultdict(dict)
    for run, key in keys.items():
        key = key | ({by: _value(run, by)} if by else {})
        groups[tuple(key.items())].setdefault(rows[run], []).append(run)
    shown = [*comparing.factors([dict(key) for key in groups], by), *filter(None, [by])]
    columns = [
        Column(task, {name: dict(key)[name] for name in shown}, own) for key, own in groups.items()
    ]
    return sorted(columns, key=lambda column: [*map(natural_order, column.levels.values())])
