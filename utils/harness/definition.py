"""Read and check a task's YAML, and describe the task that it defines."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from lm_eval.config.task import FewshotConfig, TaskConfig

from .. import tasks_path
from ..data.corpora import Corpus
from ..messages import SeekqaError, log
from ..metrics.statistics import mean
from ..protocols.scoring import scoring_of
from ..records.credentials import SAVED_MODEL_ARGS, without_credentials
from ..records.description import Description, definition_parts, packs_name
from ..records.setup import NAMES_BY_KEY, Setup, likely_typos

RELEASED_FILE = Path(__file__).parent / "released.json"


@dataclass(frozen=True)
class Base:
    name: str
    metadata: dict[str, Any]  # as the base's own YAML has it
    definitions: frozenset[str]  # the hashes that are the base itself; empty if any hash is
    place: int  # among its corpus's tasks in tables
    takes_context: bool  # for older copies of its YAML, which do not say


def base_of(config: Mapping[str, Any]) -> Base:
    stated = config.get("parent") or {}  # older YAMLs describe their base in this block
    name = stated.get("name") or config.get("defines") or config["task"]
    released = released_tasks().get(name, {}) if stated or "defines" in config else {}
    hashes = (stated.get("definition"), released.get("definition"))
    own_yaml = next(tasks_path().glob(f"*/{name}.yaml"), None) if released else None
    return Base(
        name=name,
        metadata=dict(stated or (included_metadata(own_yaml) if own_yaml else {})),
        definitions=frozenset(filter(None, hashes)),
        place=stated.get("place", released.get("place", 0)),
        takes_context=released.get("takes_context", False),
    )


@cache
def released_tasks() -> dict[str, Any]:
    return dict(json.loads(RELEASED_FILE.read_bytes())["tasks"])


class _Loader(yaml.SafeLoader):
    """Leaves each `!function` unresolved."""


_Loader.add_constructor("!function", lambda loader, node: None)


def included_metadata(path: Path) -> dict[str, Any]:
    """The metadata of a YAML and of all that it includes, of which lm-eval keeps the last block."""
    config = yaml.load(path.read_bytes(), _Loader)
    includes = config.get("include", [])
    merged: dict[str, Any] = {}
    for name in includes if isinstance(includes, list) else [includes]:
        merged |= included_metadata(path.resolve().parent / name)
    return merged | (config.get("metadata") or {})


Config = dict[str, Any]

# These stand at the top level of a YAML, where `include` passes each key on by itself.
OWN_KEYS = (
    "class", "defines", "parent", "cluster", "label", "compare_with", "covered_by", "asks_only",
    "visible", "format_advice", "takes_context",
)  # fmt: skip
_NOT_INHERITED = ("protocol", "shows")  # they are true of one task only
# lm-eval merges the model args, API keys too, into the metadata, and saves that with the results.
_SAVED_METADATA = {"version", "protocol", "config_source", *NAMES_BY_KEY}


@dataclass(frozen=True)
class Definition:
    yaml: Config  # every key but `metadata`
    metadata: Config  # the YAML's, then the model args, then --metadata
    setup: Setup  # as the user asked for it
    base: Base

    @classmethod
    def read(cls, config: Config) -> "Definition":
        base = base_of(config)
        metadata = _full_metadata(config.get("metadata") or {}, base)
        if "version" in metadata:
            metadata["version"] = _current_version(metadata["version"], config)
        for warning in likely_typos(metadata):
            log.warning(warning)
        yaml = deepcopy({key: config[key] for key in config if key != "metadata"})
        yaml.setdefault("takes_context", base.takes_context)
        return cls(yaml, metadata, Setup.from_metadata(metadata), base)

    @property
    def name(self) -> str:
        return str(self.yaml["task"])

    @property
    def split_key(self) -> str:
        return "test_split" if self.yaml.get("test_split") else "validation_split"

    @property
    def split(self) -> str:
        return str(self.setup.split or self.yaml.get(self.split_key))

    @property
    def counts_context(self) -> bool:
        """Whether it reports `context_tokens`, which costs a pass of the tokenizer."""
        return bool(self.yaml.get("takes_context") or self.setup.budget)

    def lm_eval_config(self) -> Config:
        config = deepcopy({key: self.yaml[key] for key in self.yaml if key not in OWN_KEYS})
        saved = {key: self.metadata[key] for key in self.metadata if key in _SAVED_METADATA}
        for key in SAVED_MODEL_ARGS:
            if isinstance(value := self.metadata.get(key), str | int):
                saved[key] = without_credentials(value) if isinstance(value, str) else value
        return config | {self.split_key: self.split, "metadata": saved}

    def cluster(self, corpus: Corpus) -> str:
        return str(self.yaml.get("cluster") or f"{corpus.unit}_id")

    def describe(self, corpus: Corpus, scores: list[str]) -> Description:
        """`scores` are the scorer's metrics that the task reports, the headline first."""
        yaml, base, cluster = self.yaml, self.base, self.cluster(corpus)
        aggregations = {entry["metric"]: entry["aggregation"] for entry in yaml["metric_list"]}
        parts = definition_parts(
            yaml,
            version=_current_version(
                base.metadata.get("version", self.metadata.get("version")), yaml
            ),
            cluster=cluster,
            own_history=self.setup.own_history,
            metric_list={name: hook for name, hook in aggregations.items() if not packs_name(hook)},
        )
        itself = Description(
            corpus=corpus.name,
            cluster=cluster,
            headline=scores[0],
            averaged=[name for name in scores if aggregations[name] is mean],
            scorer=packs_name(yaml["process_results"]),
            shows=self._own_words("shows") or base.metadata.get("shows", self.name),
            parts=parts,
            place=base.place,
            label=yaml.get("label"),
            compare_with=yaml.get("compare_with", []),
            covered_by=yaml.get("covered_by"),
            asks_only=yaml.get("asks_only"),
            takes_context=bool(yaml.get("takes_context")),
            filter=yaml["filter_list"][0]["name"] if yaml.get("filter_list") else "none",
        )
        if itself.unhashed_parts:
            log.warning(
                f"{self.name}: the hook in {', '.join(itself.unhashed_parts)} cannot be hashed, so "
                "no two runs of this task count as one protocol. Keep locks, connections and the "
                "like in a global of the hook's file."
            )
        is_changed = base.definitions and itself.definition not in base.definitions
        if self.name == base.name and not is_changed:
            return itself
        return replace(
            itself,
            shows=self._own_words("shows") or f"a variant of {base.name}",
            parent=base.name,
            compare_with=list(dict.fromkeys([base.name, *itself.compare_with])),
            asks_only=None,
        )

    def protocol_text(self, description: Description) -> str | None:
        """What the results file says of the protocol. A variant must not claim its base's."""
        of_variant = f"A variant of {description.parent}. Its scores are not that task's."
        default = of_variant if description.parent else self.base.metadata.get("protocol")
        return self._own_words("protocol") or default

    def _own_words(self, key: str) -> str | None:
        words = self.metadata.get(key)
        return None if words in (None, self.base.metadata.get(key)) else str(words)


def _current_version(stated: Any, config: Config) -> Any:
    """A copy of an older YAML runs today's scorer, so it must not sign the older version."""
    scorers = scoring_of(config.get("process_results")).version
    return max(stated, scorers) if isinstance(stated, int | float) else scorers or stated


def _full_metadata(given: Mapping[str, Any], base: Base) -> Config:
    """A YAML's own `metadata` replaces the whole block that it includes, so put the rest back."""
    source = Path(given.get("config_source", ""))
    # With `--tasks FILE` lm-eval does not say which file it was, and only the base is known.
    inherited = included_metadata(source) if source.is_file() else base.metadata
    return {key: inherited[key] for key in inherited if key not in _NOT_INHERITED} | dict(given)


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
