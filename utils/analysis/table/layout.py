"""Sort runs into a table's rows and columns, so that no column mixes protocols or data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...runs.comparable import ranking_keys
from ...runs.run import Run, reading_order

SWEEPS = ("window", "shots")
# These often follow from other fields, so each is named only if two columns would look alike.
_FOLLOWERS = ("data", "docs", "train", "trim", "doc_choice")


@dataclass(frozen=True)
class Column:
    task: str
    setting: dict[str, str]  # the fields that tell it from the task's other columns
    runs: list[Run]


def columns_of(runs: Sequence[Run], by: str | None) -> Iterator[Column]:
    by_task = defaultdict(list)
    for run in sorted(runs, key=reading_order):
        by_task[run.task].append(run)
    swept = {"shots": ["shots", "train"], "window": ["window"], None: []}[by]
    for task, alike in by_task.items():
        groups = defaultdict(list)
        for run, key in ranking_keys(alike, swept).items():
            groups[tuple(key.items())].append(run)
        keys = [dict(key) for key in groups]
        shown = _telling_fields(keys, by)
        columns = [
            Column(task, {name: key[name] for name in shown}, members)
            for key, members in zip(keys, groups.values(), strict=True)
        ]
        yield from sorted(columns, key=lambda column: [*map(_numeric, column.setting.values())])


def _telling_fields(keys: list[dict[str, str]], by: str | None) -> list[str]:
    shown = [
        name for name in keys[0] if name not in (by, *_FOLLOWERS) and _count_kinds(keys, [name]) > 1
    ]
    swept = [by] if by else []
    for name in _FOLLOWERS:
        if _count_kinds(keys, [*shown, *swept, name]) > _count_kinds(keys, shown + swept):
            shown.append(name)
    return shown + swept


def _count_kinds(keys: list[dict[str, str]], names: list[str]) -> int:
    return len({tuple(key[name] for name in names) for key in keys})


def _numeric(value: str) -> tuple[int, int, str]:
    return (0, int(value), "") if value.isdecimal() else (1, 0, value)
