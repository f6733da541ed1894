"""The `seekqa run` command that repeats a saved run's set-up, and what else that needs."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from ..data.corpora import CORPORA
from ..protocols.contexts import FIXED_TEXTS, RANKERS
from ..records.model_names import SAVED_MODEL_ARGS, printable_args
from ..records.secrets import Secrets
from ..records.setup import NAMES_BY_KEY
from .models import model_args, task_metadata
from .run import Run

_SEEDS = {"random_seed": 0, "numpy_seed": 1234, "torch_seed": 1234, "fewshot_seed": 1234}


class Recipe(NamedTuple):
    command: str
    needs: list[str]  # files, and what was left out of the command


def recipe_of(run: Run) -> Recipe | None:
    """None for a run that was made outside lm-eval."""
    if run.is_outside:
        return None
    results, setup = run.source.results, run.setup
    flags, saved = results.get("config") or {}, task_metadata(results, run.task)
    given, generation = model_args(results), flags.get("gen_kwargs") or {}
    args, backend, needs = printable_args(given), str(flags.get("model")), _files(run, saved)
    if not given and backend != "dummy":
        backend = "BACKEND"
        needs.append(f"--model and --model_args: {run.model} was given as a Python object.")
    if hidden := [key for key in given if key not in args]:
        needs.append(f"The model args {', '.join(hidden)}, left out since they may hold a key.")
    is_builtin = run.description.per_annotation and setup.origin
    words = ["--model", backend, *_pairs("--model_args", args)]
    words += ["--tasks", "qasper_builtin" if is_builtin else run.task]
    if _is_users_yaml(run, saved):
        words += ["--include_path", str(PurePath(saved.get("config_source", "FOLDER/x")).parent)]
    words += _pairs("--metadata", _settings(run, saved, args), is_json=True)
    if setup.shots or results["configs"][run.task].get("fewshot_split"):
        words += ["--num_fewshot", str(setup.shots or 0)]
    if setup.chat != "no":
        words += ["--apply_chat_template"]
        words += ["--fewshot_as_multiturn", "false"] if setup.shots and setup.chat == "yes" else []
    if system := results.get("system_instruction"):
        words += ["--system_instruction", str(system)]
    words += _pairs("--gen_kwargs", generation)
    if (seeds := {key: flags.get(key, default) for key, default in _SEEDS.items()}) != _SEEDS:
        words += ["--seed", ",".join(map(str, seeds.values()))]
    if flags.get("batch_size") not in (None, 1, "1"):
        words += ["--batch_size", str(flags["batch_size"])]
    if setup.is_partial:
        rows = sorted({question.number for question in run.questions})
        is_start = rows == [*range(len(rows))]
        words += (
            ["--limit", str(len(rows))] if is_start else ["--samples", json.dumps({run.task: rows})]
        )
    command = shlex.join(["seekqa", "run", *words, "--log_samples", "--output_path", "out/"])
    return Recipe(Secrets(given, generation).hidden(command), needs)


def _is_users_yaml(run: Run, saved: Mapping[str, Any]) -> bool:
    """The setting own_history makes a variant too, but needs no file."""
    parent = run.description.parent
    if parent == run.task and "own_history" in saved:
        return False
    return bool(parent) or not (run.description.place or run.description.per_annotation)


def _settings(run: Run, saved: Mapping[str, Any], args: Mapping[str, Any]) -> dict[str, Any]:
    """Those at their defaults too, since a task's YAML may have another value."""
    keys = (*NAMES_BY_KEY, *SAVED_MODEL_ARGS)
    settings = {
        key: saved[key] for key in keys if key in saved and (key, saved[key]) not in args.items()
    }
    # Data that is neither official nor named by a setting came from SEEKQA_DATA.
    if settings.get("data") is None and run.setup.origin in ("sample", "unofficial"):
        path = PurePath(run.setup.location or "")
        is_usual = path.name in [
            file.name for file in CORPORA[run.description.corpus].files.values()
        ]
        settings["data"] = (
            "sample" if run.setup.origin == "sample" else str(path.parent if is_usual else path)
        )
    return settings


def _files(run: Run, saved: Mapping[str, Any]) -> list[str]:
    needs = [
        f"The data file {file['path']}, with sha256 {file['sha256'][:12]}..."
        for file in saved.get("data_files", {}).values()
        if file["origin"] == "unofficial"
    ]
    context = run.setup.labelled.get("context")
    if context and context.name not in (*FIXED_TEXTS, *RANKERS):
        needs.append(f"The context file {saved.get('context')}, with sha256 {context.identity}...")
    if _is_users_yaml(run, saved):
        needs.append(
            f"The task's file {saved.get('config_source', '')}, with any hooks that it names."
        )
    return needs


def _pairs(flag: str, pairs: Mapping[str, Any], is_json: bool = False) -> list[str]:
    """JSON holds any value. lm-eval 0.4.12 takes --metadata in no other form."""
    text = ",".join(f"{key}={value}" for key, value in pairs.items())
    is_plain = not is_json and all(
        re.fullmatch(r"[\w./:@-]+", str(value)) for value in pairs.values()
    )
    return [flag, text if is_plain else json.dumps(pairs, default=str)] if pairs else []
