"""Read a task's YAML. Each key works, or is refused here, before the model runs."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from lm_eval.config.task import FewshotConfig, TaskConfig

from ..description import packs_name
from ..messages import SeekqaError
from ..metrics.aggregate import mean
from ..protocols.qaspercut import answer_visible
from ..protocols.scoring import scoring_of
from .internals import included_metadata

Config = dict[str, Any]

# At the top level, because `include` passes those on one by one.
OWN_KEYS = (
    "class", "parent", "cluster", "label", "compare_with", "covered_by", "asks_only", "visible",
    "format_advice",
)  # fmt: skip
_ABOUT_ONE_TASK = ("name", "definition", "protocol", "shows")

_USE_DATA = "Choose the data with the `data` setting, under `metadata`."
_TEXT_ONLY = "The pack's tasks generate text from text."
_REFUSED = {
    **dict.fromkeys(["dataset_path", "dataset_name", "dataset_kwargs"], _USE_DATA),
    **dict.fromkeys(["doc_to_choice", "doc_to_image", "doc_to_audio"], _TEXT_ONLY),
    "use_prompt": "Write the prompt in doc_to_text.",
    **dict.fromkeys(
        ["should_decontaminate", "doc_to_decontamination_query"], "lm-eval does not act on it."
    ),
}


def full_metadata(config: Config) -> Config:
    """A YAML's own `metadata` replaces the block that it includes, so put the rest back."""
    given = config.get("metadata") or {}
    source = Path(given.get("config_source", ""))
    inherited = config.get("parent", {}) | (included_metadata(source) if source.is_file() else {})
    return {key: value for key, value in inherited.items() if key not in _ABOUT_ONE_TASK} | given


def check_keys(config: Config) -> None:
    for problem in _problems(config):
        raise SeekqaError(f"{config['task']}: {problem}")


def _problems(config: Config) -> Iterator[str]:
    shots = config.get("fewshot_config") or {}
    unknown = config.keys() - _names(TaskConfig) - set(OWN_KEYS)
    for key in sorted(unknown | (shots.keys() - _names(FewshotConfig))):
        yield f"`{key}` is not a key of lm-eval or of the pack. Correct or remove it."
    for key, remedy in _REFUSED.items():
        if config.get(key) or shots.get(key):
            yield f"`{key}` is not supported. {remedy}"
    if config.get("output_type", "generate_until") != "generate_until":
        yield f"`output_type` must be generate_until. {_TEXT_ONLY}"
    for key in ("custom_dataset", "process_docs", "process_results"):
        if not callable(config.get(key)):
            yield f"`{key}` must be a !function."
    for key in ("doc_to_text", "doc_to_target", "metric_list"):
        if not config.get(key):
            yield f"`{key}` is missing or empty."
    if packs_name(config["process_results"]) and config["doc_to_target"] != "answers":
        yield (
            "`doc_to_target` would change no score, since the scorer reads each doc's `answers`. "
            "Change those in process_docs, or the shots' answers in fewshot_config.doc_to_target."
        )
    if shots.get("samples") and shots.get("split", config.get("fewshot_split")):
        yield "`fewshot_config.samples` loses to the few-shot split. Add `fewshot_split: null`."
    sources = (shots.get("samples"), shots.get("split"), config.get("fewshot_split"))
    if config.get("num_fewshot") and not any(sources) and not config.get("training_split"):
        yield "`num_fewshot` has no shots to draw. Add `fewshot_split: train`."
    for entry in config["metric_list"]:
        if not isinstance(entry, dict) or not isinstance(entry.get("metric"), str):
            yield "each entry of `metric_list` must be `metric: NAME`, a name from process_results."
        for key in entry.keys() - {"metric", "aggregation", "higher_is_better"}:
            yield f"`{key}` in `metric_list` would not reach process_results. Remove it."


def _names(config_class: Any) -> set[str]:
    return {field.name for field in fields(config_class)}


def with_default_visibility(config: Config) -> Config:
    """A YAML may list `answer_visible` without naming its hook."""
    is_listed = any(entry["metric"] == "answer_visible" for entry in config["metric_list"])
    return {"visible": {"answer_visible": answer_visible}} | config if is_listed else config


def full_metric_list(config: Config, higher_is_better: Mapping[str, bool]) -> list[Config]:
    """lm-eval's defaults go by name, and its `f1` is another formula. Its mean refuses None."""
    entries = []
    for entry in config["metric_list"]:
        name, aggregation = entry["metric"], entry.get("aggregation")
        if aggregation in (None, "mean"):
            aggregation = scoring_of(config["process_results"]).aggregations.get(name, mean)
        default = {"higher_is_better": higher_is_better.get(name, True)}
        entries.append(default | entry | {"aggregation": aggregation})
    return entries
