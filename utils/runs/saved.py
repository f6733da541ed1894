"""Read lm-eval's results, from its files or as `simple_evaluate` returns them, into `Run`s."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..data.corpora import CORPORA
from ..messages import LeftOut, SeekqaError
from ..records.description import RUN_FORMAT, Description, digest
from ..records.setting import Content
from ..records.setup import Setup, Share, parse_signature, signature
from ..records.states import Finding, Question, find_in_totals
from .files import NoSamplesError, one_results_path, read_results, results_paths
from .models import model_of, task_metadata
from .old_formats import format_1, format_2, format_3, stock
from .run import Run, Source, Total, reading_order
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
            for path in results_paths(source, notes):
                is_named = path.name == Path(source).name
                named[path.resolve()] = is_named or named.get(path.resolve(), False)
    for path, is_named in named.items():
        try:
            runs += read_runs(path).values()
        except SeekqaError as error:
            if is_named:
                raise
            notes.append(LeftOut(f"Left out: {error}"))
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
    source, runs = Source(where, date if isinstance(date, int | float) else 0.0, results), []
    for task in results["configs"]:
        try:
            if described := _described(task, results, where):
                reader = partial(read_questions, path, results, task, *described, keeps_text)
                runs.append(_with_choice(_run(results, task, *described, source, reader), results))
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


def _described(task: str, results: Results, where: str) -> tuple[Description, Setup] | None:
    """A run of an older format passes through the reader of each later one."""
    metadata = task_metadata(results, task)
    found = metadata.get("run_format")
    if found is None and task not in stock.TASKS:
        return None
    if found is None:
        found, (description, setup) = 0, stock.read(task, results)
    elif found not in range(1, RUN_FORMAT + 1):
        raise SeekqaError(
            f"{where} has run_format {found!r}, which this seekqa does not know. "
            "Upgrade seekqa, or use the file as lm-eval wrote it."
        )
    elif found == 1:
        description, setup = format_1.read(task, results)
    else:
        description = Description(**metadata["description"])
        setup = parse_signature(metadata["signature"])
    if description.corpus not in CORPORA:
        raise ValueError(f"unknown corpus {description.corpus}")
    if found <= 2:
        description, setup = format_2.upgraded(task, description, setup, results)
    if found <= 3:
        setup = format_3.upgraded(task, setup, results)
    return description, _with_unsigned(setup, description, metadata)


def _with_unsigned(setup: Setup, description: Description, metadata: Results) -> Setup:
    """Add what the saved metadata holds beside the signature."""
    for split, file in metadata.get("data_files", {}).items():
        # The same records in another layout are the same data.
        content = Content(str(file["records_sha256"]), file["sha256"][:12])
        if split == setup.split:
            path = re.sub(r" \([^/]+\.json\)$", "", file["path"])  # without an archive's member
            setup = replace(setup, data=content, location=path)
        elif setup.train:
            setup = replace(setup, train=content)
    return replace(
        setup,
        context=setup.context if description.takes_context else None,
        own_history="own_history" in description.parts,
        step=None if metadata.get("step") is None else str(metadata["step"]),
    )


def _run(
    results: Results,
    task: str,
    description: Description,
    setup: Setup,
    source: Source,
    reader: Callable[[], list[Question]],
) -> Run:
    metadata = task_metadata(results, task)
    totals = _totals(results, task, description)
    figures = {name: total.value for name, total in totals.items()}
    findings = find_in_totals(figures, description.headline, setup.docs.asked if setup.docs else 0)
    is_current = has_todays_rules(metadata) and metadata.get("findings") is not None
    return Run(
        task=task,
        description=description,
        model=model_of(results, metadata),
        setup=setup,
        totals=totals,
        signature_text=str(metadata.get("signature") or signature(task, setup)),
        source=source,
        read_questions=reader,
        saved_findings=[Finding(**fields) for fields in metadata["findings"]]
        if is_current
        else format_3.findings(metadata, findings),
        has_current_findings=is_current,
    )


def _with_choice(run: Run, results: Results) -> Run:
    """Older runs do not record which docs they asked, but their flags or samples tell."""
    setup, metadata = run.setup, task_metadata(results, run.task)
    miscounts = re.match(r"0\.4\.(9|10|11)\b", str(results.get("lm_eval_version")))
    if not setup.docs or not (setup.is_partial or miscounts):
        return run
    if setup.is_partial and (metadata.get("doc_choice") or results.get("config", {}).get("limit")):
        choice = metadata.get("doc_choice") or digest([*range(run.asked)])
        return replace(run, setup=replace(setup, doc_choice=str(choice)))
    try:
        numbers = sorted({question.number for question in run.read_questions()})
    except NoSamplesError:
        if setup.is_partial:
            return replace(run, setup=replace(setup, doc_choice=f"unknown, in {run.source.where}"))
        return replace(run, may_be_partial=True)
    docs = Share(len(numbers), setup.docs.total)
    choice = "all" if docs.asked == docs.total else str(digest(numbers))
    return replace(run, setup=replace(setup, docs=docs, doc_choice=choice))


def _totals(results: Results, task: str, description: Description) -> dict[str, Total]:
    suffix = f",{description.filter}"
    figures = {
        key.removesuffix(suffix): float(value)
        if isinstance(value, int | float) and value == value  # not "N/A" or NaN
        else None
        for key, value in (results["results"].get(task) or {}).items()
        if key.endswith(suffix)
    }
    metadata = task_metadata(results, task)
    counts = metadata.get("counts", {})
    outdated = [] if has_todays_rules(metadata) else [description.lenient_metric]
    outdated += [format_3.RECALL] if format_3.has_earlier_recall(metadata) else []
    directions = results.get("higher_is_better", {}).get(task, {})
    return {
        name: Total(
            value,
            # lm-eval's own tasks report an error that is not clustered.
            stderr=None if description.per_annotation else figures.get(f"{name}_stderr"),
            higher_is_better=directions.get(name) is not False,
            is_outdated=name in outdated,
            **counts.get(name, {}),
        )
        for name, value in figures.items()
        if not name.endswith("_stderr") and name != "bypass"  # --predict_only's empty metric
    }
