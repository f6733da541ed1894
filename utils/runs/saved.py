"""One task of one run, from lm-eval's files or from what `simple_evaluate` returns."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..data.corpora import CORPORA
from ..data.fields import Record
from ..description import RUN_FORMAT, Description, model_in
from ..messages import SeekqaError
from ..signature import Signature
from .older_formats import upgrade
from .results_files import (
    RERUN,
    NoSamplesError,
    one_results_path,
    read_results,
    read_samples,
    samples_path,
)
from .samples import Sample, parse_sample

RunSource = str | Path | Mapping[str, Any]
Run = dict[str, "TaskRun"]


class NotARunError(SeekqaError):
    """A sound file that holds nothing of the pack's."""


@dataclass(frozen=True, eq=False)
class TaskRun:
    name: str
    path: Path | None  # None for results in memory
    results: dict[str, Any]
    description: Description
    signature: Signature
    keeps_text: bool = False  # prompts and histories, which are most of a run's size
    may_be_part: bool = False  # though its signature counts every doc

    @property
    def where(self) -> str:
        return str(self.path or "the results given")

    @property
    def unit(self) -> str:
        return CORPORA[self.description.corpus].unit

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self.results["configs"][self.name].get("metadata") or {})

    @property
    def flags(self) -> dict[str, Any]:
        return dict(self.results.get("config") or {})

    @property
    def model_args(self) -> dict[str, Any]:
        args = self.flags.get("model_args") or {}
        if isinstance(args, str):
            return dict(part.partition("=")[::2] for part in args.split(","))
        return dict(args)

    @property
    def backend(self) -> str:
        source = self.results.get("model_source")
        return str(self.flags.get("model") or source or "unknown")

    @property
    def model_name(self) -> str | None:
        # Of an `hf` object lm-eval records the name in place of the backend.
        of_object = (
            self.flags.get("model")
            if "model_sha" in self.flags and self.flags.get("model_args") is None
            else None
        )
        return self.metadata.get("model") or model_in(self.model_args) or of_object or None

    @property
    def model_or_backend(self) -> str:
        return self.model_name or self.backend

    @property
    def model(self) -> str:
        name = self.model_or_backend
        return name if name == self.backend else f"{name} ({self.backend})"

    @property
    def signature_text(self) -> str:
        return str(self.metadata.get("signature") or self.signature)

    @property
    def records_sha256(self) -> str | None:
        return self._records_sha256().get(self.signature["split"])

    def _records_sha256(self) -> dict[str, str]:
        files = self.metadata.get("data_files", {})
        return {split: str(file["records_sha256"]) for split, file in files.items()}

    @cached_property
    def protocol(self) -> dict[str, str]:
        """The signature's, with train by its records. A stock run does not know its train."""
        fields = self.signature.protocol
        others = [each for each in self._records_sha256().values() if each != self.records_sha256]
        if self.signature["origin"] == "unknown":
            del fields["train"]
        elif others:
            fields["train"] = others[0][:12]
        return fields

    @property
    def cut_nothing(self) -> bool:
        """Then its window made no difference."""
        shots = self.signature["shots"]
        all_shots = shots == "0" or self.reported("shots_shown") == float(shots)
        is_known = self.signature["backend_cuts"] != "unknown"
        return is_known and self.reported("trimmed") == 0 and all_shots

    @property
    def size(self) -> int:
        """The number of docs that it asked."""
        asked = self.signature["docs"].partition("/")[0]
        return int(asked) if asked.isdecimal() else 0

    @property
    def date(self) -> float:
        return float(self.results.get("date") or 0)

    @property
    def metrics(self) -> list[str]:
        keys = (key.partition(",") for key in self._figures)
        return [
            name
            for name, _, filter_name in keys
            if filter_name == self.description.filter and not name.endswith("_stderr")
        ]

    def is_mean(self, metric: str) -> bool:
        counted = self.metadata.get("counts", {}).keys() | {"trimmed", "empty", "shots_shown"}
        return metric in self.description.averaged or metric in counted

    def reported(self, metric: str) -> float | None:
        figure = self._figures.get(f"{metric},{self.description.filter}")
        return float(figure) if isinstance(figure, int | float) and figure == figure else None

    @property
    def _figures(self) -> dict[str, Any]:
        return dict(self.results["results"].get(self.name) or {})

    @cached_property
    def samples(self) -> list[Sample]:
        return self.read_samples()

    def read_samples(self) -> list[Sample]:
        if self.path:
            path = samples_path(self.path, self.results, self.name)
            return read_samples(path, partial(self._parse, where=str(path)))
        if rows := self.results.get("samples", {}).get(self.name):
            return self._parse(rows, f"{self.where}, {self.name}")
        raise NoSamplesError(f"{self.where} hold no samples. Evaluate with log_samples=True.")

    def _parse(self, rows: Iterable[Any], where: str) -> list[Sample]:
        samples, hashes = [], hashlib.sha256()
        passages: dict[str, str] = {}
        for number, fields in enumerate(rows, 1):
            row = Record(fields, f"{where}: line {number}")
            for key in ("doc_hash", "prompt_hash", "target_hash"):
                hashes.update(str(fields.get(key)).encode(errors="replace"))
            if fields.get("filter", self.description.filter) == self.description.filter:
                samples.append(parse_sample(self.description, row, passages, self.keeps_text))
        # lm-eval's count is wrong after some flags, but its hash of what it logged is not.
        expected = self.results.get("n-samples", {}).get(self.name, {}).get("effective")
        is_whole = hashes.hexdigest() == self.results.get("task_hashes", {}).get(self.name)
        if not samples or not (is_whole or not self.path or expected in (None, len(samples))):
            raise SeekqaError(
                f"{where} has {len(samples)} samples, but the run scored {expected}: the file is "
                f"half-written or was edited. {RERUN}"
            )
        return samples


