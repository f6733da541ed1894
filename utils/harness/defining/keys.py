"""Check a YAML's keys before the model runs.

A key that cannot work is refused. A key that has no effect gets a warning, and the task runs.
"""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from lm_eval.config.task import FewshotConfig, TaskConfig

from ...messages import SeekqaError, log
from ...records.hashing import packs_name
from .definition import OWN_KEYS, Config

_TEXT_ONLY = "The pack's tasks generate text from text."
_REFUSED = {
    **dict.fromkeys(["doc_to_image", "doc_to_audio"], _TEXT_ONLY),
    "use_prompt": "Write the prompt in doc_to_text.",
}
_IGNORED = {
    **dict.fromkeys(
        ["dataset_path", "dataset_name", "dataset_kwargs"],
        "Choose the data with the `data` setting, under `metadata`.",
    ),
    "doc_to_choice": _TEXT_ONLY,
    **dict.fromkeys(
        ["should_decontaminate", "doc_to_decontamination_query"], "lm-eval does not act on it."
    ),
}
_METRIC_KEYS = {"metric", "aggregation", "higher_is_better"}


def checked(config: Config) -> Config:
    """The config without the keys that are ignored."""
    for problem in _problems(config):
        raise SeekqaError(f"{config['task']}: {problem}")
    for warning in _warnings(config):
        log.warning(f"{config['task']}: {warning}")
    kept = _without_ignored(config)
    if config.get("fewshot_config"):
        kept["fewshot_config"] = _without_ignored(config["fewshot_config"])
    kept["metric_list"] = [
        {key: entry[key] for key in entry if key in _METRIC_KEYS} for entry in config["metric_list"]
    ]
    return kept


def _without_ignored(config: Config) -> Config:
    return {key: value for key, value in config.items() if key not in _IGNORED}


def _problems(config: Config) -> Iterator[str]:
    shots = config.get("fewshot_config") or {}
    unknown = config.keys() - _names(TaskConfig) - set(OWN_KEYS)
    for key in sorted(unknown | (shots.keys() - _names(FewshotConfig))):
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
    if config.get("num_fewshot") and not (
        shots.get("samples") or shot_split or config.get("training_split")
    ):
        yield "`num_fewshot` has no effect, with no shots to draw. Add `fewshot_split: train`."
    for key in sorted({key for entry in config["metric_list"] for key in entry} - _METRIC_KEYS):
        yield f"`{key}` in `metric_list` has no effect, since process_results never receives it."


def _names(config_class: Any) -> set[str]:
    return {field.name for field in fields(config_class)}
