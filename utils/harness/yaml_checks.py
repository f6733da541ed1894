"""Check the keys of a task's YAML.

A key that cannot work is refused. A key that has no effect gets a warning, and the task runs.
"""

from collections.abc import Iterator
from dataclasses import fields

from lm_eval.config.task import FewshotConfig, TaskConfig

from ..messages import SeekqaError, log
from ..records.definition import packs_name
from .yaml_files import OWN_KEYS, Config, without_keys

_TEXT_ONLY = "The pack's tasks generate text from text."
_USE_DATA = "Choose the data with the `data` setting, under `metadata`."
_UNUSED = "lm-eval does not act on it."
# Each key, with the remedy.
_REFUSED = {
    "doc_to_image": _TEXT_ONLY,
    "doc_to_audio": _TEXT_ONLY,
    "use_prompt": "Write the prompt in doc_to_text.",
}
_IGNORED = {
    "dataset_path": _USE_DATA,
    "dataset_name": _USE_DATA,
    "dataset_kwargs": _USE_DATA,
    "should_decontaminate": _UNUSED,
    "doc_to_decontamination_query": _UNUSED,
    "doc_to_choice": _TEXT_ONLY,
}
_METRIC_KEYS = {"metric", "aggregation", "higher_is_better"}  # of an entry of `metric_list`


def checked(config: Config) -> Config:
    """The config without the keys that have no effect. It raises if a key cannot work."""
    refuse_first(config["task"], _problems(config))
    for warning in _warnings(config):
        log.warning(f"{config['task']}: {warning}")

    kept = without_keys(config, _IGNORED)
    if config.get("fewshot_config"):
        kept["fewshot_config"] = without_keys(config["fewshot_config"], _IGNORED)
    kept["metric_list"] = [
        without_keys(entry, entry.keys() - _METRIC_KEYS) for entry in config["metric_list"]
    ]
    return kept


def refuse_first(task: str, problems: Iterator[str]) -> None:
    """Raise an error for the first problem, if there is one.

    Later checks may rely on earlier ones.
    """
    first = next(problems, None)
    if first is not None:
        raise SeekqaError(f"{task}: {first}")


def _problems(config: Config) -> Iterator[str]:
    task_keys = {declared.name for declared in fields(TaskConfig)} | OWN_KEYS
    shot_keys = {declared.name for declared in fields(FewshotConfig)}
    shot_config = config.get("fewshot_config") or {}
    unknown = (config.keys() - task_keys) | (shot_config.keys() - shot_keys)
    for key in sorted(unknown):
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
    shot_config = config.get("fewshot_config") or {}
    for key, remedy in _IGNORED.items():
        if config.get(key) or shot_config.get(key):
            yield f"`{key}` has no effect. {remedy}"

    has_packs_scorer = packs_name(config["process_results"]) is not None
    if has_packs_scorer and config["doc_to_target"] != "answers":
        yield (
            "`doc_to_target` has no effect on scores, since the scorer reads each doc's `answers`. "
            "It gives only the answers of any shots. To change the references, use process_docs."
        )

    listed_shots = shot_config.get("samples")
    shot_split = shot_config.get("split", config.get("fewshot_split"))
    if listed_shots and shot_split:
        yield (
            "`fewshot_config.samples` has no effect, since shots come from the few-shot split. "
            "Add `fewshot_split: null`."
        )
    has_shots_to_draw = listed_shots or shot_split or config.get("training_split")
    if config.get("num_fewshot") and not has_shots_to_draw:
        yield "`num_fewshot` has no effect, with no shots to draw. Add `fewshot_split: train`."

    if config.get("repeats", 1) > 1 and not config.get("filter_list"):
        yield "without a filter_list, only the first repeat is scored."
    entry_keys = {key for entry in config["metric_list"] for key in entry}
    for key in sorted(entry_keys - _METRIC_KEYS):
        yield f"`{key}` in `metric_list` has no effect, since process_results never receives it."
