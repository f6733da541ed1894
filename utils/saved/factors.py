"""Find the *factors* of some runs: the fewest settings and traits that tell them apart.

A *follower* is one that mostly changes along with another, as a model's commit does with its
revision. It is named only where nothing else tells two runs apart.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from ..records.setting import UNKNOWN, Role
from ..records.setup import SETTINGS, names_of
from .run import SavedRun

Values = dict[str, Any]  # by the name of a setting or a trait

_FOLLOWING_TRAITS = ("weights", "commit", "answered", "served")
_FOLLOWING_SETTINGS = [name for name, setting in SETTINGS.items() if setting.is_follower]
_FOLLOWERS = {*_FOLLOWING_TRAITS, *_FOLLOWING_SETTINGS, "references"}


def factors(setups: Sequence[Values], swept: str | None = None) -> list[str]:
    """The settings that tell these setups apart, other than the swept one."""
    names = [name for name in setups[0] if name != swept]
    found = [name for name in names if name not in _FOLLOWERS and _varies(setups, name)]

    def count_distinct(chosen: list[str]) -> int:
        return len({_values_of(setup, [swept or "", *chosen]) for setup in setups})

    for name in names:
        if count_distinct([*found, name]) > count_distinct(found):
            found.append(name)
    return found


def _varies(setups: Sequence[Values], name: str) -> bool:
    """Whether the setups have more than one value of this setting.

    An unknown value differs from a known one only in a setting that stands beside a score.
    """
    values = {setup[name] for setup in setups}
    if name not in SETTINGS or not SETTINGS[name].is_labelled:
        values.discard(UNKNOWN)
    return len(values) > 1


def _values_of(values: Values, names: Collection[str]) -> tuple[Any, ...]:
    return tuple(values.get(name) for name in names)


def model_factors(runs: Sequence[SavedRun], swept: str | None = None) -> dict[SavedRun, Values]:
    """Each run's values of the traits that tell apart these models, which all have one name."""
    traits = {run: _traits_of(run) for run in runs}
    names = list(dict.fromkeys(name for of_run in traits.values() for name in of_run))
    fixed = [swept] if swept in names else []

    def varies_where_equal_in(name: str, others: list[str]) -> bool:
        """Whether any runs that agree in the `others` differ in this trait.

        An unknown value counts as no difference. Otherwise a run from before the trait was recorded
        could never share a row with a newer one.
        """
        seen = defaultdict(set)
        for of_run in traits.values():
            seen[_values_of(of_run, others)].add(of_run.get(name))
        return any(len(values - {UNKNOWN}) > 1 for values in seen.values())

    found = [
        name for name in names if name not in _FOLLOWERS and varies_where_equal_in(name, fixed)
    ]
    for name in (*_FOLLOWING_TRAITS, *names_of(Role.MODEL)):
        if varies_where_equal_in(name, [*fixed, *found]):
            found.append(name)
    return {run: _to_name(of_run, found) for run, of_run in traits.items()}


def _traits_of(run: SavedRun) -> Values:
    """The model's own traits, and the settings that say which model it is, such as `step`."""
    traits = {}
    for name in names_of(Role.MODEL):
        # That a run used no template or tokenizer says nothing of its model.
        is_unused = name in _FOLLOWERS and not run.setup[name]
        traits[name] = UNKNOWN if is_unused else run.setup[name]
    return traits | dict(run.model.traits)


def _to_name(traits: Values, names: list[str]) -> Values:
    """These of a run's traits, but for any follower that it does not record."""
    return {name: traits.get(name) for name in names if traits.get(name) or name not in _FOLLOWERS}
