"""A run's setup, with each setting declared once.

The `--metadata` keys, the commands' flags, the signature, the label, `--by` and the columns of
`seekqa.questions` all follow from these declarations.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from functools import partial
from typing import Any, Literal, NamedTuple

from ..messages import SeekqaError
from .description import digest

OWN_NAMES = "For metadata of your own, start the name with `user_`: no setting will ever do so."


class _Unknown(Enum):
    UNKNOWN = auto()

    def __bool__(self) -> bool:
        return False


# What a saved run does not tell. It is neither a setting's default nor None, which means "unset".
UNKNOWN: Any = _Unknown.UNKNOWN


class Role(Enum):
    """What a setting says about a run. It decides what follows when two runs differ in it."""

    MODEL = auto()  # which model answered: another row of a table
    MEASURED = auto()  # which task and split: another protocol
    QUESTIONS = auto()  # which data, and which part of it: another column
    ASKED = auto()  # how the model was asked: another protocol
    DRAW = auto()  # which random draw: such runs are averaged
    FACT = auto()  # recorded, but it parts no two runs


@dataclass(frozen=True)
class Content:
    """A file or a tokenizer. Two are equal if their contents are, whatever they are called."""

    identity: str
    name: str = field(compare=False)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def hashed(cls, name: str, sha256: str) -> "Content":
        safe = "".join(char if char.isprintable() and char != "|" else "_" for char in name)
        return cls(sha256[:12], f"{safe}@{sha256[:12]}")


def content(name: str, value: object) -> Content:
    hashed = re.fullmatch(r".*@([0-9a-f]{12})", str(value))
    return Content(hashed[1] if hashed else str(value), str(value))


def flag(name: str, value: object) -> bool:
    if (word := str(value).lower()) not in ("true", "yes", "false", "no"):
        raise SeekqaError(f"{name}={value} is not valid. Use true or false.")
    return word in ("true", "yes")


def whole_number(name: str, value: object) -> int:
    # lm-eval's parser reads a negative number as a float.
    if found := re.fullmatch(r"(-?\d+)(\.0)?", str(value)):
        return int(found[1])
    raise SeekqaError(f"{name}={value} is not valid. Give a whole number.")


def at_least(least: int) -> Callable[[str, object], int]:
    def check(name: str, value: object) -> int:
        if (count := whole_number(name, value)) < least:
            raise SeekqaError(f"{name}={count} is not valid. Give {least} or more.")
        return count

    return check


positive = at_least(1)


@dataclass(frozen=True)
class Setting:
    role: Role
    help: str
    check: Callable[[str, object], Any] = lambda name, value: str(value)  # makes a typed value
    default: Any = None
    signed: Literal["always", "if set", "never"] = "if set"
    is_labelled: bool = False  # If true, a value other than the default stands beside the score.
    unset: str = "none"  # what a table prints for None
    is_follower: bool = False  # If true, it mostly follows from others, and is named only if not.

    @property
    def is_number(self) -> bool:
        return self.check.__annotations__.get("return") is int

    def is_set(self, value: object) -> bool:
        return value not in (None, UNKNOWN, self.default)

    def read(self, name: str, value: object) -> Any:
        """The typed value. A signed setting takes "none" back, as the signature spells it."""
        is_none = value is None or (str(value).lower() == "none" and self.signed != "never")
        if is_none and name != "trim":  # for which "none" is one of the choices
            return None
        return self.check(name, value)


def as_word(value: object) -> str:
    """A value as it is printed."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else "unknown" if value is UNKNOWN else str(value)


PAPER, ORACLE = Content("paper", "paper"), Content("evidence", "evidence")
OUTSIDE = "outside"
_GIVEN = {"split", "stop_seed", "window", "trim", "own_history", "model_name", "step"}
_GIVEN |= {"ignore_faults", "clusters"}


class Share(NamedTuple):
    """lm-eval's own qasper tasks count a question once for each annotator."""

    asked: int
    total: int

    def __str__(self) -> str:
        return f"{self.asked}/{self.total}"


def _share(name: str, value: object) -> Share:
    return Share(*map(int, str(value).split("/")))


def _side(name: str, value: object) -> str:
    # lm-eval's parser may turn `trim=none` into Python's None.
    if (word := str(value).lower()) not in ("end", "start", "middle", "none"):
        raise SeekqaError(f"{name}={value} is not valid. Use one of: end, start, middle, none.")
    return word


def _location(name: str, value: object) -> str:
    remedy = "Give 'sample', a folder or a file, or leave it unset for the official data."
    # A folder named 2024 arrives as a number.
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or value == "":
        raise SeekqaError(f"data={value!r} is not valid. {remedy}")
    if "://" in str(value):  # not echoed: a URL may hold a credential
        raise SeekqaError(f"The data setting is a URL; download the file first. {remedy}")
    return str(value)


