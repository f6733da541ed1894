"""Read what lm-eval saved: a results file, and the samples files beside it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from ..catalog import BUILTIN_TASKS, TASKS
from ..data.fields import Record
from ..data.files import GET_IT_AGAIN, read_file
from ..messages import SeekqaError
from ..signature import RUN_FORMAT, digest, format_signature, parse_signature
from .samples import Sample, parse_sample

_STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT[\d.-]+)\.json$")
_RERUN = "Wait for the run to end, or run lm-eval again (--use_cache spares finished replies)."


@dataclass(frozen=True)
class TaskRun:
    """One task of one run."""

    name: str
    path: Path
    results: dict[str, Any]

    @property
    def is_builtin(self) -> bool:
        return self.name in BUILTIN_TASKS

    @property
    def family(self) -> str:
        return "qaspercut" if self.is_builtin else TASKS[self.name].family

    @property
    def shows(self) -> str:
        return BUILTIN_TASKS[self.name] if self.is_builtin else TASKS[self.name].shows

    @property
    def model(self) -> str:
        backend = str(self.results.get("model_source") or "unknown")
        # With no model args lm-eval invents a random name.
        named = self.results.get("config", {}).get("model_args") and self.results.get("model_name")
        return f"{named} ({backend})" if named else backend

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self.results["configs"][self.name].get("metadata") or {})

    @property
    def records_sha256(self) -> str | None:
        file = self.metadata.get("data_files", {}).get("validation")
        return str(file["records_sha256"]) if file else None

    @cached_property
    def signature(self) -> str:
        """The saved one, or for a stock `--tasks qasper` run what lm-eval recorded of it."""
        if saved := self.metadata.get("signature"):
            return str(saved)
        shots = self.results.get("n-shot", {}).get(self.name)
        chat = self.results.get("chat_template") is not None
        as_turns = chat and shots and self.results.get("fewshot_as_multiturn")
        generation = self.results["configs"][self.name].get("generation_kwargs") or {}
        flags = (self.results.get("config", {}).get("gen_kwargs") or {}) if generation else {}
        fields = {
            "version": self.metadata.get("version"),
            "origin": "unknown",
            "shots": shots,
            "shot_seed": self.results.get("config", {}).get("fewshot_seed") if shots else None,
            "window": None,
            "trim": None,
            "chat": "multiturn" if as_turns else chat,
            "system": digest(self.results.get("system_instruction")),
            "max_gen_toks": generation.get("max_gen_toks"),
            "gen_overrides": digest({k: v for k, v in flags.items() if k != "max_gen_toks"}),
        }
        return format_signature(self.name, fields)

    @cached_property
    def settings(self) -> dict[str, str]:
        return parse_signature(self.signature)

    def reported(self, metric: str) -> float | None:
        figure = self.results["results"].get(self.name, {}).get(f"{metric},none")
        return float(figure) if isinstance(figure, int | float) else None

    @cached_property
    def samples(self) -> list[Sample]:
        path = self._samples_path()
        try:  # runs are hundreds of megabytes, so try the quick way first
            with path.open("rb", buffering=2**20) as lines:
                samples = self._samples_from(map(orjson.loads, lines), path)
        except (OSError, orjson.JSONDecodeError):  # saved anew by an editor, or damaged
            samples = self._samples_from(_saved_values(path), path)
        expected = self.results.get("n-samples", {}).get(self.name, {}).get("effective")
        if not samples or expected not in (None, len(samples)):
            raise SeekqaError(
                f"{path} has {len(samples)} samples, but the run scored {expected}: the file is "
                f"half-written or was edited. {_RERUN}"
            )
        return samples

    def _samples_from(self, rows: Iterable[Any], path: Path) -> list[Sample]:
        records = (Record(row, f"{path}: line {number}") for number, row in enumerate(rows, 1))
        return [parse_sample(self.name, record) for record in records]

    def _samples_path(self) -> Path:
        stamp = _STAMP.search(self.path.name)
        if stamp is None:
            raise SeekqaError(
                f"{self.path} has no time stamp in its name, so its samples files cannot be "
                "told from another run's. Give it back its name, results_<time>.json."
            )
        path = self.path.with_name(f"samples_{self.name}_{stamp[1]}.jsonl")
        if path.is_file():
            return path
        if self.results.get("task_hashes"):
            raise SeekqaError(f"{path} is missing: it was moved or not yet written. {_RERUN}")
        raise SeekqaError(
            f"{self.path} comes from a run without --log_samples, so no reply was saved. "
            "Run lm-eval again with --log_samples."
        )


def read_run(location: str | Path) -> dict[str, TaskRun]:
    """The QASPER and QuAC tasks of the one run in a folder or results file."""
    path = _results_path(Path(location).expanduser())
    results, *more = _saved_values(path)
    tables = ("results", "configs")
    if (
        more
        or not isinstance(results, dict)
        or not all(isinstance(results.get(t), dict) for t in tables)
    ):
        raise SeekqaError(
            f"{path} is not an lm-eval results file. Give results_<time>.json or its folder."
        )
    names = [name for name in (*TASKS, *BUILTIN_TASKS) if name in results["configs"]]
    if not names:
        raise SeekqaError(f"{path} has no QASPER or QuAC task. Give a run that has one.")
    tasks = {name: TaskRun(name, path, results) for name in names}
    for task in tasks.values():
        if (found := task.metadata.get("run_format", 1)) not in range(1, RUN_FORMAT + 1):
            raise SeekqaError(
                f"{path} has run_format {found!r}, which this seekqa does not know. "
                "Upgrade seekqa, or use the file as lm-eval wrote it."
            )
    return tasks


def _results_path(location: Path) -> Path:
    if not location.exists():
        raise SeekqaError(f"{location} does not exist. Give the --output_path of an lm-eval run.")
    if not location.is_dir():
        return location
    found = sorted(
        path
        for path in location.rglob("*.json")
        if not path.name.startswith(".")
        and (_STAMP.search(path.name) or path.name.startswith("results"))
    )
    found = [path for path in found if _STAMP.search(path.name)] or found
    if not found:
        raise SeekqaError(
            f"{location} holds no results_<time>.json, which lm-eval writes at the end of a run "
            f"with --output_path and --log_samples. {_RERUN}"
        )
    if len(found) > 1:
        raise SeekqaError(
            f"{location} holds several runs: {', '.join(map(str, found))}. "
            "Give one of these results files, or two to compare them."
        )
    return found[0]


def _saved_values(path: Path) -> list[Any]:
    try:
        return read_file(path).values
    except SeekqaError as error:
        if not str(error).endswith(GET_IT_AGAIN):
            raise
        cause = str(error).removesuffix(GET_IT_AGAIN)
        raise SeekqaError(f"{cause}It may be half-written. {_RERUN}") from None
