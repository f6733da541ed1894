"""Which of many runs may be ranked against each other, and which are averaged.

- Runs may be *ranked* if they have one protocol and asked the same questions. A table gives them
  one column. With `--rows setup`, the setups of one task are ranked too, if their questions and
  their scorer agree.
- They are *pooled* if, beyond that, they are of one model. They then differ only in their draw.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..messages import SeekqaError
from ..records.hashing import short_hash
from ..records.setting import UNKNOWN, Role
from ..records.setup import OUTSIDE, SETTINGS, names_of
from .comparing import WINDOW_SETTINGS, ask_same_questions
from .factors import Values
from .run import SavedRun

Setups = dict[SavedRun, Values]

NOTHING_TRIMMED = "any (nothing trimmed)"  # stands for a window that made no difference


def ranking_keys(runs: Sequence[SavedRun], swept: str | None) -> Setups:
    """A key for each of these runs of one task. Runs with equal keys may be ranked together."""
    setups = setups_of(runs, Role.MEASURED, Role.QUESTIONS, Role.ASKED)
    free = [swept] if swept else []
    if swept == "shots":
        free.append("train")  # Only a run with few-shot examples reads that file.
    return with_outside_runs_placed(without_idle_windows(setups, free), swept)


def study_keys(runs: Sequence[SavedRun]) -> Setups:
    """A key for each of these runs of a task and its variants, for ranking their setups.

    Runs with equal keys have the same questions and scorer. If a variant makes its own docs, only
    the samples can tell whether its questions and references are the same.
    """
    doc_makers = {_hash_of_parts(run, ["custom_dataset", "process_docs"]) for run in runs}
    keys = {}
    for run in runs:
        key = {name: run.setup[name] for name in ("split", *names_of(Role.QUESTIONS))}
        key["scorer"] = _hash_of_parts(
            run, ["process_results", "version", "metric_list", "cluster"]
        )
        if len(doc_makers) > 1:
            key["references"] = _hash_of_references(run)
        keys[run] = key
    return keys


def _hash_of_parts(run: SavedRun, parts: Sequence[str]) -> str:
    return short_hash([run.description.parts.get(part) for part in parts])


def _hash_of_references(run: SavedRun) -> str:
    try:
        questions = run.read_questions()
    except SeekqaError:
        return f"unknown, in {run.source.where}"
    return short_hash(
        sorted((question.id or "", question.doc["answers"]) for question in questions)
    )


def setups_of(runs: Sequence[SavedRun], *roles: Role) -> Setups:
    """Each run's values of the settings that have these roles."""
    names = [name for name in names_of(*roles) if name != "made_by"]  # A footnote says that.
    return {run: {name: run.setup[name] for name in names} for run in runs}


def without_idle_windows(setups: Mapping[SavedRun, Values], free: Collection[str]) -> Setups:
    """Put NOTHING_TRIMMED for a window that cut nothing, unless that window cut another run.

    So models with windows of 8,192 and 32,768 tokens that both read every paper whole agree. If a
    third is trimmed at 8,192, the first joins it, and the second stands alone. That third run may
    differ in the `free` settings, so that a sweep keeps one window.
    """
    if "window" in free:
        return dict(setups)

    def without_free(setup: Values) -> Values:
        return {name: value for name, value in setup.items() if name not in free}

    that_cut = [without_free(setup) for run, setup in setups.items() if not run.cut_nothing]
    idle = dict.fromkeys(WINDOW_SETTINGS, NOTHING_TRIMMED)
    return {
        run: setup if without_free(setup) in that_cut else setup | idle
        for run, setup in setups.items()
    }


def with_outside_runs_placed(setups: Mapping[SavedRun, Values], swept: str | None) -> Setups:
    """Fill in the unknown settings of users' own systems, so that they share a model's column."""
    placed = {run: dict(setup) for run, setup in setups.items()}
    for run, setup in placed.items():
        if not run.is_outside:
            continue
        peers = {other: setups[other] for other in setups if ask_same_questions(run, other)}
        for name, value in setup.items():
            if value is UNKNOWN and name != swept:
                setup[name] = _value_of_peers(name, peers)
    return placed


def _value_of_peers(name: str, peers: Mapping[SavedRun, Values]) -> Any:
    """The one value of a setting that all runs on the same questions have, or else UNKNOWN.

    It is UNKNOWN too if a heading would claim the value for a system that may not have it: if a
    table prints that value, or if the user has declared the setting for some replies and not
    others.
    """
    values = set()
    for run, setup in peers.items():
        if run.is_outside and setup[name] is UNKNOWN:
            continue
        if run.setup.made_by == OUTSIDE:
            return UNKNOWN
        values.add(setup[name])
    if len(values) != 1:
        return UNKNOWN
    value = values.pop()
    is_printed = SETTINGS[name].is_labelled and SETTINGS[name].is_set(value)
    return UNKNOWN if is_printed else value


class Pooled(NamedTuple):
    """One model's runs with one ranking key."""

    draws: list[SavedRun]  # the latest run of each draw, which are averaged
    replaced: dict[SavedRun, SavedRun]  # each other run, with the one that counts in its place


def pooled(runs: Sequence[SavedRun]) -> Pooled:
    """Sort one model's runs into those that count, and earlier repeats of them."""
    by_date = sorted(runs, key=lambda run: run.source.date)
    latest = {_draw_of(run): run for run in by_date}
    replaced = {run: latest[_draw_of(run)] for run in by_date if run not in latest.values()}
    return Pooled(list(latest.values()), replaced)


def _draw_of(run: SavedRun) -> object:
    if run.setup.sampling_seed is UNKNOWN and not run.is_outside:
        return run  # Sampling without a known seed is a new draw each time.
    return tuple(run.setup[name] for name in names_of(Role.DRAW))
