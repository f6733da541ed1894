"""Read lm-eval's results, from its files or as `simple_evaluate` returns them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..data.corpora import CORPORA
from ..messages import LeftOut, SeekqaError
from ..records.description import Description
from ..records.findings import Finding
from ..records.model_args import is_another_name, model_name_in, server_in, traits_in
from ..records.own_settings import users_settings
from ..records.question import Question
from ..records.setting import UNKNOWN, Content
from ..records.setup import Setup
from ..records.signature import parse_signature
from ..records.states import REPLY_RULES
from ..records.urls import without_credentials
from .files import model_args, one_results_path, read_results, results_paths
from .migration import todays_metadata, todays_samples
from .run import Model, SavedRun, Source, Total, reading_order
from .samples import questions_in, sample_rows

RunSource = str | Path | Mapping[str, Any]
Saved = Mapping[str, Any]


def read_all(sources: Iterable[Any], notes: list[str], keeps_text: bool = False) -> list[SavedRun]:
    """Every run in the sources, or in lists of them. A note names each file that is left out."""
    runs: list[SavedRun] = []
    named: dict[Path, bool] = {}  # whether the user named the file itself, and not its folder
    for given in sources:
        for source in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(source, str | Path):
                runs += read_runs(source, keeps_text).values()
                continue
            for path in results_paths(source, notes):
                is_named = path.name == Path(source).name
                named[path.resolve()] = is_named or named.get(path.resolve(), False)
    for path, is_named in named.items():
        try:
            runs += read_runs(path, keeps_text).values()
        except SeekqaError as error:
            if is_named:
                raise
            notes.append(LeftOut(f"Left out: {error}"))
    if not runs:
        more = f" ({len(notes) - 1} more files were left out.)" if len(notes) > 1 else ""
        reason = notes[0] + more if notes else "Give lm-eval's output folders."
        raise SeekqaError(f"No QASPER or QuAC run was found. {reason}")
    return runs


def read_runs(given: RunSource, keeps_text: bool = False) -> dict[str, SavedRun]:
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
    source = Source(where, date if isinstance(date, int | float) else 0.0, results)
    runs: list[SavedRun] = []
    for task in results["configs"]:
        try:
            runs += filter(None, [_run(task, source, path, keeps_text)])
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


def _run(task: str, source: Source, path: Path | None, keeps_text: bool) -> SavedRun | None:
    results, rows = source.results, partial(sample_rows, path, source.results, task)
    if (metadata := todays_metadata(task, results, source.where, rows)) is None:
        return None
    about = Description(**metadata["description"])
    has_todays_rules = metadata.get("reply_rules") == REPLY_RULES
    if about.corpus not in CORPORA:
        raise ValueError(f"unknown corpus {about.corpus}")
    setup = _setup(metadata, about)
    outdated = metadata.get("outdated_metrics", []) + [about.lenient_metric] * (
        not has_todays_rules
    )

    def read_questions() -> list[Question]:
        samples = todays_samples(task, results, setup, rows())
        return questions_in(samples, about, setup.shots, has_todays_rules, keeps_text)

    return SavedRun(
        task=task,
        description=about,
        model=_model(results, metadata),
        setup=setup,
        totals=_totals(results, task, about, metadata.get("counts", {}), outdated),
        signature_text=str(metadata.get("signed_as") or metadata["signature"]),
        source=source,
        read_questions=read_questions,
        saved_findings=[Finding(**fields) for fields in metadata["findings"]],
        has_current_findings=has_todays_rules and not metadata.get("are_findings_partial"),
        may_be_partial=metadata.get("may_be_partial", False),
    )


def _setup(metadata: Saved, about: Description) -> Setup:
    """The signature, and what the metadata holds beside it."""
    setup = parse_signature(metadata["signature"])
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
        context=setup.context if about.takes_context else None,
        own_history="own_history" in about.parts,
        model_name=metadata.get("model_name"),
        doc_choice=str(metadata["doc_choice"]),
        step=None if metadata.get("step") is None else str(metadata["step"]),
    )


def _totals(
    results: Saved, task: str, about: Description, counts: Saved, outdated: list[Any]
) -> dict[str, Total]:
    suffix, directions = f",{about.filter}", results.get("higher_is_better", {}).get(task, {})
    figures = {
        key.removesuffix(suffix): float(value)
        if isinstance(value, int | float) and value == value  # not "N/A" or NaN
        else None
        for key, value in (results["results"].get(task) or {}).items()
        if key.endswith(suffix)
    }
    return {
        name: Total(
            value,
            # lm-eval's own tasks report an error that is not clustered.
            stderr=None if about.per_annotation else figures.get(f"{name}_stderr"),
            higher_is_better=directions.get(name) is not False,
            is_outdated=name in outdated,
            **counts.get(name, {}),
        )
        for name, value in figures.items()
        if not name.endswith("_stderr") and name != "bypass"  # --predict_only's empty metric
    }


def _model(results: Saved, metadata: Saved) -> Model:
    flags, args = results.get("config") or {}, model_args(results)
    backend = str(flags.get("model") or results.get("model_source") or "unknown")
    # Given an `hf` model object, lm-eval records the model's name in place of the backend's.
    is_hf_object = "model_sha" in flags and flags.get("model_args") is None
    loaded = model_name_in(args | {"peft": None, "delta": None, "revision": None})
    weights = (
        metadata.get("backend_model") or model_name_in(args) or (backend if is_hf_object else None)
    )
    name, answered, asked_as = metadata.get("model") or weights, metadata.get("answered_by"), None
    if is_another_name(answered, weights):
        asked_as, name = weights, metadata.get("model_name") or answered
    dtype = flags.get("model_dtype") or args.get("dtype")
    revision = str(args.get("revision") or flags.get("model_revision") or "main")
    # A cluster serves one model from many addresses, and the user's `model_name` says which it is.
    server = None if metadata.get("model_name") else metadata.get("server") or server_in(args)
    recorded = {
        "backend": None if is_hf_object else backend,
        "server": server,
        "revision": revision,
        "base": loaded if args.keys() & {"peft", "delta"} else None,
        "dtype": None if dtype in (None, "auto") else str(dtype).removeprefix("torch."),
        "commit": str(flags.get("model_sha") or "")[:12] or None,
        "weights": not answered
        and weights
        and without_credentials(str(weights).removesuffix(f"@{revision}")),
        "answered": answered,
        "served": metadata.get("served_weights"),
    }
    return Model(
        name=without_credentials(str(name)) if name else None,
        backend=without_credentials(backend),
        traits={key: value or UNKNOWN for key, value in recorded.items()}
        | traits_in(args)
        | users_settings(metadata),
        asked_as=asked_as and without_credentials(asked_as),
    )
