"""Sort runs into a table's rows and columns, so that no column mixes what cannot be ranked."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from ...runs.comparable import (
    ANY_WINDOW,
    DRAW_FIELDS,
    Words,
    declared,
    ranking_keys,
    setting_of,
    study_keys,
)
from ...runs.run import Run, Setup, reading_order
from ..names import natural_order

_SETUP_FIELDS = [each.name for each in fields(Setup)]
SETTINGS = [*_SETUP_FIELDS, *DRAW_FIELDS, "split", "step"]
# These often follow from other fields, so each is named only if two would otherwise look alike.
_FOLLOWERS = ("data", "docs", "train", "trim", "doc_choice", "questions")


class RowName(NamedTuple):
    model: str
    setup: str = ""

    def __str__(self) -> str:
        return f"{self.model} ({self.setup})" if self.setup else self.model


@dataclass(frozen=True)
class Column:
    task: str
    setting: Words  # the fields that tell it from the task's other columns, the swept one last
    rows: dict[RowName, list[Run]]


def by_model(runs: Sequence[Run], names: Mapping[Run, str], by: str | None) -> Iterator[Column]:
    """A row for each model, and a column for each task and set-up."""
    for task, alike in _grouped(runs, lambda run: run.task):
        keys = ranking_keys(alike, _swept(by))
        yield from _columns(task, keys, {run: RowName(names[run]) for run in alike}, by)


def by_setup(runs: Sequence[Run], names: Mapping[Run, str], by: str | None) -> Iterator[Column]:
    """A row for each set-up of a model, and a column for each task together with its variants."""
    for task, alike in _grouped(runs, lambda run: run.description.parent or run.task):
        setups = _setup_names(alike, by)
        rows = {run: RowName(names[run], setups[run]) for run in alike}
        yield from _columns(task, study_keys(alike), rows, by)


def _grouped(runs: Sequence[Run], key: Callable[[Run], str]) -> list[tuple[str, list[Run]]]:
    groups = defaultdict(list)
    for run in sorted(runs, key=reading_order):
        groups[key(run)].append(run)
    return list(groups.items())


def _swept(by: str | None) -> list[str]:
    """The fields that a sweep changes. Only runs with shots read train."""
    return ["shots", "train"] if by == "shots" else [by] if by else []


def _setup_names(runs: Sequence[Run], by: str | None) -> dict[Run, str]:
    # A window is named only if it cut something in some set-up.
    varied = [name for name in _SETUP_FIELDS if name not in ANY_WINDOW or name == by]
    inside = ranking_keys([run for run in runs if not run.is_outside], varied)
    keys = {
        run: {"task": run.task}
        | {name: key[name] for name in (*_SETUP_FIELDS, "version", "definition") if name in key}
        for run, key in inside.items()
    }
    telling = _telling_fields(list(keys.values()), by, (*_FOLLOWERS, "version", "definition"))
    has_variants = len({run.task for run in runs}) > 1

    def name(run: Run) -> str:
        words = declared(run) if run.is_outside else {field: keys[run][field] for field in telling}
        marks = [
            f"{field} {value}"
            for field, value in words.items()
            if field not in (by, "task")
            and value != ("none" if field != "window" else ANY_WINDOW[field])
        ]
        return ", ".join([run.task] * has_variants + marks)

    return {run: name(run) for run in runs}


def _columns(
    task: str, keys: Mapping[Run, Words], rows: Mapping[Run, RowName], by: str | None
) -> list[Column]:
    groups: dict[tuple[tuple[str, str], ...], dict[RowName, list[Run]]] = defaultdict(dict)
    for run, key in keys.items():
        key = key | ({by: setting_of(run, by)} if by else {})
        groups[tuple(key.items())].setdefault(rows[run], []).append(run)
    shown = _telling_fields([dict(key) for key in groups], by, _FOLLOWERS)
    columns = [
        Column(task, {name: dict(key)[name] for name in shown}, own) for key, own in groups.items()
    ]
    return sorted(columns, key=lambda column: [*map(natural_order, column.setting.values())])


def _telling_fields(keys: list[Words], by: str | None, followers: Collection[str]) -> list[str]:
    """The fields that are needed to tell the keys apart, and then the swept one."""

    def kinds(names: list[str]) -> int:
        return len({tuple(key.get(name) for name in names) for key in keys})

    swept, names = [by] if by and keys and by in keys[0] else [], keys[0] if keys else {}
    shown = [name for name in names if name not in (by, *followers) and kinds([name]) > 1]
    for name in followers:
        if name != by and kinds([*shown, *swept, name]) > kinds(shown + swept):
            shown.append(name)
    return shown + swept
