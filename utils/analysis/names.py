"""Names for models and set-ups, and the order in which they are listed."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from ..records.setting import Content, as_word
from ..records.setup import SETTINGS
from ..runs.differences import model_factors
from ..runs.run import Run


def model_names(runs: Sequence[Run], notes: list[str], swept: str | None = None) -> dict[Run, str]:
    """A model's name, with what tells it from other models of that name.

    In a sweep over `step`, a model's checkpoints are one model, whatever their revisions.
    """
    by_name = defaultdict(list)
    for run in runs:
        name, revision = run.model.name_or_backend, run.model.traits.get("revision")
        by_name[name.removesuffix(f"@{revision}") if swept == "step" else name].append(run)
    names = {}
    for name, alike in by_name.items():
        unnamed = list(dict.fromkeys(run.source for run in alike if not run.model.name))
        for run, traits in model_factors(alike, swept).items():
            marks = [f"{key}={as_word(value)}" for key, value in traits.items()]
            if len(unnamed) > 1 and not run.model.name:
                marks = [f"run {unnamed.index(run.source) + 1}"]
                notes.append(
                    f"{name} ({marks[0]}) is {run.source.where}, which names no model and so has a "
                    "row of its own. Name it with the setting model_name."
                )
            names[run] = f"{name} ({', '.join(marks)})" if marks else name
    return names


def phrases(values: Mapping[str, object]) -> list[str]:
    """As in "budget 256"."""
    return [f"{name} {as_word(value)}" for name, value in values.items()]


def spellings(factor: str, value: object) -> list[str]:
    """The ways to write a value, from the shortest to the fullest."""
    if value is None and factor in SETTINGS:
        return [SETTINGS[factor].unset, "none"]
    if (
        isinstance(value, Content)
        and (name := value.name.removesuffix(f"@{value.identity}")) != value.name
    ):
        return [PurePath(name).stem, name, f"{name}@{value.identity[:4]}", value.name]
    if factor == "model":
        name, bracket, traits = str(value).partition(" (")
        folders = name.rstrip("/").split("/")
        ends = ("/".join(folders[start:]) for start in reversed(range(len(folders))))
        return [*(end + bracket + traits for end in ends), str(value)]
    return [as_word(value)]


def listed(given: str | Sequence[str]) -> list[str]:
    """The names in an option such as `--tasks X,Y`."""
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]


def natural_order(value: object) -> tuple[bool, list[tuple[str, float]]]:
    """A sort key under which 50 precedes 200, also inside a name, and an unset value comes last."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", as_word(value))
    return value is None, [(words, float(number or -1)) for words, number in parts]
