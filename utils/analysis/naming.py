"""What tells runs apart, in words. The table, the diff and the page all take it from here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..records.setting import as_word
from ..saved.comparing import Differences, differences, has_other_prompts
from ..saved.factors import Values, model_factors
from ..saved.run import SavedRun
from .wording import phrases

_OF_THE_PROTOCOL = {"version", "definition", "split"}
_IN_A_MODELS_NAME = {"budget_tokenizer", "prompts"}
PROTOCOL = "protocol"


@dataclass(frozen=True)
class ModelName:
    """A model's name, with what tells it from the other models of that name."""

    name: str
    traits: Values
    asked_as: Sequence[str] = ()  # the names by which it was asked for, if it answered to another
    number: int | None = None  # which of several runs it is, if none of them names a model
    prompts: str | None = None  # their hash, if it has other prompts than a run that is alike

    def __str__(self) -> str:
        marks = []
        if self.number:
            marks.append(f"run {self.number}")
        else:
            if self.asked_as:
                marks.append(f"asked as {' and '.join(self.asked_as)}")
            marks += [f"{trait}={as_word(value)}" for trait, value in self.traits.items()]
        if self.prompts:
            marks.append(f"prompts={self.prompts}")
        return f"{self.name} ({', '.join(marks)})" if marks else self.name


def model_names(
    runs: Sequence[SavedRun], notes: list[str], swept: str | None = None
) -> dict[SavedRun, str]:
    """Each run's model, as a table names it. `notes` gets a line for each run that names none.

    The `swept` setting is no part of a name, since it has the table's columns.
    """
    names = _model_names(runs, swept)
    for run, name in names.items():
        if name.number:
            notes.append(
                f"{name.name} (run {name.number}) is {run.source.where}, which names no model and "
                "so has a row of its own. Name it with the setting model_name."
            )
    return {run: str(name) for run, name in names.items()}


def _model_names(runs: Sequence[SavedRun], swept: str | None) -> dict[SavedRun, ModelName]:
    """Each run's model, with what tells it from the others among these runs that have its name."""
    namesakes = defaultdict(list)
    for run in runs:
        namesakes[_plain_name(run, runs, swept)].append(run)

    names = {}
    for plain_name, alike in namesakes.items():
        asked_as = sorted({run.model.asked_as for run in alike if run.model.asked_as})
        unnamed = list(dict.fromkeys(run.source for run in alike if not run.model.name))
        for run, traits in model_factors(alike, swept).items():
            name = ModelName(plain_name, traits, asked_as)
            if len(unnamed) > 1 and not run.model.name:
                name = replace(name, number=unnamed.index(run.source) + 1)
            if any(_differ_only_in_prompts(run, other) for other in runs):
                name = replace(name, prompts=str(run.setup.prompts))
            names[run] = name
    return names


def _plain_name(run: SavedRun, runs: Sequence[SavedRun], swept: str | None) -> str:
    """The model's name without any trait.

    A run asked as "gpt-4o" and one asked as "gpt-4o-2024-08-06" both get the shorter name, if the
    server gave the same name for both.
    """
    name = run.model.name_or_backend
    aliases = [other.model.name or name for other in runs if _have_one_answerer(run, other)]
    name = min(aliases, key=len, default=name)
    if swept == "step":  # Its checkpoints are then one model, whatever their revisions.
        return name.removesuffix(f"@{run.model.traits.get('revision')}")
    return name


def _have_one_answerer(a: SavedRun, b: SavedRun) -> bool:
    """Whether a server gave the same name for both runs' model.

    The user's own `model_name` overrules that, since two servers may both say "model.gguf".
    """
    if a.setup.model_name or b.setup.model_name:
        return False
    answered = a.model.traits.get("answered")
    return bool(answered) and answered == b.model.traits.get("answered")


def _differ_only_in_prompts(a: SavedRun, b: SavedRun) -> bool:
    # The quick test comes first, since this is asked for every two runs.
    return a.task == b.task and has_other_prompts(a, b) and "prompts" in differences(a, b)


@dataclass(frozen=True)
class Contrast:
    """What tells two runs apart."""

    models: tuple[str, str]  # as a table of the two would name them
    labels: tuple[str, str]  # each run's task, followed by all else that tells it from the other
    settings: Differences
    # In short: "model" or a trait such as "step", and then "protocol" or the settings' names.
    factors: list[str]


def contrast(a: SavedRun, b: SavedRun) -> Contrast:
    """Find and word what tells two runs apart."""
    if a.model.name and b.model.name:
        names = _model_names([a, b], swept=None)
    else:  # Nothing says whether runs that name no model are of one model.
        names = {run: ModelName(run.model.name_or_backend, traits={}) for run in (a, b)}
    models = (str(names[a]), str(names[b]))

    settings = differences(a, b)
    factors = _factors_of_models(names[a], names[b])
    if a.task != b.task or settings.keys() & _OF_THE_PROTOCOL:
        factors.append(PROTOCOL)
    else:
        factors += [name for name in settings if name not in factors]

    def label(side: int, run: SavedRun) -> str:
        marks = [models[side]] if models[0] != models[1] else []
        if a.task == b.task:
            shown = [name for name in settings if name not in _IN_A_MODELS_NAME]
            marks += phrases({name: settings[name][side] for name in shown})
            marks = marks or [f"run {'AB'[side]}"]
        return ", ".join([run.task, *marks])

    return Contrast(models, (label(0, a), label(1, b)), settings, factors)


def _factors_of_models(first: ModelName, second: ModelName) -> list[str]:
    if first.name != second.name:
        return ["model"]
    traits = first.traits | second.traits
    return [trait for trait in traits if first.traits.get(trait) != second.traits.get(trait)]
