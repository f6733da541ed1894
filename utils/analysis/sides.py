"""Sort the runs that a diff or a report is given into one side or two."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..messages import SeekqaError
from ..saved.finding import finished_results_paths
from ..saved.reading import RunSource, read_all, read_runs
from ..saved.run import SavedRun, reading_order
from .selecting import runs_where
from .wording import Names, listed

Side = dict[str, SavedRun]  # by task: at most one run of each


@dataclass(frozen=True)
class Sides:
    """With only one side, `second` is `first`."""

    first: Side
    second: Side
    notes: list[str] = field(default_factory=list)  # on files that were left out

    @property
    def are_two(self) -> bool:
        return self.first is not self.second


def read_sides(
    a: RunSource, b: RunSource | None, tasks: Names, where: Names, keeps_text: bool = False
) -> Sides:
    """Read the runs, and sort them into sides.

    A side may span several results files, as when each task was saved by itself. Without `where`,
    `a` is the first side and `b` the second. With it, the sides are made of the runs that it
    leaves.
    """
    notes: list[str] = []
    if not where:
        first = _read_side(a, tasks, notes, keeps_text)
        second = first if b is None else _read_side(b, tasks, notes, keeps_text)
        return Sides(first, second, notes)

    runs = runs_where(read_all([a, b or []], notes, keeps_text), where)
    sides = _as_sides(runs, tasks)
    if len(sides) > 2:
        raise SeekqaError(
            f"--where leaves {len(sides)} runs, and a diff takes two. Add a condition."
        )
    return Sides(sides[0], sides[-1], notes)


def _read_side(given: RunSource, tasks: Names, notes: list[str], keeps_text: bool) -> Side:
    """The runs in one path or results dict. It is an error if a task occurs twice among them."""
    if not isinstance(given, str | Path) or len(finished_results_paths(given)) == 1:
        return read_runs(given, keeps_text)
    sides = _as_sides(read_all([given], notes, keeps_text), tasks)
    if len(sides) > 1:
        [(task, _)] = Counter(task for side in sides for task in side).most_common(1)
        files = [side[task].source.where for side in sides if task in side]
        raise SeekqaError(
            f"{given} holds several runs of {task}: {', '.join(files)}. Choose with --where, as in "
            "--where model=A,B, or give one or two of these files. `seekqa table` takes them all."
        )
    return sides[0]


def _as_sides(runs: list[SavedRun], tasks: Names) -> list[Side]:
    """Sort the runs into as few sides as possible, so that no side has a task twice.

    If that takes several, a side joins only results files of one model.
    """
    if _repeat_a_task(runs) and tasks:
        runs = [run for run in runs if run.task in listed(tasks)] or runs
    if not _repeat_a_task(runs):
        return [_side_of(runs)]

    by_file = defaultdict(list)
    for run in runs:
        by_file[run.source].append(run)
    groups: list[list[SavedRun]] = []
    for of_file in by_file.values():
        for group in groups:
            if _are_of_one_model(group[0], of_file[0]) and not _repeat_a_task(group + of_file):
                group += of_file
                break
        else:
            groups.append(of_file)
    return [_side_of(group) for group in groups]


def _repeat_a_task(runs: list[SavedRun]) -> bool:
    return len({run.task for run in runs}) < len(runs)


def _are_of_one_model(a: SavedRun, b: SavedRun) -> bool:
    return a.model == b.model and a.setup.step == b.setup.step


def _side_of(runs: list[SavedRun]) -> Side:
    return {run.task: run for run in sorted(runs, key=reading_order)}
