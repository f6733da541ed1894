"""Name each run's model, so that two models never share a name."""

from collections import defaultdict
from collections.abc import Sequence

from ..runs.run import Run


def model_names(runs: Sequence[Run], notes: list[str]) -> dict[Run, str]:
    """A model's name, with the traits that tell it from other models of that name."""
    by_name = defaultdict(list)
    for run in runs:
        by_name[run.model.name_or_backend].append(run)
    names = {}
    for name, alike in by_name.items():
        differing = [
            key
            for key in alike[0].model.traits
            if key != "template" and len({run.model.traits.get(key) for run in alike} - {None}) > 1
        ]
        unnamed = list(dict.fromkeys(run.source for run in alike if not run.model.name))
        for run in alike:
            marks = [f"{key}={run.model.traits.get(key) or 'unknown'}" for key in differing]
            if len(unnamed) > 1 and not run.model.name:
                marks = [f"run {unnamed.index(run.source) + 1}"]
                notes.append(
                    f"{name} ({marks[0]}) is {run.source.where}, which names no model and so has a "
                    "row of its own. Name it with the setting model_name."
                )
            names[run] = f"{name} ({', '.join(marks)})" if marks else name
    return names


def listed(given: str | Sequence[str]) -> list[str]:
    """The names in an option such as `--tasks X,Y`."""
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
