"""Sort runs into a table's rows and columns, so that no column mixes protocols or data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...messages import SeekqaError
from ...runs.results_files import NoSamplesError, results_paths
from ...runs.saved import NotARunError, RunSource, TaskRun, read_run, reading_order
from ...signature import digest
from ..diff.notes import is_partial

SEEDS = ("stop_seed", "shot_seed")
SWEEPS = ("window", "shots")
_UNCUT = "any (nothing trimmed)"
_WEIGHT_ARGS = ("subfolder", "gguf_file", "quantization", "load_in_4bit", "load_in_8bit")
# Each is named only if the fields before it leave two columns alike: it often follows from them.
_FOLLOWERS = ("data", "docs", "train", "trim", "doc_choice")


@dataclass(frozen=True)
class Column:
    task: str
    fields: dict[str, str]  # all that its runs have in common
    setting: dict[str, str]  # those that tell it from the task's other columns
    runs: list[TaskRun]


def read_all(sources: Iterable[RunSource], notes: list[str]) -> list[TaskRun]:
    runs: list[TaskRun] = []
    paths: dict[Path, bool] = {}  # whether a folder was searched for it
    for source in sources:
        if isinstance(source, str | Path):
            paths |= {
                path.resolve(): path.name != Path(source).name for path in results_paths(source)
            }
        else:
            runs += read_run(source).values()
    for path, was_found in paths.items():
        try:
            runs += read_run(path).values()
        except NotARunError:
            if not was_found:
                raise
            notes.append(f"{path} is left out: it holds no QASPER or QuAC run.")
    if not runs:
        raise SeekqaError("No QASPER or QuAC run was found. Give lm-eval's output folders.")
    return runs


def model_labels(runs: Sequence[TaskRun], notes: list[str]) -> dict[TaskRun, str]:
    """A model's name, with what tells its weights apart if it ran with several."""
    by_name = defaultdict(list)
    for run in runs:
        by_name[run.model_or_backend].append(run)
    labels = {}
    for name, alike in by_name.items():
        weights = {run: _weights(run) for run in alike}
        differing = [
            key
            for key in weights[alike[0]]
            if len({each[key] for each in weights.values()} - {None}) > 1
        ]
        unnamed = list(dict.fromkeys(id(run.results) for run in alike if not run.model_name))
        for run in alike:
            marks = [f"{key}={weights[run][key] or 'unknown'}" for key in differing]
            if len(unnamed) > 1 and not run.model_name:
                marks = [f"run {unnamed.index(id(run.results)) + 1}"]
                notes.append(
                    f"{name} ({marks[0]}) is {run.where}, which names no model and so has a row of "
                    "its own. Name it with the setting model_name."
                )
            labels[run] = f"{name} ({', '.join(marks)})" if marks else name
    return labels


def _weights(run: TaskRun) -> dict[str, str | None]:
    """What loads other weights under one name. None where the run does not say."""
    args = run.model_args
    dtype = run.flags.get("model_dtype") or args.get("dtype")
    return {
        "base": args.get("pretrained") if args.keys() & {"peft", "delta"} else None,
        "dtype": None if dtype in (None, "auto") else str(dtype).removeprefix("torch."),
        **{key: str(args.get(key) or "none") for key in _WEIGHT_ARGS},
    }


def columns_of(runs: Sequence[TaskRun], by: str | None) -> Iterator[Column]:
    by_task = defaultdict(list)
    for run in sorted(runs, key=reading_order):
        by_task[run.name].append(run)
    for task, alike in by_task.items():
        fields = {run: _fields(run) for run in alike}
        swept = dict.fromkeys(["shots", "train"] if by == "shots" else [], "")
        cutting = [fields[run] | swept for run in alike if not run.cut_nothing]
        groups = defaultdict(list)
        for run in alike:
            # Sharing a window with runs that were cut, it stays beside them.
            if by != "window" and run.cut_nothing and fields[run] | swept not in cutting:
                fields[run] = fields[run] | {"window": _UNCUT, "trim": _UNCUT}
            groups[tuple(fields[run].items())].append(run)
        keys = [dict(key) for key in groups]
        shown = _telling_fields(keys, by)
        columns = [
            Column(task, key, {name: key[name] for name in shown}, members)
            for key, members in zip(keys, groups.values(), strict=True)
        ]
        yield from sorted(columns, key=lambda column: [*map(_numeric, column.setting.values())])


def _fields(run: TaskRun) -> dict[str, str]:
    fields = dict.fromkeys(run.signature.protocol, "unknown") | run.protocol
    return {key: fields[key] for key in sorted(fields) if key not in SEEDS} | {
        "data": (run.records_sha256 or "unknown")[:12],
        "docs": run.signature["docs"],
        "doc_choice": _doc_choice(run) if is_partial(run) else "all",
    }


def _doc_choice(run: TaskRun) -> str:
    """Older runs do not record which docs a part was, but their flags or samples tell."""
    if saved := run.metadata.get("doc_choice"):
        return str(saved)
    if run.flags.get("limit"):
        return str(digest(list(range(run.size))))
    with suppress(NoSamplesError):
        return str(digest(sorted(sample.number for sample in run.read_samples())))
    return f"unknown, in {run.where}"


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