def _setting(*arguments: Any, **options: Any) -> Any:
    setting = Setting(*arguments, **options)
    return field(default=setting.default, metadata={"setting": setting})


_always, _unsigned = partial(_setting, signed="always"), partial(_setting, signed="never")
_studied = partial(_setting, Role.ASKED, is_labelled=True)


@dataclass(frozen=True)
class Setup:
    """The fields are in the signature's order. In a saved run, any of them may be `UNKNOWN`."""

    version: str | None = _always(Role.MEASURED, "the task's version")
    data: Content | None = _always(Role.QUESTIONS, "the evaluated file", content, is_follower=True)
    train: Content | None = _always(Role.ASKED, "the file of shots", content, is_follower=True)
    origin: str | None = _always(Role.FACT, "official, unofficial or sample data")
    docs: Share | None = _always(Role.QUESTIONS, "the questions asked", _share, is_follower=True)
    stop_seed: int | None = _always(Role.DRAW, "chooses the turn that quac asks", whole_number, 0)
    shots: int | None = _always(Role.ASKED, "the number of shots", whole_number)
    shot_seed: int | None = _always(Role.DRAW, "chooses the shots", whole_number)
    window: int | None = _always(Role.ASKED, "the most tokens of prompt and reply", positive)
    trim: str = _always(Role.ASKED, "what a long context loses", _side, "end", is_follower=True)
    chat: str | None = _always(Role.ASKED, "no, yes, or multiturn if shots are separate turns")
    system: str | None = _always(Role.ASKED, "a hash of the system instruction")
    max_gen_toks: int | None = _always(Role.ASKED, "the most tokens of a reply", whole_number)
    gen_overrides: str | None = _always(Role.ASKED, "a hash of other changes by --gen_kwargs")
    definition: str | None = _always(Role.MEASURED, "a hash of the YAML", is_follower=True)
    split: str | None = _always(Role.MEASURED, "validation (the default), test or train")
    backend_cuts: str | None = _always(Role.FACT, "whether the backend may cut a prompt")
    forced: str | None = _setting(Role.ASKED, "what the backend did otherwise than it was asked")
    think_end_token: str | None = _setting(Role.ASKED, "a hash of the text that ends reasoning")
    enable_thinking: bool | None = _setting(Role.ASKED, "the chat template's switch", flag)
    template_args: str | None = _setting(Role.ASKED, "a hash of the template's other arguments")
    template: str | None = _setting(Role.MODEL, "a hash of the chat template", is_follower=True)
    sampling: bool | None = _setting(Role.ASKED, "whether the backend samples", flag)
    sampling_seed: str | None = _setting(Role.DRAW, "the seeds on which sampling may depend")
    bos: int | None = _setting(Role.ASKED, "an unusual number of BOS tokens", whole_number)
    context: Content | None = _studied(
        "what qasper_full shows: paper, title, abstract, evidence, bm25 or a file", content, PAPER
    )
    questions: Content | None = _studied("a file of rewritten questions", content, unset="original")
    top_passages: int | None = _studied("the most passages of a ranking", positive, unset="all")
    history_turns: int | None = _studied("the most earlier turns", at_least(0), unset="all")
    budget: int | None = _studied("the most tokens of a context", positive)
    budget_tokenizer: Content | None = _setting(
        Role.MODEL, "the tokenizer that counted the budget", content, is_follower=True
    )
    made_by: str = _setting(Role.ASKED, f"lm-eval or {OUTSIDE}", default="lm-eval")
    clusters: int | None = _setting(Role.FACT, "ask only N papers or dialogues", positive)
    corrected: str | None = _setting(Role.FACT, "what the pack changed to keep to the protocol")
    prompts: str | None = _setting(Role.FACT, "a hash of the prompts that were sent")
    seekqa: str | None = _setting(Role.FACT, "the version of seekqa that made the run")
    doc_choice: str = _unsigned(Role.QUESTIONS, "which were asked", default="all", is_follower=True)
    # The definition's hash covers it.
    own_history: bool = _unsigned(Role.MEASURED, "use the model's answers as history", flag, False)
    location: str | None = _unsigned(
        Role.FACT,
        "sample, a folder or a file (default: SEEKQA_DATA, or the official files)",
        _location,
    )
    ignore_faults: bool = _unsigned(Role.FACT, "go on despite a fault of the setup", flag, False)
    model_name: str | None = _unsigned(Role.FACT, "names the model in tables")
    step: str | None = _unsigned(Role.MODEL, "a label for a checkpoint")

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Setup":
        """What the user asked for. A run replaces these values with those that are in force."""
        if metadata.get("data") is None:
            metadata = {**metadata, "data": os.environ.get("SEEKQA_DATA") or None}
        given = {key: name for key, name in NAMES_BY_KEY.items() if key in metadata}
        try:
            values = {name: SETTINGS[name].read(key, metadata[key]) for key, name in given.items()}
        except SeekqaError as error:
            raise SeekqaError(f"{error} {OWN_NAMES}") from None
        return cls(**{name: value for name, value in values.items() if value is not None})

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @property
    def is_partial(self) -> bool:
        # Stock lm-eval counts no question under --predict_only.
        return bool(self.docs and self.docs.asked and self.docs.asked != self.docs.total)

    @property
    def labelled(self) -> dict[str, Any]:
        """The settings that must stand beside a score."""
        names = (name for name, setting in SETTINGS.items() if setting.is_labelled)
        return {name: self[name] for name in names if SETTINGS[name].is_set(self[name])}

    @property
    def label(self) -> str:
        oracle = " (the oracle: uses gold evidence)"
        return ", ".join(
            f"{name} {as_word(value)}{oracle if value == ORACLE else ''}"
            for name, value in self.labelled.items()
        )