def read_run(source: RunSource, keeps_text: bool = False) -> Run:
    """The QASPER and QuAC tasks of the one run in a folder, a results file or a results dict."""
    if not isinstance(source, str | Path | Mapping):
        raise SeekqaError(
            f"A run is a path or what simple_evaluate returns, not {type(source).__name__}."
        )
    path = None if isinstance(source, Mapping) else one_results_path(source)
    results = read_results(path) if path else source
    where = path or "The dict given"
    if not isinstance(results, dict) or not all(
        isinstance(results.get(table), dict) for table in ("results", "configs")
    ):
        raise NotARunError(
            f"{where} is not an lm-eval results file. Give results_<time>.json or its folder."
        )
    tasks = {}
    for name in results["configs"]:
        try:
            if described := _describe(name, results, str(where)):
                tasks[name] = _recounted(TaskRun(name, path, results, *described, keeps_text))
                _ = tasks[name].protocol, tasks[name].cut_nothing, tasks[name].date
        except SeekqaError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise SeekqaError(
                f"{where}: the config of {name} is damaged ({error!r}). "
                "Use the file as lm-eval wrote it."
            ) from None
    if not tasks:
        raise NotARunError(f"{where} has no QASPER or QuAC task. Give a run that has one.")
    return dict(sorted(tasks.items(), key=lambda item: reading_order(item[1])))


def _recounted(run: TaskRun) -> TaskRun:
    """After --samples, lm-eval 0.4.9 to 0.4.11 record that every doc was asked."""
    miscounts = re.match(r"0\.4\.(9|10|11)\b", str(run.results.get("lm_eval_version")))
    asked, _, total = run.signature["docs"].partition("/")
    if not miscounts or asked != total:
        return run
    try:
        logged = len({sample.number for sample in run.read_samples()})
    except NoSamplesError:
        return replace(run, may_be_part=True)
    return replace(run, signature=run.signature.with_values(docs=f"{logged}/{total}"))


def reading_order(task: TaskRun) -> tuple[object, ...]:
    about = task.description
    return about.corpus, about.per_annotation, about.place, bool(about.parent), task.name


def _describe(
    name: str, results: dict[str, Any], where: str
) -> tuple[Description, Signature] | None:
    metadata = results["configs"][name].get("metadata") or {}
    if (found := metadata.get("run_format", 1)) not in range(1, RUN_FORMAT + 1):
        raise SeekqaError(
            f"{where} has run_format {found!r}, which this seekqa does not know. "
            "Upgrade seekqa, or use the file as lm-eval wrote it."
        )
    if found < RUN_FORMAT:
        return upgrade(name, results)
    description = Description(**metadata["description"])
    _ = CORPORA[description.corpus]
    return description, Signature.parse(metadata["signature"])
