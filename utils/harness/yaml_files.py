"""Read a task's YAML with all that it includes, and take from it what lm-eval is to see."""

from collections.abc import Collection
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ..records.description import packs_task_files
from ..records.own_settings import users_settings
from ..records.setup import NAMES_BY_KEY, SAVED_MODEL_ARGS
from ..records.urls import without_credentials

Config = dict[str, Any]  # a task's YAML, parsed

# The keys that the pack adds to lm-eval's. They stand at the top level, where `include` passes each
# on by itself.
OWN_KEYS = {
    "class", "defines", "cluster", "label", "compare_with", "covered_by", "asks_only", "visible",
    "format_advice", "takes_context",
}  # fmt: skip
_SAVED_METADATA = {"version", "config_source", *NAMES_BY_KEY}
_TRUE_OF_ONE_TASK_ONLY = {"protocol", "shows"}  # keys of the metadata, which no variant inherits


class _Loader(yaml.SafeLoader):
    """Reads `!function hooks.name` as "name", which is how a definition counts the pack's hooks."""


_Loader.add_constructor("!function", lambda loader, node: node.value.rpartition(".")[2])


def read_yaml(path: Path) -> Config:
    """A YAML over all that it includes.

    Unlike lm-eval, it merges their blocks of `metadata` too.
    """
    own = yaml.load(path.read_bytes(), _Loader)
    includes = own.get("include", [])
    if not isinstance(includes, list):
        includes = [includes]
    merged: Config = {"metadata": {}}
    for name in includes:
        merged = _merge(merged, read_yaml(path.resolve().parent / name))
    return _merge(merged, own)


def _merge(included: Config, own: Config) -> Config:
    metadata = included["metadata"] | (own.get("metadata") or {})
    return included | own | {"metadata": metadata}


def original_of(config: Config) -> Config:
    """The pack's YAML that this config is, copies or includes. Empty if there is none."""
    return _packs_yaml(config.get("defines"))


@cache
def _packs_yaml(task: str | None) -> Config:
    if task is None or task not in packs_task_files():
        return {"metadata": {}}
    return read_yaml(packs_task_files()[task])


def with_inherited_metadata(config: Config) -> Config:
    """A copy of the config, with the metadata of the YAMLs that it includes.

    In lm-eval, a YAML's own `metadata` replaces the whole block that it includes.
    """
    given = config.get("metadata") or {}
    source = Path(given.get("config_source", ""))
    # With `--tasks FILE` lm-eval does not say which file it was, and only the original is known.
    from_files = read_yaml(source) if source.is_file() else original_of(config)
    inherited = without_keys(from_files["metadata"], _TRUE_OF_ONE_TASK_ONLY)
    # The metadata is not copied, since it may hold a model or a tokenizer.
    copy = deepcopy(without_keys(config, {"metadata"}))
    return copy | {"metadata": inherited | given}


def lm_eval_config(config: Config) -> Config:
    """A copy of the config for lm-eval, which saves it with the results.

    Only known keys of the metadata stay, since lm-eval merges the model args and their keys into
    it.
    """
    metadata = config["metadata"]
    saved = {key: value for key, value in metadata.items() if key in _SAVED_METADATA}
    saved |= users_settings(metadata)
    for key in SAVED_MODEL_ARGS:
        value = metadata.get(key)
        if isinstance(value, str):
            saved[key] = without_credentials(value)
        elif isinstance(value, int):
            saved[key] = value
    copy = deepcopy(without_keys(config, {*OWN_KEYS, "metadata"}))
    return copy | {"metadata": saved}


def without_keys(config: Config, keys: Collection[str]) -> Config:
    return {key: value for key, value in config.items() if key not in keys}
