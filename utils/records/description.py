"""What a task says of itself. It is saved with each run, so that the commands need no YAML."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any
from uuid import uuid4

from ..protocols.scoring import Scorer, Scoring, packs_scorers, scoring_of


class UnhashableError(Exception):
    """Neither the source nor the state of some object can be read."""


def digest(value: object, length: int = 8) -> str | None:
    """None for an empty value. Free text may hold a secret, so it is signed only as this hash."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length] if value else None


def packs_name(hook: Any) -> str | None:
    """The name of one of the pack's hooks, or None. A hash takes the name, and not the code."""
    return str(hook.__name__) if _is_packs(hook) and _is_packs(inspect.unwrap(hook)) else None


def _is_packs(hook: object) -> bool:
    # `functools.wraps` copies `__module__`, so look at where the code itself stands.
    module: str = getattr(hook, "__globals__", {}).get("__name__", "")
    return module.partition(".")[0] == __name__.partition(".")[0]


def plain(value: Any, within: tuple[object, ...] = ()) -> Any:
    """What JSON can hold. `within` ends the walk at an object that refers to itself."""
    if any(value is outer for outer in within):
        return None
    inner = partial(plain, within=(*within, value))
    if isinstance(value, float) and value.is_integer():  # lm-eval makes `temperature` a float
        return int(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes | date | Enum | PurePath | range):
        return str(value)
    if isinstance(value, re.Pattern):  # its own text is cut short
        return [value.pattern, value.flags]
    if isinstance(value, Mapping):
        return {str(inner(key)): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(str(inner(item)) for item in value)
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if inspect.ismodule(value):
        return value.__name__
    if inspect.isfunction(value):
        return packs_name(value) or [_source(value), inner(_captured(value))]
    if inspect.isclass(value):
        return [_source(value), {}]
    if hasattr(value, "cache_info") and hasattr(value, "__wrapped__"):  # a cache changes no result
        return inner(value.__wrapped__)
    return inner(_state(value))


def _captured(function: Any) -> dict[str, Any]:
    """What a nested function took from its maker: closed-over names, and default arguments."""
    try:
        captured = dict(inspect.getclosurevars(function).nonlocals)
    except ValueError:  # a name that was never assigned
        raise UnhashableError from None
    defaults = [function.__defaults__, function.__kwdefaults__]
    is_nested = function.__code__.co_flags & inspect.CO_NESTED
    return captured | ({"(defaults)": defaults} if is_nested and any(defaults) else {})


def _state(value: Any) -> Any:
    """An object's class and contents, as pickle would take them."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock, a connection or an open file can refuse in any way
        raise UnhashableError from None
    if isinstance(reduced, str):  # a function that is written in C
        return f"{getattr(value, '__module__', '')}.{reduced}"
    _, arguments, *contents = reduced
    # Pickle gives a container's items as iterators.
    return [
        type(value),
        arguments,
        [[*item] if hasattr(item, "__next__") else item for item in contents],
    ]


def _source(named: Any) -> object:
    """The whole file of a function or class, since its helpers and constants are part of it."""
    if _is_packs(named):
        return named.__name__  # the pack's wrapper of a user's function, which it captures
    if inspect.isfunction(named):
        return named.__qualname__, *_file_of(named)
    # A class may have been loaded by path, and is then found only through its methods.
    methods = (
        member
        for base in named.__mro__
        for member in vars(base).values()
        if inspect.isfunction(member)
    )
    files = {
        _file_of(member)[1] for member in methods if Path(member.__code__.co_filename).is_file()
    }
    if not files and "__call__" in vars(named) and inspect.isfunction(named.__call__):
        raise UnhashableError
    return named.__qualname__, sorted(files)


def _file_of(function: Any) -> tuple[int, str]:
    """The line at which a function starts, and its file's text."""
    try:
        lines, start = inspect.findsource(function)
    except OSError:  # as for code from `exec`
        raise UnhashableError from None
    return start, "".join(lines)


# The version of what the pack adds to lm-eval's results and samples files.
RUN_FORMAT = 4
_UNHASHED = "unhashed-"

# The keys that decide prompts and scores, each with the value that it has if left out.
_WORDING_KEYS: dict[str, Any] = {
    **dict.fromkeys(["doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix"]),
    "description": "",
    "target_delimiter": " ",
    "fewshot_delimiter": "\n\n",
}
_HOOK_KEYS = ("custom_dataset", "process_docs", "process_results")
_DECIDING_KEYS = (
    _WORDING_KEYS
    | dict.fromkeys([*_HOOK_KEYS, "generation_kwargs", "filter_list", "training_split"])
    | {"fewshot_split": None, "repeats": 1}
)
_SHOT_DEFAULTS = {"sampler": "default", "samples": None, "fewshot_indices": None}


@dataclass(frozen=True)
class Description:
    corpus: str
    cluster: str  # the doc field within which questions are not independent
    headline: str
    averaged: list[str]  # the scorer's metrics that are means over questions
    scorer: str | None  # the name of one of the pack's; None for a user's own
    shows: str
    parts: dict[str, str]  # a hash for each part of the definition
    parent: str | None = None
    place: int = 0  # among its corpus's tasks in tables; a variant follows its parent
    label: str | None = None
    compare_with: list[str] = field(default_factory=list)
    covered_by: str | None = None  # a task that asks every question of this data set
    asks_only: str | None = None  # the kind of answer that a question must have
    filter: str = "none"  # the first of `filter_list`, which the commands read
    takes_context: bool = False  # whether the `context` setting applies to it
    per_annotation: bool = False  # docs have no ids, and repeat a question for each annotator
    choices: list[str] = field(default_factory=list)  # answers chosen by log-likelihood

    @property
    def definition(self) -> str:
        return str(digest(self.parts, 12))

    @property
    def unhashed_parts(self) -> list[str]:
        return [key for key, hashed in self.parts.items() if hashed.startswith(_UNHASHED)]

    @property
    def remarks(self) -> str | None:
        """What must stand beside the task's name."""
        parent = self.parent and f"variant of {self.parent}"
        return "; ".join(filter(None, [parent, self.label])) or None

    @cached_property
    def packs_scorer(self) -> Scorer | None:
        return packs_scorers().get(self.scorer or "")

    @property
    def lenient_metric(self) -> str | None:
        """The lenient score that the commands can compute from a run's replies."""
        metric, has_rule = self.scoring.metric, self.scoring.lenient_answer
        return f"{metric.name}_lenient" if metric and has_rule and not self.per_annotation else None

    @cached_property
    def scoring(self) -> Scoring:
        return scoring_of(self.packs_scorer)


def definition_parts(config: Mapping[str, Any], **others: object) -> dict[str, str]:
    """Hash what decides prompts and scores, in a YAML or in the config that lm-eval saved."""
    parts = _changed(config, _DECIDING_KEYS)
    inherited = {key: config.get(key, default) for key, default in _DECIDING_KEYS.items()}
    inherited |= _SHOT_DEFAULTS | {"split": config.get("fewshot_split")}
    parts["fewshot_config"] = _changed(config.get("fewshot_config") or {}, inherited)
    return _hashes(parts | others)


def wording_parts(config: Mapping[str, Any]) -> dict[str, str]:
    """For lm-eval's own tasks, whose version stands for their hooks."""
    return _hashes(_changed(config, _WORDING_KEYS))


def _changed(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: config[key]
        for key, default in defaults.items()
        if key in config and config[key] is not default and _hash(config[key]) != _hash(default)
    }


def _hashes(parts: Mapping[str, object]) -> dict[str, str]:
    return {
        key: _hash(value) for key, value in sorted(parts.items()) if value not in (None, False, {})
    }


def _hash(value: object) -> str:
    try:
        return str(digest([plain(value)]))
    except (UnhashableError, RecursionError):
        return f"{_UNHASHED}{uuid4().hex}"  # it equals no other, so such runs are never pooled
