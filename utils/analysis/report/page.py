"""`seekqa report` and `seekqa diff --html`: one page that needs no other file and no network."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...data.corpora import CORPORA
from ...data.output import write_output
from ...messages import SeekqaError, printable
from ...protocols.contexts import FIXED_TEXTS, RANKERS
from ...records.credentials import Secrets
from ...records.description import packs_task_files
from ...records.model_args import printable_args
from ...records.reply import token_totals, tokens_text
from ...records.setup import NAMES_BY_KEY, SAVED_MODEL_ARGS
from ...records.states import STATES
from ...saved.files import model_args, task_metadata
from ...saved.metrics import current_total
from ...saved.run import SavedRun
from .. import diff_text as wording
from ..cautions import ANSWER_TYPE_NOTE
from ..diff import Diff, diff_sides
from ..naming import model_names
from ..sides import Sides
from ..wording import figure, listed
from .page_data import PageData
from .sections import Section

_OF_ONE_MODEL = ("model_name", "step")  # the next model would take over its name
_SEEDS = {"random_seed": 0, "numpy_seed": 1234, "torch_seed": 1234, "fewshot_seed": 1234}


class Recipe(NamedTuple):
    command: str
    needs: list[str]  # files, and what was left out of the command


def recipe_of(runs: list[SavedRun]) -> Recipe:
    """The command that made these runs of one results file."""
    results, first = runs[0].source.results, runs[0].setup
    flags, saved = results.get("config") or {}, [task_metadata(results, run.task) for run in runs]
    given, generation = model_args(results), flags.get("gen_kwargs") or {}
    args, backend = printable_args(given), str(flags.get("model"))
    needs = [*dict.fromkeys(need for own in map(_files, runs, saved) for need in own)]
    if not given and backend != "dummy":
        backend = "BACKEND"
        needs.append(f"--model and --model_args: {runs[0].model} was given as a Python object.")
    if hidden := [key for key in given if key not in args]:
        needs.append(f"The model args {', '.join(hidden)}, left out since they may hold a key.")
    if "[hidden]" in str(args.get("base_url")):
        needs.append(
            "What base_url has in place of [hidden], which may be a key or an api-version."
        )
    args = {key: args[key] for key in args if key not in _OF_ONE_MODEL}
    tasks = (
        "qasper_builtin" if run.description.per_annotation and first.origin else run.task
        for run in runs
    )
    words = [
        "--model",
        backend,
        *_pairs("--model_args", args),
        "--tasks",
        ",".join(dict.fromkeys(tasks)),
    ]
    for source in [
        own.get("config_source", "FOLDER/x")
        for run, own in zip(runs, saved, strict=True)
        if _is_users_yaml(run, own)
    ][:1]:
        words += ["--include_path", str(PurePath(source).parent)]
    # --metadata reaches every task, so what only some have is from their YAMLs.
    settings, *others = (_settings(run, own, args) for run, own in zip(runs, saved, strict=True))
    words += _pairs(
        "--metadata",
        dict(item for item in settings.items() if all(item in own.items() for own in others)),
    )
    shots = {
        run.setup.shots or 0
        for run in runs
        if run.setup.shots or results["configs"][run.task].get("fewshot_split")
    }
    words += ["--num_fewshot", str(*shots)] if len(shots) == 1 else []
    if first.chat != "no":
        words += ["--apply_chat_template"]
        is_one_turn = any(run.setup.shots and run.setup.chat == "yes" for run in runs)
        words += ["--fewshot_as_multiturn", "false"] * is_one_turn
    if system := results.get("system_instruction"):
        words += ["--system_instruction", str(system)]
    words += _pairs("--gen_kwargs", generation)
    if (seeds := {key: flags.get(key, default) for key, default in _SEEDS.items()}) != _SEEDS:
        words += ["--seed", ",".join(map(str, seeds.values()))]
    if flags.get("batch_size") not in (None, 1, "1"):
        words += ["--batch_size", str(flags["batch_size"])]
    partial = [
        run for run in runs if run.setup.is_partial and not (first.clusters or first.questions)
    ]
    if flags.get("limit"):
        words += ["--limit", f"{flags['limit']:g}"]
    elif partial:
        rows = {run.task: sorted({item.number for item in run.questions}) for run in partial}
        words += ["--samples", json.dumps(rows)]
    command = " ".join(map(_quoted, ["seekqa", "run", *words]))
    return Recipe(Secrets(given, generation).hidden(command), needs)


def _quoted(word: str) -> str:
    """A page cannot hold a carriage return or another control code, but bash's $'' can."""
    escaped = printable(word.replace("\\", "\\\\").replace("'", "\\'"))
    return shlex.quote(word) if printable(word) == word else f"$'{escaped}'"


def _is_users_yaml(run: SavedRun, saved: Mapping[str, Any]) -> bool:
    """The setting own_history makes a variant too, but needs no file."""
    parent = run.description.parent
    if parent == run.task and "own_history" in saved:
        return False
    return bool(parent) or not (run.task in packs_task_files() or run.description.per_annotation)


