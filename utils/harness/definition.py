"""Read and check a task's YAML, and describe the task that it defines.

A key that cannot work is refused. A key that has no effect gets a warning, and the task runs.
"""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml as pyyaml
from lm_eval.config.task import FewshotConfig, TaskConfig

from ..messages import SeekqaError, log
from ..metrics.statistics import mean
from ..records.definition import definition_parts, packs_name
from ..records.description import Description, packs_task_files
from ..records.setup import NAMES_BY_KEY, SAVED_MODEL_ARGS, Setup
from ..records.urls import without_credentials

Config = dict[str, Any]

# These stand at the top level of a YAML, where `include` passes each key on by itself.
_OWN_KEYS = {
    "class", "defines", "cluster", "label", "compare_with", "covered_by", "asks_only", "visible",
    "format_advice", "takes_context",
}  # fmt: skip
# lm-eval merges the model args, API keys too, into the metadata, and saves that with the results.
_SAVED_METADATA = {"version", "config_source", *NAMES_BY_KEY}
_TEXT_ONLY = "The pack's tasks generate text from text."
_REFUSED = dict.fromkeys(["doc_to_image", "doc_to_audio"], _TEXT_ONLY)
_REFUSED["use_prompt"] = "Write the prompt in doc_to_text."
_USE_DATA = "Choose the data with the `data` setting, under `metadata`."
_UNUSED = "lm-eval does not act on it."
_IGNORED = {
    **dict.fromkeys(["dataset_path", "dataset_name", "dataset_kwargs"], _USE_DATA),
    **dict.fromkeys(["should_decontaminate", "doc_to_decontamination_query"], _UNUSED),
    "doc_to_choice": _TEXT_ONLY,
}
_METRIC_KEYS = {"metric", "aggregation", "higher_is_better"}


class _Loader(pyyaml.SafeLoader):
    """Reads a `!function` as its name, which is how a definition counts the pack's hooks."""


_Loader.add_constructor("!function", lambda loader, node: node.value.rpartition(".")[2])


def read_yaml(path: Path) -> Config:
    """With all that it includes. Unlike lm-eval, it merges their blocks of `metadata` too."""
    own = pyyaml.load(path.read_bytes(), _Loader)
    includes, merged = own.get("include", []), Config(metadata={})
    for name in includes if isinstance(includes, list) else [includes]:
        merged = _over(merged, read_yaml(path.resolve().parent / name))
    return _over(merged, own)


def _over(included: Config, own: Config) -> Config:
    return included | own | {"metadata": included["metadata"] | (own.get("metadata") or {})}


@cache
def _packs_yaml(name: str | None) -> Config:
    if name not in packs_task_files():
        return {"metadata": {}}
    return read_yaml(packs_task_files()[name])


def with_inherited_metadata(config: Config) -> Config:
    """A YAML's own `metadata` replaces the whole block that it includes, so put the rest back."""
    given = config.get("metadata") or {}
    source = Path(given.get("config_source", ""))
    # With `--tasks FILE` lm-eval does not say which file it was, and only the parent is known.
    inherited = read_yaml(source) if source.is_file() else _packs_yaml(config.get("defines"))
    metadata = _without(inherited["metadata"], {"protocol", "shows"})  # true of one task only
    return deepcopy(_without(config, {"metadata"})) | {"metadata": metadata | given}


def lm_eval_config(config: Config) -> Config:
    saved = {key: value for key, value in config["metadata"].items() if key in _SAVED_METADATA}
    for key in SAVED_MODEL_ARGS:
        if isinstance(value := config["metadata"].get(key), str | int):
            saved[key] = without_credentials(value) if isinstance(value, str) else value
    return deepcopy(_without(config, {*_OWN_KEYS, "metadata"})) | {"metadata": saved}


