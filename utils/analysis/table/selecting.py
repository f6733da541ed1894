"""`--where`: leave runs out by their values, without moving files."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ...messages import SeekqaError
from ...records.setup import SETTINGS
from ...runs.run import Run
from ..names import listed, spellings

_FACTORS = ["model", "task", *SETTINGS]


def runs_where(runs: list[Run], conditions: str | Sequence[str] | None) -> list[Run]:
    """A condition is `factor=A,B` or `factor!=A,B`, and all must hold. A value may have a `*`."""
    text = ",".join(listed(conditions or []))
    kept = runs
    for condition in re.split(r",(?=\w+!?=)", text) if text else []:
        if not (found := re.fullmatch(r"(\w+)(!?)=(.+)", condition)) or found[1] not in _FACTORS:
            raise SeekqaError(
                f"--where {condition} is not valid. Give FACTOR=A,B or FACTOR!=A,B, where FACTOR "
                "is model, task or a setting such as context."
            )
        words = {run: spellings(found[1], _value(run, found[1])) for run in runs}
        matching = set()
        for pattern in listed(found[3]):
            own = {
                run
                for run in runs
                if any(word == pattern or fnmatchcase(word, pattern) for word in words[run])
            }
            if not own:
                held = ", ".join(dict.fromkeys(spelled[0] for spelled in words.values()))
                raise SeekqaError(
                    f"--where: no run has the {found[1]} {pattern}. They have: {held}."
                )
            matching |= own
        kept = [run for run in kept if (run in matching) != bool(found[2])]
    if not kept:
        raise SeekqaError(f"--where {text} leaves no run. Give fewer conditions.")
    return kept


def _value(run: Run, factor: str) -> object:
    return {"model": run.model.name_or_backend, "task": run.task}.get(factor) or run.setup[factor]
