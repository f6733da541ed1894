"""The rules for comparing two runs. Every command asks here.

Two runs may be *paired* if they read the same records and have a metric in common. They have one
*protocol* if their task's definition, their split and their settings agree too.
"""

from typing import Any, NamedTuple

from ..messages import SeekqaError
from ..protocols.abstention import PRECISION
from ..protocols.scoring import Metric
from ..records.setting import UNKNOWN, Role
from ..records.setup import SETTINGS, names_of
from .metrics import IncomparableError, is_mean, metrics_of
from .run import SavedRun

WINDOW_SETTINGS = ("window", "trim")

Differences = dict[str, tuple[Any, Any]]  # by the name of a setting, its value in each of two runs


def differences(a: SavedRun, b: SavedRun) -> Differences:
    """The settings of protocol and draw in which two runs differ."""
    found = {
        name: (a.setup[name], b.setup[name])
        for name in _settings_to_compare(a, b)
        if _differ_in(name, a, b)
    }
    if not found and has_other_prompts(a, b):
        return {"prompts": (a.setup.prompts, b.setup.prompts)}
    shows = (a.description.shows, b.description.shows)
    if a.task != b.task and shows[0] != shows[1] and "definition" in found:
        del found["definition"]  # What each task shows says more than two hashes do.
        return {"shows": shows} | found
    return found


def _settings_to_compare(a: SavedRun, b: SavedRun) -> list[str]:
    """The names of the settings that could make a difference between these two runs."""
    ignored = set()
    if a.task != b.task:
        ignored.add("version")
    if a.cut_nothing and b.cut_nothing:
        ignored.update(WINDOW_SETTINGS)
    names = names_of(Role.MEASURED, Role.ASKED, Role.DRAW)
    # Two models may each count a budget with their own tokenizer, but one model may not.
    if a.model.name == b.model.name and a.setup.budget_tokenizer and b.setup.budget_tokenizer:
        names.append("budget_tokenizer")
    return [name for name in names if name not in ignored]


def _differ_in(name: str, a: SavedRun, b: SavedRun) -> bool:
    """Whether the two runs differ in this setting, as far as that is known."""
    setting = SETTINGS[name]
    values = {a.setup[name], b.setup[name]}
    # Of a run that the pack did not make, most settings are unknown, and a note says so once.
    has_foreign_run = any(run.is_outside or run.setup.origin is UNKNOWN for run in (a, b))
    if UNKNOWN in values and has_foreign_run:
        return setting.is_labelled and any(setting.is_set(value) for value in values)
    # A task that takes no `context` does not differ in it from one that has the default.
    if setting.signed != "always" and values == {None, setting.default}:
        return False
    return len(values) > 1


def has_other_prompts(a: SavedRun, b: SavedRun) -> bool:
    """Whether the prompts differ, and neither the questions nor the models explain that."""
    first = a.setup
    second = b.setup
    are_known = first.prompts is not None and second.prompts is not None
    if not are_known or first.prompts == second.prompts or not ask_same_questions(a, b):
        return False
    if a.model == b.model and all(first[name] == second[name] for name in names_of(Role.MODEL)):
        return True
    # Two models get other prompts by their templates, tokenizers, windows or own answers.
    if first.template != second.template or first.budget_tokenizer != second.budget_tokenizer:
        return False
    return a.cut_nothing and b.cut_nothing and not first.own_history


def ask_same_questions(a: SavedRun, b: SavedRun) -> bool:
    return all(a.setup[name] == b.setup[name] for name in names_of(Role.QUESTIONS))


def is_same_protocol(a: SavedRun, b: SavedRun) -> bool:
    may_differ = set(names_of(Role.DRAW))
    if a.setup.own_history:  # Other replies then make other prompts.
        may_differ.add("prompts")
    return differences(a, b).keys() <= may_differ


class CommonMetric(NamedTuple):
    """The metric on which two runs are paired."""

    name: str
    formula: Metric | None  # None if only the logged values can be compared


def common_metric(a: SavedRun, b: SavedRun, wanted: str | None = None) -> CommonMetric:
    """The `wanted` metric, or else the first that both runs have, or else their data set's."""
    first = a.description
    second = b.description
    if first.corpus != second.corpus:
        raise IncomparableError(
            f"{a.task} and {b.task} are on different data sets, so they have no shared questions. "
            "Pick two QASPER tasks or two QuAC tasks."
        )
    of_data_set = first.scoring.common_metric
    if wanted and (of_data_set is None or wanted != of_data_set.name):
        _require_in_both(a, b, wanted)
        return _logged_metric(a, b, wanted)

    # Two of the pack's scorers may have different formulas under one name.
    has_two_formulas = first.packs_scorer and second.packs_scorer and first.scorer != second.scorer
    has_stock_task = first.per_annotation or second.per_annotation
    if not (wanted or has_two_formulas or has_stock_task):
        for name in first.averaged:
            if name in second.averaged:
                return _logged_metric(a, b, name)

    if of_data_set is None or of_data_set != second.scoring.common_metric:
        raise IncomparableError(
            f"{a.task} and {b.task} have no metric in common, so nothing can be subtracted."
        )
    return CommonMetric(of_data_set.name, of_data_set)


def _require_in_both(a: SavedRun, b: SavedRun, wanted: str) -> None:
    """Raise an error unless both runs have the wanted metric for each question."""
    # Each side's precision is a mean over other questions: those on which it abstained.
    in_both = [
        name
        for name in metrics_of(a)
        if name in metrics_of(b) and is_mean(a, name) and is_mean(b, name) and name != PRECISION
    ]
    if wanted not in in_both:
        raise IncomparableError(
            f"{a.task} and {b.task} cannot be paired on {wanted}. Use: {', '.join(in_both)}."
        )


def _logged_metric(a: SavedRun, b: SavedRun, name: str) -> CommonMetric:
    """A metric that both runs have, with its formula if it is the main one of a shared scorer."""
    formula = a.description.scoring.metric
    if formula and formula.name == name and a.description.scorer == b.description.scorer:
        return CommonMetric(name, formula)
    return CommonMetric(name, None)


def require_same_records(a: SavedRun, b: SavedRun) -> None:
    """Raise an error if the runs read different data. Stock lm-eval records none, and so passes."""
    first = a.setup
    second = b.setup
    if not (first.data and second.data) or first.data == second.data:
        return
    # Within one results file, the other pairs of its tasks can still be compared.
    error = IncomparableError if a.source is b.source else SeekqaError
    raise error(
        f"{a.task} in {a.source.where} and {b.task} in {b.source.where} ran on different data "
        f"({first.split}, hash {first.data}, and {second.split}, hash {second.data}). Run both "
        "with the same `data` and `split`."
    )


def scored_alike(a: SavedRun, b: SavedRun) -> bool:
    """Whether the values that the two runs logged come from one formula."""
    return all(
        a.description.parts.get(part) == b.description.parts.get(part)
        for part in ("process_results", "version")
    )
