"""The rules for comparing runs. Every command asks here.

- Two runs may be *paired* if they read the same records and have a metric in common.
- They have one *protocol* if their task definition, split and setup agree too.
- They may be *ranked* if they also asked the same questions. A table gives them one column.
  With `--rows setup`, setups of one task are ranked too, if their questions and scorer agree.
- They are *pooled* if, beyond that, they are of one model. They then differ only in their draw.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..messages import SeekqaError
from ..protocols.scoring import Metric
from ..records.hashing import digest
from ..records.setting import UNKNOWN, Role
from ..records.setup import SETTINGS, names_of
from .run import IncomparableError, SavedRun, is_mean, metrics_of

Values = dict[str, Any]  # by the name of a setting

NOTHING_TRIMMED = "any (nothing trimmed)"  # stands for a window that made no difference
WINDOW = ("window", "trim")
# Like the settings that are declared as followers, these mostly follow from other things.
_FOLLOWERS = {"weights", "commit", "answered", "served", "references"} | {
    name for name, setting in SETTINGS.items() if setting.is_follower
}


def differences(a: SavedRun, b: SavedRun) -> dict[str, tuple[Any, Any]]:
    """The settings of protocol and draw in which two runs differ, with each run's value."""
    names = names_of(Role.MEASURED, Role.ASKED, Role.DRAW)
    ignored = set() if a.task == b.task else {"version"}
    if a.cut_nothing and b.cut_nothing:
        ignored.update(WINDOW)
    if a.model.name == b.model.name and a.setup.budget_tokenizer and b.setup.budget_tokenizer:
        names.append("budget_tokenizer")  # two models may each count with their own
    found = {
        name: (a.setup[name], b.setup[name])
        for name in names
        if name not in ignored and _differ(name, a, b)
    }
    if not found and has_other_prompts(a, b):
        return {"prompts": (a.setup.prompts, b.setup.prompts)}
    shows = (a.description.shows, b.description.shows)
    if a.task != b.task and shows[0] != shows[1] and "definition" in found:
        del found["definition"]  # what each shows says more than two hashes
        return {"shows": shows} | found
    return found


def has_other_prompts(a: SavedRun, b: SavedRun) -> bool:
    """Whether the prompts differ, and neither the questions nor the models explain that."""
    first, second = a.setup, b.setup
    if len({first.prompts, second.prompts} - {None}) < 2 or not _ask_alike(a, b):
        return False
    if a.model == b.model and all(first[name] == second[name] for name in names_of(Role.MODEL)):
        return True
    alike = (first.template, first.budget_tokenizer) == (second.template, second.budget_tokenizer)
    return alike and a.cut_nothing and b.cut_nothing and not first.own_history


def _differ(name: str, a: SavedRun, b: SavedRun) -> bool:
    setting, values = SETTINGS[name], {a.setup[name], b.setup[name]}
    # Of a run that the pack did not make, most settings are unknown, and a note says so once.
    if UNKNOWN in values and any(run.is_outside or not run.setup.origin for run in (a, b)):
        return setting.is_labelled and any(map(setting.is_set, values))
    # A task that takes no `context` does not differ in it from one that has the default.
    return len(values) > 1 and (setting.signed == "always" or values != {None, setting.default})


def is_same_protocol(a: SavedRun, b: SavedRun) -> bool:
    # A model's own history makes other prompts of other replies.
    free = [*names_of(Role.DRAW), *["prompts"] * bool(a.setup.own_history)]
    return differences(a, b).keys() <= set(free)


def factors(setups: Sequence[Values], swept: str | None = None) -> list[str]:
    """The settings that tell these setups apart, other than the swept one."""
    names = [name for name in setups[0] if name != swept]

    def varies(name: str) -> bool:
        values = {setup[name] for setup in setups}
        is_labelled = name in SETTINGS and SETTINGS[name].is_labelled
        return len(values if is_labelled else values - {UNKNOWN}) > 1

    def kinds(*chosen: str) -> int:
        return len({(setup.get(swept or ""), *map(setup.get, chosen)) for setup in setups})

    found = [name for name in names if name not in _FOLLOWERS and varies(name)]
    for name in names:
        if kinds(*found, name) > kinds(*found):
            found.append(name)
    return found