SETTINGS: dict[str, Setting] = {item.name: item.metadata["setting"] for item in fields(Setup)}
# What a user gives in --metadata. The run finds out the others.
NAMES_BY_KEY = {"data": "location"} | {
    name: name for name, setting in SETTINGS.items() if setting.is_labelled or name in _GIVEN
}


def names_of(*roles: Role) -> list[str]:
    return [name for name, setting in SETTINGS.items() if setting.role in roles]


# What the pack cannot know of replies that were made outside lm-eval, unless the user says.
UNKNOWN_OUTSIDE = set(names_of(Role.ASKED, Role.DRAW)) - {"made_by", "stop_seed"}


def refuse_slips(metadata: Mapping[str, Any]) -> None:
    """lm-eval mixes the model args into the metadata, so only a near miss of a setting is wrong."""

    def without_one_letter(word: str) -> set[str]:
        return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}

    known = [*NAMES_BY_KEY, "tokenizer", "max_length", "think_end_token"]
    for key in map(str, metadata.keys() - {*known, "stop", "date", "temp"}):
        for name in known:
            if without_one_letter(key.lower()) & without_one_letter(name):
                raise SeekqaError(f"{key} is not a setting. Did you mean {name}? {OWN_NAMES}")


def chat_mode(has_template: object, is_multiturn: object, shots: int | None) -> str:
    return "no" if not has_template else "multiturn" if is_multiturn and shots else "yes"


def generation_settings(sent: Mapping[str, Any], protocol: Mapping[str, Any]) -> dict[str, Any]:
    """From the generation arguments that were sent, and those of the task's YAML."""
    changed = {key: sent[key] for key in sent if sent[key] != protocol.get(key)}
    changed.pop("max_gen_toks", None)
    return {"max_gen_toks": sent.get("max_gen_toks"), "gen_overrides": digest(changed)}


def signature(task: str, *draws: Setup) -> str:
    """One line that says how a score was made. For a mean over draws, it lists their values."""
    shown = (name for name in SETTINGS if any(_is_signed(name, setup) for setup in draws))
    return "|".join([task, *(f"{name}:{joined_words(name, draws)}" for name in shown)])


def joined_words(name: str, draws: Iterable[Setup]) -> str:
    return ",".join(dict.fromkeys(as_word(setup[name]) for setup in draws))


def _is_signed(name: str, setup: Setup) -> bool:
    setting = SETTINGS[name]
    if setting.signed != "if set":
        return setting.signed == "always"
    # In an outside run's signature, a setting that is left out is unknown, and not unset.
    if setup.made_by == OUTSIDE and name in UNKNOWN_OUTSIDE:
        return setup[name] is not UNKNOWN
    return setup[name] not in (None, setting.default)


def joined_seeds(seeds: Iterable[object]) -> Any:
    """`sampling_seed`, from all the seeds on which a draw may depend."""
    return "/".join(dict.fromkeys(str(seed) for seed in seeds if seed is not None)) or UNKNOWN


def parse_signature(text: str) -> Setup:
    words = dict(part.partition(":")[::2] for part in text.split("|")[1:])
    if words.get("made_by") == OUTSIDE:
        words = dict.fromkeys(UNKNOWN_OUTSIDE, "unknown") | words
    known = {name: word for name, word in words.items() if word != "unknown"}
    try:
        values = {name: SETTINGS[name].read(name, word) for name, word in known.items()}
        return Setup(**dict.fromkeys(words, UNKNOWN) | values)
    except SeekqaError as error:  # its advice is for a user who typed the value
        raise ValueError(str(error).partition(". ")[0]) from None
