"""Choose runs by conditions such as `context=bm25,paper`, for `--where` and `--against`."""

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..messages import SeekqaError
from ..records.setup import OWN_PREFIX, SETTINGS
from ..saved.run import SavedRun
from .wording import Names, listed, spellings

_CONDITION = re.compile(r"(?P<factor>\w+)(?P<negation>!?)=(?P<values>.+)")
_COMMA_BEFORE_CONDITION = re.compile(r",(?=\w+!?=)")


class _Condition(NamedTuple):
    factor: str
    patterns: list[str]  # values, in which `*` stands for any text
    is_negated: bool


def runs_where(runs: list[SavedRun], conditions: Names, flag: str = "--where") -> list[SavedRun]:
    """The runs for which all conditions hold, in the order of the conditions' values.

    A condition is `factor=A,B` or `factor!=A,B`. `flag` is the option that gave them, for errors.
    """
    text = ",".join(listed(conditions or []))
    if not text:
        return runs
    kept = runs
    for written in _COMMA_BEFORE_CONDITION.split(text):
        condition = _parse(written, runs, flag)
        places = _places_of_matches(condition, runs, flag)
        if condition.is_negated:
            kept = [run for run in kept if run not in places]
        else:
            kept = sorted((run for run in kept if run in places), key=places.__getitem__)
    if not kept:
        raise SeekqaError(f"{flag} {text} leaves no run. Give fewer conditions.")
    return kept


def _parse(written: str, runs: Sequence[SavedRun], flag: str) -> _Condition:
    parts = _CONDITION.fullmatch(written)
    if not parts or parts["factor"] not in ["model", "task", *SETTINGS, *users_factors(runs)]:
        raise SeekqaError(
            f"{flag} {written} is not valid. Give FACTOR=A,B or FACTOR!=A,B, where FACTOR is "
            "model, task or a setting such as context."
        )
    return _Condition(parts["factor"], listed(parts["values"]), bool(parts["negation"]))


def _places_of_matches(
    condition: _Condition, runs: Sequence[SavedRun], flag: str
) -> dict[SavedRun, int]:
    """Each run that has one of the values, with the place of the first that it has."""
    factor = condition.factor
    words = {run: spellings(factor, factor_value(run, factor)) for run in runs}
    places: dict[SavedRun, int] = {}
    for place, pattern in enumerate(condition.patterns):
        # A name with brackets matches itself, though not as a pattern.
        matches = [
            run for run in runs if pattern in words[run] or fnmatch.filter(words[run], pattern)
        ]
        if not matches:
            held = ", ".join(dict.fromkeys(spelled[0] for spelled in words.values()))
            raise SeekqaError(f"{flag}: no run has the {factor} {pattern}. They have: {held}.")
        for run in matches:
            places.setdefault(run, place)
    return places


def factor_value(run: SavedRun, factor: str) -> object:
    """A run's model, its task, or its value of a setting, which may be one of the user's own."""
    if factor == "model":
        return run.model.name_or_backend
    if factor == "task":
        return run.task
    if factor in SETTINGS:
        return run.setup[factor]
    return run.model.traits.get(factor)


def users_factors(runs: Sequence[SavedRun]) -> list[str]:
    """The names of the user's own settings that any of these runs has."""
    return sorted(
        {name for run in runs for name in run.model.traits if name.startswith(OWN_PREFIX)}
    )
