"""The `seekqa run` command that repeats a saved run, and what else it takes to run it."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from ...data.corpora import CORPORA
from ...messages import printable
from ...protocols.contexts import FIXED_TEXTS, RANKERS
from ...records.credentials import Secrets
from ...records.description import packs_task_files
from ...records.model_args import printable_args
from ...records.setup import NAMES_BY_KEY, SAVED_MODEL_ARGS
from ...records.urls import HIDDEN, safe_url
from ...saved.files import flags_of, model_args, task_metadata
from ...saved.run import SavedRun

Options = Mapping[str, Any]

# People copy a command to run another model, which would then be saved under this one's name.
_NAME_THE_MODEL = ("model_name", "step")
# lm-eval's defaults, in the order in which --seed takes them.
_DEFAULT_SEEDS = {"random_seed": 0, "numpy_seed": 1234, "torch_seed": 1234, "fewshot_seed": 1234}
_PLAIN_VALUE = re.compile(r"[\w./:@-]+")
_HAS_LOGIN = re.compile(r"\w+://[^/?#]*@")  # as in https://user:password@host


class Recipe(NamedTuple):
    command: str
    needs: list[str]  # files, and what was left out of the command


def recipe_of(runs: list[SavedRun]) -> Recipe:
    """The command that made these runs, which are all from one results file. It holds no key."""
    first = runs[0]
    given_args = model_args(first.source.results)
    generation = _flags(first).get("gen_kwargs") or {}
    shown_args = _without_models_name(printable_args(given_args))

    words = ["seekqa", "run", "--model", _backend(first)]
    words += _option_with_pairs("--model_args", shown_args)
    words += _task_options(runs)
    words += _option_with_pairs("--metadata", _shared_settings(runs, shown_args))
    words += _few_shot_options(runs)
    words += _chat_options(runs)
    words += _option_with_pairs("--gen_kwargs", generation)
    words += _seed_options(first)
    words += _batch_options(first)
    words += _subset_options(runs)
    command = " ".join(_quoted(word) for word in words)

    files = dict.fromkeys(file for run in runs for file in _files_needed(run))
    needs = [*files, *_left_out(first)]
    return Recipe(Secrets(given_args, generation).hidden(command), needs)


def _flags(run: SavedRun) -> Options:
    """lm-eval's record of its own command line."""
    return flags_of(run.source.results)


def _metadata(run: SavedRun) -> Options:
    metadata: Options = task_metadata(run.source.results, run.task)
    return metadata


def _without_models_name(options: Options) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key not in _NAME_THE_MODEL}


def _was_python_object(run: SavedRun) -> bool:
    """Whether lm-eval was given a loaded model. Only its dummy backend needs no model args."""
    return not model_args(run.source.results) and _flags(run).get("model") != "dummy"


def _backend(run: SavedRun) -> str:
    return "BACKEND" if _was_python_object(run) else str(_flags(run).get("model"))


def _task_options(runs: list[SavedRun]) -> list[str]:
    """--tasks, and --include_path if any of them is a user's own."""
    names = dict.fromkeys(_task_to_ask_for(run) for run in runs)
    options = ["--tasks", ",".join(names)]
    users_tasks = [run for run in runs if _is_from_users_yaml(run)]
    if users_tasks:
        yaml_file = _metadata(users_tasks[0]).get("config_source")
        folder = PurePath(yaml_file).parent if yaml_file else "FOLDER"
        options += ["--include_path", str(folder)]
    return options


def _task_to_ask_for(run: SavedRun) -> str:
    """lm-eval's own qasper tasks are asked for as one group, if the pack gave them their data."""
    if run.description.per_annotation and run.setup.origin:
        return "qasper_builtin"
    return run.task


def _is_from_users_yaml(run: SavedRun) -> bool:
    parent = run.description.parent
    if parent == run.task and "own_history" in _metadata(run):
        return False  # That setting makes a variant too, but with no file.
    if parent:
        return True
    return run.task not in packs_task_files() and not run.description.per_annotation


def _shared_settings(runs: list[SavedRun], shown_args: Options) -> dict[str, Any]:
    """The settings that all the runs have.

    --metadata reaches every task, so a setting that only some have came from their YAMLs.
    """
    first, *others = [_settings(run, shown_args) for run in runs]
    shared = {}
    for key, value in first.items():
        if all((key, value) in other.items() for other in others):
            shared[key] = value
    return shared


def _settings(run: SavedRun, shown_args: Options) -> dict[str, Any]:
    """The run's settings, but for those that --model_args already gives.

    One at its default is among them too, since the task's YAML may have another value.
    """
    saved = _metadata(run)
    settings = {}
    for key in (*NAMES_BY_KEY, *SAVED_MODEL_ARGS):
        if key in saved and (key, saved[key]) not in shown_args.items():
            settings[key] = saved[key]

    # Data that is neither official nor named by a setting came from SEEKQA_DATA.
    if settings.get("data") is None:
        if run.setup.origin == "sample":
            settings["data"] = "sample"
        elif run.setup.origin == "unofficial":
            settings["data"] = _data_location(run)
    return _without_models_name(settings)


