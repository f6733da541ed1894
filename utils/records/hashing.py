"""Hash a YAML's value, or a user's hook, in a form that is the same in every process."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from typing import Any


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
