"""A task's definition: hashes of all in its YAML that decides its prompts and scores.

Saved runs are compared by these hashes, so the same YAML must give the same ones in every release.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .hashing import short_hash

# The keys that word a prompt, each with the value that it has if the YAML leaves it out.
_WORDING_KEYS: dict[str, object] = {
    "doc_to_text": None,
    "doc_to_target": None,
    "doc_to_choice": None,
    "gen_prefix": None,
    "description": "",
    "target_delimiter": " ",
    "fewshot_delimiter": "\n\n",
}
# The same for all keys that decide prompts and scores.
_DECIDING_KEYS = _WORDING_KEYS | {
    "custom_dataset": None,
    "process_docs": None,
    "process_results": None,
    "generation_kwargs": None,
    "filter_list": None,
    "training_split": None,
    "fewshot_split": None,
    "repeats": 1,
}
_SHOT_DEFAULTS = {"sampler": "default", "samples": None, "fewshot_indices": None}


def definition_parts(config: Mapping[str, Any], **others: object) -> dict[str, str]:
    """A hash for each deciding key that is set, in a YAML or in the config that lm-eval saved.

    `others` are further parts, such as the version.
    """
    parts = _other_than_default(config, _DECIDING_KEYS)
    # A key of `fewshot_config` falls back on the task's key of that name.
    shot_defaults = {key: config.get(key, default) for key, default in _DECIDING_KEYS.items()}
    shot_defaults |= _SHOT_DEFAULTS
    shot_defaults["split"] = config.get("fewshot_split")
    shot_config = config.get("fewshot_config") or {}
    parts["fewshot_config"] = _other_than_default(shot_config, shot_defaults)
    return _hashes(parts | others)


def wording_parts(config: Mapping[str, object]) -> dict[str, str]:
    """A hash for each key that words the prompt and is set."""
    return _hashes(_other_than_default(config, _WORDING_KEYS))


def _other_than_default(
    config: Mapping[str, object], defaults: Mapping[str, object]
) -> dict[str, object]:
    changed = {}
    for key, default in defaults.items():
        value = config.get(key, default)
        if value is not default and _hash(value) != _hash(default):
            changed[key] = value
    return changed


def _hashes(parts: Mapping[str, object]) -> dict[str, str]:
    """Unset parts are left out, so that a new kind of part changes no earlier definition."""
    unset: tuple[object, ...] = (None, False, {})
    return {key: _hash(value) for key, value in sorted(parts.items()) if value not in unset}


def _hash(value: object) -> str:
    return short_hash([_plain(value)])


def _plain(value: object) -> object:
    """A YAML's value in a form that is the same in every process."""
    if isinstance(value, float) and value.is_integer():  # lm-eval makes `temperature` a float
        return int(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if callable(value):
        return packs_name(value) or _users_code(value)
    return value


def _users_code(hook: Any) -> object:
    """What stands for a user's hook: its whole file, since that has its helpers too."""
    if _is_defined_in_pack(hook):  # the wrapper of `over_dataset`, around a user's function
        return [hook.__name__, {"make_docs": _plain(hook.__wrapped__)}]
    if not hasattr(hook, "__qualname__"):  # an object that can be called
        hook = type(hook).__call__
    function = hook if inspect.isfunction(hook) else inspect.unwrap(hook)
    try:
        lines, line_number = inspect.findsource(function)
    except (OSError, TypeError):  # It has no file, as code that is written in C has none.
        return hook.__qualname__
    # The empty mapping is part of the hashes that saved runs have.
    return [[hook.__qualname__, line_number, "".join(lines)], {}]


def packs_name(hook: Callable[..., object]) -> str | None:
    """The name of one of the pack's own hooks, or None for any other.

    A definition has the name of such a hook and not its code, so that tidying the code changes no
    hash. The task's version says when the hook's results change.
    """
    if _is_defined_in_pack(hook) and _is_defined_in_pack(inspect.unwrap(hook)):
        return hook.__name__
    return None


def _is_defined_in_pack(hook: object) -> bool:
    # `functools.wraps` copies `__module__`, so look at where the code itself stands.
    module: str = getattr(hook, "__globals__", {}).get("__name__", "")
    pack = __name__.partition(".")[0]
    return module.partition(".")[0] == pack
