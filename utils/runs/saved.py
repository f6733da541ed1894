"""Read lm-eval's results, from its files or as `simple_evaluate` returns them, into `Run`s."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..data.corpora import CORPORA
from ..messages import SeekqaError
from ..records.description import RUN_FORMAT, Description
from ..records.findings import Finding
from ..records.signature import Signature, digest
from .models import model_of
from .old_formats import format_1, format_2, stock
from .results_files import NoSamplesError, one_results_path, read_results, results_paths
from .run import Measured, Question, Run, Source, Total, reading_order, signed_measure, signed_parts
from .samples import has_todays_rules, read_questions

RunSource = str | Path | Mapping[str, Any]
Results = dict[str, Any]


def read_all(sources: Iterable[Any], notes: list[str]) -> list[Run]:
    """Every run in the sources, or in lists of them. A note names each file that is left out."""
    runs: list[Run] = []
    named: dict[Path, bool] = {}  # whether the user named the file itself, and not its folder
    for given in sources:
        for source in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(source, str | Path):
                runs += read_runs(source).values()
                continue
            for path in results_paths(source):
                is_named = path.name == Path(source).name
                named[path.resolve()] = is_named or named.get(path.resolve(), False)
    for path, is_named in named.items():
        try:
            runs += read_runs(path).values()
        except SeekqaError as error:
            if is_named:
                raise
            notes.append(f"Left out: {error}")
    if not runs:
        more = f" ({len(notes) - 1} more files were left out.)" if len(notes) > 1 else ""
        reason = notes[0] + more if notes else "Give lm-eval's output folders."
        raise SeekqaError(f"No QASPER or QuAC run was found. {reason}")
    return runs


def read_runs(given: RunSource, keeps_text: bool = False) -> dict[str, Run]:
    """By task, the runs of one results file, of a folder with one, or of a results dict.

    `keeps_text` keeps the prompts and histories too, which are most of a run's size.
    """
    if not isinstance(given, str | Path | Mapping):
        raise SeekqaError(
            f"A run is a path or what simple_evaluate returns, not {type(given).__name__}."
        )
    path = None if isinstance(given, Mapping) else one_results_path(given)
    results, where = read_results(path) if path else given, str(path or "the results given")
    if not isinstance(results, dict) or not all(
        isinstance(results.get(table), dict) for table in ("results", "configs")
    ):
        raise SeekqaError(
            f"{path or 'The dict given'} is not an lm-eval results file. Give results_<time>.json "
            "or its folder."
        )
    date = results.get("date")
    source, runs = Source(where, date if isinstance(date, int | float) else 0.0), []
    for task in results["configs"]:
        try:
            if described := _described(task, results, where):
                reader = partial(read_questions, path, results, *described, keeps_text)
                runs.append(_run(results, *described, source, reader))
        except SeekqaError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise SeekqaError(
                f"{where}: the config of {task} is damaged ({error!r}). "
                "Use the file as lm-eval wrote it."
            ) from None
    if not runs:
        raise SeekqaError(
            f"{path or 'The dict given'} holds no QASPER or QuAC run, only results of other tasks "
            f"({', '.join([*results['configs']][:5])})."
        )
    return {run.task: run for run in sorted(runs, key=reading_order)}


def _described(task: str, results: Results, where: str) -> tuple[Description, Signature] | None:
    """Each format's reader gives a description and a signature in today's form."""
    metadata = results["configs"][task].get("metadata") or {}
    found = metadata.get("run_format")
    if found is None:
        return (
            format_2.upgraded(*stock.read(task, results), results) if task in stock.TASKS else None
        )
    if found not in range(1, RUN_FORMAT + 1):
        raise SeekqaError(
            f"{where} has run_format {found!r}, which this seekqa does not know. "
            "Upgrade seekqa, or use the file as lm-eval wrote it."
        )
    if found == 1:
        return format_2.upgraded(*format_1.read(task, results), results)
    description, signature = (
        Description(**metadata["description"]),
        Signature.parse(metadata["signature"]),
    )
    if description.corpus not in CORPORA:
        raise ValueError(f"unknown corpus {description.corpus}")
    return (
        format_2.upgraded(description, signature, results)
        if found == 2
        else (description, signature)
    )


def _run(
    results: Results,
    description: Description,
    signature: Signature,
    source: Source,
    reader: Callable[[], list[Question]],
) -> Run:
    metadata = results["configs"][signature.task].get("metadata") or {}
    records = {
        split: str(file["records_sha256"]) for split, file in metadata.get("data_files", {}).items()
    }
    measured = signed_measure(signature, description, records.pop(signature["split"], None))
    if path := metadata.get("data_files", {}).get(measured.split, {}).get("path"):
        measured = replace(
            measured, data_path=re.sub(r" \([^/]+\.json\)$", "", path)
        )  # of an archive
    measured = _with_choice(measured, results, metadata.get("doc_choice"), reader, source)
    signature = signature.with_values(docs=measured.share_asked)
    # Two files of the same train records give the same shots, so the records' hash counts.
    train = next((each[:12] for each in records.values()), signature.value("train"))
    findings = metadata.get("findings") if has_todays_rules(metadata) else None
    return Run(
        model=model_of(results, metadata, signature),
        measured=measured,
        totals=_totals(results, signature.task, description),
        signature_text=str(metadata.get("signature") or signature),
        source=source,
        saved_findings=None if findings is None else [Finding(**each) for each in findings],
        read_questions=reader,
        **signed_parts(signature, train=train),
    )


def _with_choice(
    measured: Measured,
    results: Results,
    saved_choice: str | None,
    reader: Callable[[], list[Question]],
    source: Source,
) -> Measured:
    """Older runs do not record which docs they asked, but their flags or samples tell."""
    miscounts = re.match(r"0\.4\.(9|10|11)\b", str(results.get("lm_eval_version")))
    if not (measured.is_partial or miscounts):
        return measured
    if measured.is_partial and (saved_choice or results.get("config", {}).get("limit")):
        return replace(measured, choice=str(saved_choice or digest([*range(measured.asked or 0)])))
    try:
        numbers = sorted({question.number for question in reader()})
    except NoSamplesError:
        if measured.is_partial:
            return replace(measured, choice=f"unknown, in {source.where}")
        return replace(measured, may_be_partial=True)
    choice = "all" if len(numbers) == measured.total else str(digest(numbers))
    return replace(measured, asked=len(numbers), choice=choice)


def _totals(results: Results, task: str, description: Description) -> dict[str, Total]:
    suffix = f",{description.filter}"
    figures = {
        key.removesuffix(suffix): float(value)
        if isinstance(value, int | float) and value == value  # not "N/A" or NaN
        else None
        for key, value in (results["results"].get(task) or {}).items()
        if key.endswith(suffix)
    }
    metadata = results["configs"][task].get("metadata") or {}
    counts = metadata.get("counts", {})
    outdated = None if has_todays_rules(metadata) else description.lenient_metric
    directions = results.get("higher_is_better", {}).get(task, {})
    return {
        name: Total(
            value,
            # lm-eval's own tasks report an error that is not clustered.
            stderr=None if description.per_annotation else figures.get(f"{name}_stderr"),
            higher_is_better=directions.get(name) is not False,
            is_outdated=name == outdated,
            **counts.get(name, {}),
        )
        for name, value in figures.items()
        if not name.endswith("_stderr") and name != "bypass"  # --predict_only's empty metric
    }