def _settings(run: SavedRun, saved: Mapping[str, Any], args: Mapping[str, Any]) -> dict[str, Any]:
    """Those at their defaults too, since a task's YAML may have another value."""
    keys = (key for key in (*NAMES_BY_KEY, *SAVED_MODEL_ARGS) if key not in _OF_ONE_MODEL)
    settings = {
        key: saved[key] for key in keys if key in saved and (key, saved[key]) not in args.items()
    }
    # Data that is neither official nor named by a setting came from SEEKQA_DATA.
    if settings.get("data") is None and run.setup.origin in ("sample", "unofficial"):
        path = PurePath(run.setup.location or "")
        files = CORPORA[run.description.corpus].files.values()
        path = path.parent if any(path.name == file.name for file in files) else path
        settings["data"] = "sample" if run.setup.origin == "sample" else str(path)
    return settings


def _files(run: SavedRun, saved: Mapping[str, Any]) -> list[str]:
    needs = [
        f"The data file {file['path']}, with sha256 {file['sha256'][:12]}..."
        for file in saved.get("data_files", {}).values()
        if file["origin"] == "unofficial"
    ]
    context = run.setup.labelled.get("context")
    if context and context.name not in (*FIXED_TEXTS, *RANKERS):
        needs.append(f"The context file {saved.get('context')}, with sha256 {context.identity}...")
    if run.setup.questions:
        needs.append(f"The file of questions {saved.get('questions')}.")
    if _is_users_yaml(run, saved):
        needs.append(
            f"The task's file {saved.get('config_source', '')}, with any hooks that it names."
        )
    return needs


def _pairs(flag: str, pairs: Mapping[str, Any]) -> list[str]:
    """As `key=value` where that is safe. JSON holds any value."""
    text = ",".join(f"{key}={value}" for key, value in pairs.items())
    is_plain = all(re.fullmatch(r"[\w./:@-]+", str(value)) for value in pairs.values())
    return [flag, text if is_plain else json.dumps(pairs, default=str)] if pairs else []


def report_runs(sides: Sides, tasks: str | None, path: Path) -> None:
    """The comparisons, and every task that they do not show whole."""
    first, second = sides.first, sides.second
    if tasks and first is second and len(names := listed(tasks)) == 1:
        if names[0] not in first:
            raise SeekqaError(f"The run has no task {names[0]}. Pick from: {', '.join(first)}.")
        first = second = {names[0]: first[names[0]]}
        tasks = None
    result = diff_sides(Sides(first, second, sides.notes), tasks, may_be_empty=True)
    pairs = result.comparisons if first is not second else []
    whole = {pair.runs[0] for pair in pairs if pair.n_shared == pair.n_a}
    whole |= {pair.runs[1] for pair in pairs if pair.n_shared == pair.n_b}
    write_report(result, path, [item.run for item in result.headlines if item.run not in whole])


def write_report(result: Diff, path: Path, alone: list[SavedRun]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = model_names(alone, [])
    sections = [*map(Section.of_comparison, result.comparisons)]
    sections += (Section.of_task(run, names[run]) for run in alone)
    for number, section in enumerate(sections):  # two runs may each have a section on one task
        section.key += "_" * sum(
            other.key.rstrip("_") == section.key for other in sections[:number]
        )
    data, flags = PageData(sections), [state.name for state in STATES.values()]
    scripts = {"lists": data.lists.as_json(), "details": data.details.as_json()}
    scripts["sections"] = {"flags": flags, "sections": data.sections}
    ends = (end for pair in result.comparisons for end in pair.ci95 or [pair.delta or 0.0])
    by_source = defaultdict(list)
    for headline in (item for item in result.headlines if not item.run.is_outside):
        by_source[headline.run.source].append(headline.run)
    page = environment.get_template("report.html").render(
        result=result,
        sections=sections,
        scale=100 / (max(map(abs, ends), default=0.0) or 1.0),  # of the bars that show differences
        is_benchmark=all(
            headline.run.setup.origin == "official" and not headline.run.setup.is_partial
            for headline in result.headlines
        ),
        scripts={name: _as_script(value) for name, value in scripts.items()},
        answer_type_note=ANSWER_TYPE_NOTE,
        states=STATES,
        recipes={source.where: recipe_of(own) for source, own in by_source.items()},
        totals=_totals,
        tokens=_tokens,
        figure=figure,
        wording=wording,
    )
    write_output(path, [page.encode()])


def _totals(run: SavedRun) -> dict[str, float | None]:
    """Each of its metrics, by today's rules."""
    return {name: current_total(run, name).value for name in run.totals}


def _tokens(run: SavedRun) -> str:
    totals = token_totals([question.received for question in run.questions])
    return tokens_text(totals) if totals["questions"] else ""


def _as_script(data: object) -> Markup:
    """With no `<` in it, no text can end the element or open a comment."""
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
