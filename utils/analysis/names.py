"""Name each run's model, so that two models never share a name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..runs.run import Model, Run

# Each often follows from another trait, so it is named only if it tells more models apart.
_FOLLOWERS = ("weights", "commit", "template")


def model_names(runs: Sequence[Run], notes: list[str], sweeps_step: bool = False) -> dict[Run, str]:
    """A model's name, with what tells it from other models of that name.

    In a sweep over `step`, a model's checkpoints are one model, whatever their revisions.
    """
    by_name = defaultdict(list)
    for run in runs:
        name, revision = run.model.name_or_backend, run.model.traits.get("revision")
        by_name[name.removesuffix(f"@{revision}") if sweeps_step else name].append(run)
    names = {}
    for name, alike in by_name.items():
        traits = _traits([run.model for run in alike])
        telling = _telling_traits(traits, sweeps_step)
        unnamed = list(dict.fromkeys(run.source for run in alike if not run.model.name))
        for run, own in zip(alike, traits, strict=True):
            marks = [f"{key}={own[key] or 'unknown'}" for key in telling]
            if len(unnamed) > 1 and not run.model.name:
                marks = [f"run {unnamed.index(run.source) + 1}"]
                notes.append(
                    f"{name} ({marks[0]}) is {run.source.where}, which names no model and so has a "
                    "row of its own. Name it with the setting model_name."
                )
            names[run] = f"{name} ({', '.join(marks)})" if marks else name
    return names


def _traits(models: Sequence[Model]) -> list[dict[str, str | None]]:
    """For each model, the same keys. None is a trait that its run does not record."""
    unknown = dict.fromkeys(key for model in models for key in model.traits)
    unset = dict.fromkeys((key for model in models for key in model.args), "none")
    return [
        {"step": model.step or "none", **unknown, **model.traits, **unset, **model.args}
        for model in models
    ]


def _telling_traits(traits: list[dict[str, str | None]], sweeps_step: bool) -> list[str]:
    def differs(key: str, within: list[str]) -> bool:
        values = defaultdict(set)
        for each in traits:
            values[tuple(each[other] for other in within)].add(each[key])
        return any(len(seen - {None}) > 1 for seen in values.values())

    swept = ["step"] if sweeps_step else []
    telling = [key for key in traits[0] if key not in _FOLLOWERS and differs(key, swept)]
    for key in _FOLLOWERS:
        if key in traits[0] and differs(key, swept + telling):
            telling.append(key)
    return telling


def listed(given: str | Sequence[str]) -> list[str]:
    """The names in an option such as `--tasks X,Y`."""
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


def natural_order(text: str) -> tuple[bool, list[tuple[str, float]]]:
    """A sort key under which 50 precedes 200, also inside a name, and "none" comes last."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", text)
    return text == "none", [(words, float(number or -1)) for words, number in parts]