def model_factors(runs: Sequence[SavedRun], swept: str | None = None) -> dict[SavedRun, Values]:
    """For runs of one model name: each run's values of the traits that tell models apart.

    A trait that one run does not record tells nothing, or no older run would share a row.
    """
    settings, traits = names_of(Role.MODEL), {}
    for run in runs:
        # Nor does a template or a tokenizer, where a run used none.
        own = {name: run.setup[name] or UNKNOWN for name in settings if name in _FOLLOWERS}
        traits[run] = {name: run.setup[name] for name in settings} | {**run.model.traits, **own}

    def tells(name: str, among_equal: Collection[str]) -> bool:
        seen = defaultdict(set)
        for own in traits.values():
            seen[tuple(map(own.get, among_equal))].add(own.get(name))
        return any(len(values - {UNKNOWN}) > 1 for values in seen.values())

    names = list(dict.fromkeys(name for own in traits.values() for name in own))
    fixed = [swept] if swept in names else []
    found = [name for name in names if name not in _FOLLOWERS and tells(name, fixed)]
    for name in ("weights", "commit", "answered", "served", *settings):
        if tells(name, [*fixed, *found]):
            found.append(name)
    return {
        run: {name: own.get(name) for name in found if own.get(name) or name not in _FOLLOWERS}
        for run, own in traits.items()
    }


def setups_of(runs: Sequence[SavedRun], *roles: Role) -> dict[SavedRun, Values]:
    """Each run's values of the settings that have these roles."""
    names = [name for name in names_of(*roles) if name != "made_by"]  # a caution says that
    return {run: {name: run.setup[name] for name in names} for run in runs}


def without_idle_windows(
    setups: Mapping[SavedRun, Values], free: Collection[str]
) -> dict[SavedRun, Values]:
    """A window that cut nothing does not count, unless another run was cut in the same setup.

    So models with windows of 8,192 and 32,768 tokens that both read every paper whole agree. If a
    third is trimmed at 8,192, the first joins it, and the second stands alone. The other run may
    differ in the `free` settings, so that a sweep keeps one window.
    """
    blank, idle = dict.fromkeys(free), dict.fromkeys(WINDOW, NOTHING_TRIMMED)
    cutting = [setup | blank for run, setup in setups.items() if not run.cut_nothing]
    return {
        run: setup if "window" in free or setup | blank in cutting else setup | idle
        for run, setup in setups.items()
    }


def with_outside_runs_placed(
    setups: Mapping[SavedRun, Values], swept: str | None
) -> dict[SavedRun, Values]:
    """Let outside runs stand beside lm-eval's, where no heading would then claim a value for them.

    An unknown setting takes the value that all of lm-eval's runs on the same questions have. It
    stays unknown if they differ in it, if a table would print it, or if an outside run declares it.
    """

    def placed(run: SavedRun, name: str) -> Any:
        peers = {other: setups[other][name] for other in setups if _ask_alike(run, other)}
        inside = {value for other, value in peers.items() if not other.is_outside}
        declared = {value for other, value in peers.items() if other.is_outside} - {UNKNOWN}
        is_printed = SETTINGS[name].is_labelled and any(map(SETTINGS[name].is_set, inside))
        is_open = len(inside) != 1 or declared or is_printed or name == swept
        return UNKNOWN if is_open else inside.pop()

    return {
        run: {
            name: placed(run, name) if run.is_outside and value is UNKNOWN else value
            for name, value in setup.items()
        }
        for run, setup in setups.items()
    }


def _ask_alike(a: SavedRun, b: SavedRun) -> bool:
    return all(a.setup[name] == b.setup[name] for name in names_of(Role.QUESTIONS))