def describe(config: Config, setup: Setup, corpus: str, scores: list[str]) -> Description:
    """`scores` are the scorer's metrics that the task reports, the headline first."""
    name = config.get("defines", config["task"])
    original = _packs_yaml(config.get("defines"))
    aggregations = {entry["metric"]: entry["aggregation"] for entry in config["metric_list"]}
    version = original["metadata"].get("version", config["metadata"].get("version"))

    def parts_of(yaml: Config, own_history: object, **others: object) -> dict[str, str]:
        others |= {"version": version, "cluster": yaml["cluster"], "own_history": own_history}
        return definition_parts(yaml, **others)

    own_aggregations = {key: hook for key, hook in aggregations.items() if not packs_name(hook)}
    parts = parts_of(config, setup.own_history, metric_list=own_aggregations)
    is_variant = config["task"] != name or (
        "task" in original and parts != parts_of(original, original["metadata"].get("own_history"))
    )
    shows = f"a variant of {name}" if is_variant else original["metadata"].get("shows", name)
    return Description(
        corpus=corpus,
        cluster=config["cluster"],
        headline=scores[0],
        averaged=[metric for metric in scores if aggregations[metric] is mean],
        scorer=packs_name(config["process_results"]),
        shows=_own_words(config, "shows") or shows,
        parts=parts,
        parent=name if is_variant else None,
        label=config.get("label"),
        compare_with=[*dict.fromkeys([name] * is_variant + config.get("compare_with", []))],
        covered_by=config.get("covered_by"),
        asks_only=None if is_variant else config.get("asks_only"),
        takes_context=bool(config.get("takes_context")),
        filter=config["filter_list"][0]["name"] if config.get("filter_list") else "none",
    )


def protocol_text(config: Config, parent: str | None) -> str | None:
    """What the results file says of the protocol. A variant must not claim its parent's."""
    of_original = _packs_yaml(config.get("defines"))["metadata"].get("protocol")
    of_variant = f"A variant of {parent}. Its scores are not that task's."
    return _own_words(config, "protocol") or (of_variant if parent else of_original)


def _own_words(config: Config, key: str) -> str | None:
    words = config["metadata"].get(key)
    inherited = _packs_yaml(config.get("defines"))["metadata"].get(key)
    return None if words in (None, inherited) else str(words)


def checked(config: Config) -> Config:
    """The config without the keys that are ignored."""
    for problem in _problems(config):
        raise SeekqaError(f"{config['task']}: {problem}")
    for warning in _warnings(config):
        log.warning(f"{config['task']}: {warning}")
    kept = _without(config, _IGNORED)
    if config.get("fewshot_config"):
        kept["fewshot_config"] = _without(config["fewshot_config"], _IGNORED)
    entries = config["metric_list"]
    return kept | {"metric_list": [_without(own, own.keys() - _METRIC_KEYS) for own in entries]}


def _without(config: Config, keys: Any) -> Config:
    return {key: value for key, value in config.items() if key not in keys}


def _problems(config: Config) -> Iterator[str]:
    shots = config.get("fewshot_config") or {}
    unknown = config.keys() - TaskConfig.__dataclass_fields__.keys() - _OWN_KEYS
    for key in sorted(unknown | (shots.keys() - FewshotConfig.__dataclass_fields__.keys())):
        yield f"`{key}` is not a key of lm-eval or of the pack. Correct or remove it."
    for key, remedy in _REFUSED.items():
        if config.get(key):
            yield f"`{key}` is not supported. {remedy}"
    if config.get("output_type", "generate_until") != "generate_until":
        yield f"`output_type` must be generate_until. {_TEXT_ONLY}"
    for key in ("custom_dataset", "process_docs", "process_results"):
        if not callable(config.get(key)):
            yield f"`{key}` must be a !function."
    for key in ("doc_to_text", "doc_to_target", "metric_list"):
        if not config.get(key):
            yield f"`{key}` is missing or empty."
    for entry in config["metric_list"]:
        if not isinstance(entry, dict) or not isinstance(entry.get("metric"), str):
            yield "each entry of `metric_list` must be `metric: NAME`, a name from process_results."


def _warnings(config: Config) -> Iterator[str]:
    shots = config.get("fewshot_config") or {}
    for key, remedy in _IGNORED.items():
        if config.get(key) or shots.get(key):
            yield f"`{key}` has no effect. {remedy}"
    if packs_name(config["process_results"]) and config["doc_to_target"] != "answers":
        yield (
            "`doc_to_target` has no effect on scores, since the scorer reads each doc's `answers`. "
            "It gives only the answers of any shots. To change the references, use process_docs."
        )
    shot_split = shots.get("split", config.get("fewshot_split"))
    if shots.get("samples") and shot_split:
        yield (
            "`fewshot_config.samples` has no effect, since shots come from the few-shot split. "
            "Add `fewshot_split: null`."
        )
    has_shots = shots.get("samples") or shot_split or config.get("training_split")
    if config.get("num_fewshot") and not has_shots:
        yield "`num_fewshot` has no effect, with no shots to draw. Add `fewshot_split: train`."
    if config.get("repeats", 1) > 1 and not config.get("filter_list"):
        yield "without a filter_list, only the first repeat is scored."
    for key in sorted({key for entry in config["metric_list"] for key in entry} - _METRIC_KEYS):
        yield f"`{key}` in `metric_list` has no effect, since process_results never receives it."