def _data_location(run: SavedRun) -> str:
    """The run's data file, or its folder if the file has an official name."""
    path = PurePath(run.setup.location or "")
    official_names = [file.name for file in CORPORA[run.description.corpus].files.values()]
    return str(path.parent if path.name in official_names else path)


def _few_shot_options(runs: list[SavedRun]) -> list[str]:
    """--num_fewshot, if all tasks that can have examples had the same number."""
    counts = set()
    for run in runs:
        if run.setup.shots or _has_source_of_examples(run):
            counts.add(run.setup.shots or 0)
    if len(counts) != 1:
        return []
    return ["--num_fewshot", str(counts.pop())]


def _has_source_of_examples(run: SavedRun) -> bool:
    config = run.source.results["configs"][run.task]
    of_examples = config.get("fewshot_config") or {}
    splits = [config.get("fewshot_split"), config.get("training_split"), of_examples.get("split")]
    return any(splits) or bool(of_examples.get("samples"))


def _chat_options(runs: list[SavedRun]) -> list[str]:
    options = []
    if runs[0].setup.chat != "no":
        options.append("--apply_chat_template")
        has_examples_in_one_turn = any(run.setup.shots and run.setup.chat == "yes" for run in runs)
        if has_examples_in_one_turn:
            options += ["--fewshot_as_multiturn", "false"]
    system_instruction = runs[0].source.results.get("system_instruction")
    if system_instruction:
        options += ["--system_instruction", str(system_instruction)]
    return options


def _seed_options(run: SavedRun) -> list[str]:
    flags = _flags(run)
    seeds = {name: flags.get(name, default) for name, default in _DEFAULT_SEEDS.items()}
    if seeds == _DEFAULT_SEEDS:
        return []
    return ["--seed", ",".join(str(seed) for seed in seeds.values())]


def _batch_options(run: SavedRun) -> list[str]:
    batch_size = _flags(run).get("batch_size")
    if batch_size in (None, 1, "1"):
        return []
    return ["--batch_size", str(batch_size)]


def _subset_options(runs: list[SavedRun]) -> list[str]:
    """--limit or --samples, if one of them chose the questions."""
    first = runs[0]
    limit = _flags(first).get("limit")
    if limit:
        return ["--limit", f"{limit:g}"]
    if first.setup.clusters or first.setup.questions:
        return []  # These settings chose them, and are in --metadata.
    numbers_by_task = {}
    for run in runs:
        if run.setup.is_partial:
            numbers_by_task[run.task] = sorted({question.number for question in run.questions})
    return ["--samples", json.dumps(numbers_by_task)] if numbers_by_task else []


def _option_with_pairs(flag: str, pairs: Options) -> list[str]:
    """The flag with `key=value,...`, or with JSON if a value would not survive that form."""
    if not pairs:
        return []
    if all(_PLAIN_VALUE.fullmatch(str(value)) for value in pairs.values()):
        return [flag, ",".join(f"{key}={value}" for key, value in pairs.items())]
    return [flag, json.dumps(pairs, default=str)]


def _quoted(word: str) -> str:
    """The word as bash must be given it."""
    if printable(word) == word:
        return shlex.quote(word)
    # A page cannot hold a carriage return or another control code, but $'...' can spell it out.
    escaped = word.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{printable(escaped)}'"


def _files_needed(run: SavedRun) -> list[str]:
    """A sentence for each of the user's own files that the run read."""
    saved = _metadata(run)
    needs = []
    for file in saved.get("data_files", {}).values():
        if file["origin"] == "unofficial":
            needs.append(f"The data file {file['path']}, with sha256 {file['sha256'][:12]}...")
    context = run.setup.labelled.get("context")
    if context and context.name not in (*FIXED_TEXTS, *RANKERS):
        needs.append(f"The context file {saved.get('context')}, with sha256 {context.identity}...")
    if run.setup.questions:
        needs.append(f"The file of questions {saved.get('questions')}.")
    if _is_from_users_yaml(run):
        yaml_file = saved.get("config_source", "")
        needs.append(f"The task's file {yaml_file}, with any hooks that it names.")
    return needs


def _left_out(run: SavedRun) -> list[str]:
    """A sentence for each thing about the model that the command does not say."""
    given_args = model_args(run.source.results)
    shown_args = printable_args(given_args)
    needs = []
    if _was_python_object(run):
        needs.append(f"--model and --model_args: {run.model} was given as a Python object.")
    hidden_keys = [key for key in given_args if key not in shown_args]
    if hidden_keys:
        needs.append(
            f"The model args {', '.join(hidden_keys)}, left out since they may hold a key."
        )
    if given_args.get("base_url"):
        needs += _left_out_of_url(str(given_args["base_url"]))
    return needs


def _left_out_of_url(url: str) -> list[str]:
    """A sentence for each part of base_url that the command lacks."""
    needs = []
    if _HAS_LOGIN.match(url):
        needs.append("The user name and password in base_url, which are left out.")
    if HIDDEN in safe_url(url).rpartition("@")[2]:
        needs.append(
            f"What base_url has in place of {HIDDEN}, which may be a key or an api-version."
        )
    return needs