def common_metric(a: SavedRun, b: SavedRun, wanted: str | None = None) -> tuple[str, Metric | None]:
    """The metric on which two runs are paired: its name, and its formula if the pack has one."""
    first, second = a.description, b.description
    if first.corpus != second.corpus:
        raise IncomparableError(
            f"{a.task} and {b.task} are on different data sets, so they have no shared questions. "
            "Pick two QASPER tasks or two QuAC tasks."
        )
    if wanted and wanted != getattr(first.scoring.common_metric, "name", None):
        if not all(wanted in metrics_of(run) and is_mean(run, wanted) for run in (a, b)):
            both = ", ".join(
                name for name in metrics_of(a) if name in metrics_of(b) and is_mean(a, name)
            )
            raise IncomparableError(
                f"{a.task} and {b.task} cannot be paired on {wanted}. Use: {both}."
            )
        own = first.scoring.metric
        return wanted, own if own and own.name == wanted and first.scorer == second.scorer else None
    by_values = not wanted and (
        first.scorer == second.scorer or not (first.packs_scorer and second.packs_scorer)
    )
    if by_values and not (first.per_annotation or second.per_annotation):
        for name in first.averaged:
            if name in second.averaged:
                metric = first.scoring.metric if first.scorer == second.scorer else None
                return name, metric if metric and metric.name == name else None
    if (metric := first.scoring.common_metric) and metric == second.scoring.common_metric:
        return metric.name, metric
    raise IncomparableError(
        f"{a.task} and {b.task} have no metric in common, so nothing can be subtracted."
    )


def require_same_records(a: SavedRun, b: SavedRun) -> None:
    """A stock run does not record its data, so it passes."""
    first, second = a.setup, b.setup
    if first.data and second.data and first.data != second.data:
        # Within one results file, the other pairs of its tasks can still be compared.
        raise (IncomparableError if a.source is b.source else SeekqaError)(
            f"{a.task} in {a.source.where} and {b.task} in {b.source.where} ran on different data "
            f"({first.split}, hash {first.data}, and {second.split}, hash "
            f"{second.data}). Run both with the same `data` and `split`."
        )


def scored_alike(a: SavedRun, b: SavedRun) -> bool:
    """Whether the values that the two runs logged come from one formula."""
    first, second = a.description.parts, b.description.parts
    return all(first.get(key) == second.get(key) for key in ("process_results", "version"))


def ranking_keys(runs: Sequence[SavedRun], swept: str | None) -> dict[SavedRun, Values]:
    """For runs of one task: those with equal keys may be ranked against each other."""
    setups = setups_of(runs, Role.MEASURED, Role.QUESTIONS, Role.ASKED)
    free = ["shots", "train"] if swept == "shots" else [swept] if swept else []  # shots read train
    return with_outside_runs_placed(without_idle_windows(setups, free), swept)


def study_keys(runs: Sequence[SavedRun]) -> dict[SavedRun, Values]:
    """For runs of a task and its variants: setups with equal keys may be ranked.

    That needs the same questions and scorer. If a variant makes its own docs, only the samples can
    tell whether its questions and references are the same.
    """

    def parts(run: SavedRun, names: Sequence[str]) -> str:
        return str(digest([run.description.parts.get(name) for name in names]))

    own_docs = len({parts(run, ["custom_dataset", "process_docs"]) for run in runs}) > 1
    return {
        run: {name: run.setup[name] for name in ("split", *names_of(Role.QUESTIONS))}
        | {"scorer": parts(run, ["process_results", "version", "metric_list", "cluster"])}
        | ({"references": _questions_hash(run)} if own_docs else {})
        for run in runs
    }


def _questions_hash(run: SavedRun) -> str:
    try:
        return str(
            digest(sorted((item.id or "", item.doc["answers"]) for item in run.read_questions()))
        )
    except SeekqaError:
        return f"unknown, in {run.source.where}"


def pooled(runs: Sequence[SavedRun]) -> tuple[list[SavedRun], list[tuple[SavedRun, SavedRun]]]:
    """Of one model's runs with one ranking key: the latest of each draw, and each repeat.

    A repeat is given with the later run that takes its place.
    """
    latest: dict[object, SavedRun] = {}
    repeats = []
    for run in sorted(runs, key=lambda run: run.source.date):
        # Sampling without a known seed is a new draw each time.
        is_new = run.setup.sampling_seed is UNKNOWN and not run.is_outside
        key = run if is_new else tuple(run.setup[name] for name in names_of(Role.DRAW))
        if earlier := latest.get(key):
            repeats.append((earlier, run))
        latest[key] = run
    return list(latest.values()), repeats
