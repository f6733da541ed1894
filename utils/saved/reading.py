"""Read lm-eval's results, from its files or as `simple_evaluate` returns them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..data.corpora import CORPORA
from ..messages import LeftOut, SeekqaError
from ..records.description import Description
from ..records.findings import Finding
from ..records.question import Question
from ..records.setting import Content
from ..records.setup import Setup
from ..records.signature import parse_signature
from ..records.states import REPLY_RULES
from .files import Saved, read_results
from .finding import one_results_path, results_paths
from .migration.metadata import todays_metadata
from .migration.samples import todays_samples
from .models import model_of
from .run import SavedRun, Source, Total, reading_order
from .samples import SampleReader, sample_rows

RunSource = str | Path | Mapping[str, Any]  # a path, or what `simple_evaluate` returns

_TASKS_NAMED = 5  # in an error


def read_all(sources: Iterable[Any], notes: list[str], keeps_text: bool = False) -> list[SavedRun]:
    """Every run in the sources, each of which is a `RunSource` or a list of them.

    A file in a folder that cannot be read is left out, and `notes` gets a line on it. If the user
    has named that file itself, it is an error.
    """
    runs: list[SavedRun] = []
    is_named: dict[Path, bool] = {}
    for source in _flattened(sources):
        if isinstance(source, str | Path):
            for path in results_paths(source, notes):
                is_named.setdefault(path.resolve(), False)
                is_named[path.resolve()] |= path.name == Path(source).name
        else:
            runs += read_runs(source, keeps_text).values()
    for path in is_named:
        try:
            runs += read_runs(path, keeps_text).values()
        except SeekqaError as error:
            if is_named[path]:
                raise
            notes.append(LeftOut(f"Left out: {error}"))
    if not runs:
        raise SeekqaError(f"No QASPER or QuAC run was found. {_why_none(notes)}")
    return runs


def _flattened(sources: Iterable[Any]) -> Iterator[Any]:
    for source in sources:
        yield from source if isinstance(source, list | tuple) else [source]


def _why_none(notes: list[str]) -> str:
    if not notes:
        return "Give lm-eval's output folders."
    if len(notes) == 1:
        return notes[0]
    return f"{notes[0]} ({len(notes) - 1} more files were left out.)"


def read_runs(given: RunSource, keeps_text: bool = False) -> dict[str, SavedRun]:
    """By task, the runs of one results file, of a folder with one, or of a results dict.

    `keeps_text` keeps the prompts and histories too, which are most of a run's size.
    """
    if not isinstance(given, str | Path | Mapping):
        raise SeekqaError(
            f"A run is a path or what simple_evaluate returns, not {type(given).__name__}."
        )
    path = None if isinstance(given, Mapping) else one_results_path(given)
    source = _source(read_results(path) if path else given, path)
    runs = []
    for task in source.results["configs"]:
        try:
            run = _run(task, source, path, keeps_text)
        except SeekqaError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise SeekqaError(
                f"{source.where}: the config of {task} is damaged ({error!r}). "
                "Use the file as lm-eval wrote it."
            ) from None
        if run is not None:
            runs.append(run)
    if not runs:
        others = ", ".join(list(source.results["configs"])[:_TASKS_NAMED])
        raise SeekqaError(
            f"{path or 'The dict given'} holds no QASPER or QuAC run, only results of other tasks "
            f"({others})."
        )
    return {run.task: run for run in sorted(runs, key=reading_order)}


def _source(results: Any, path: Path | None) -> Source:
    """The `Source` of these results. It raises an error if they are not lm-eval's."""
    has_tables = isinstance(results, dict) and all(
        isinstance(results.get(table), dict) for table in ("results", "configs")
    )
    if not has_tables:
        raise SeekqaError(
            f"{path or 'The dict given'} is not an lm-eval results file. Give results_<time>.json "
            "or its folder."
        )
    date = _as_number(results.get("date")) or 0.0
    return Source(str(path or "the results given"), date, results)


def _run(task: str, source: Source, path: Path | None, keeps_text: bool) -> SavedRun | None:
    """The run of one task of a results file. None if that is no QASPER or QuAC task."""
    results = source.results
    read_rows = partial(sample_rows, path, results, task)
    metadata = todays_metadata(task, results, source.where, read_rows)
    if metadata is None:
        return None
    description = Description(**metadata["description"])
    if description.corpus not in CORPORA:
        raise ValueError(f"unknown corpus {description.corpus}")
    setup = _setup(metadata, description)
    has_todays_rules = metadata.get("reply_rules") == REPLY_RULES
    outdated = list(metadata.get("outdated_metrics", []))
    if not has_todays_rules:
        outdated.append(description.lenient_metric)

    def read_questions() -> list[Question]:
        rows = todays_samples(task, results, setup, read_rows())
        return SampleReader(description, has_todays_rules, keeps_text).questions(rows, setup.shots)

    return SavedRun(
        task=task,
        description=description,
        model=model_of(results, metadata),
        setup=setup,
        totals=_totals(results, task, description, metadata.get("counts", {}), outdated),
        signature_text=str(metadata.get("signed_as") or metadata["signature"]),
        source=source,
        read_questions=read_questions,
        saved_findings=[Finding(**fields) for fields in metadata["findings"]],
        has_current_findings=has_todays_rules and not metadata.get("are_findings_partial"),
        may_be_partial=metadata.get("may_be_partial", False),
    )


def _setup(metadata: Saved, description: Description) -> Setup:
    """The signature's setup, completed by what the metadata holds beside it."""
    setup = parse_signature(metadata["signature"])
    for split, file in metadata.get("data_files", {}).items():
        # The same records in another file layout are the same data.
        content = Content(identity=str(file["records_sha256"]), name=file["sha256"][:12])
        if split == setup.split:
            # An archive's path is followed by its member, as in "dev.tgz (dev.json)".
            path = re.sub(r" \([^/]+\.json\)$", "", file["path"])
            setup = replace(setup, data=content, location=path)
        elif setup.train:
            setup = replace(setup, train=content)
    return replace(
        setup,
        context=setup.context if description.takes_context else None,
        own_history="own_history" in description.parts,
        model_name=metadata.get("model_name"),
        doc_choice=str(metadata["doc_choice"]),
        step=None if metadata.get("step") is None else str(metadata["step"]),
    )


def _totals(
    results: Saved, task: str, description: Description, counts: Saved, outdated: list[Any]
) -> dict[str, Total]:
    """The task's total of each metric, from the figures that lm-eval saved as "metric,filter".

    Only the task's first filter is read. `outdated` names the metrics whose rule has changed since.
    """
    suffix = f",{description.filter}"
    figures = {
        key.removesuffix(suffix): _as_number(value)
        for key, value in (results["results"].get(task) or {}).items()
        if key.endswith(suffix)
    }
    directions = results.get("higher_is_better", {}).get(task, {})
    totals = {}
    for name, value in figures.items():
        if name.endswith("_stderr") or name == "bypass":  # the empty metric of --predict_only
            continue
        # lm-eval's own tasks report an error that is not clustered.
        stderr = None if description.per_annotation else figures.get(f"{name}_stderr")
        totals[name] = Total(
            value,
            stderr,
            higher_is_better=directions.get(name) is not False,
            is_outdated=name in outdated,
            **counts.get(name, {}),
        )
    return totals


def _as_number(value: object) -> float | None:
    """The value as a float, or None if it is "N/A" or NaN."""
    if isinstance(value, int | float) and not math.isnan(value):
        return float(value)
    return None
