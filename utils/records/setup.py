"""A run's setup: the value of each setting, with each setting declared once.

The `--metadata` keys, the commands' flags, the signature, the label, `--by` and the columns of
`seekqa.questions` all follow from these declarations.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ..messages import SeekqaError
from .setting import (
    Content,
    Reader,
    Role,
    Setting,
    Share,
    as_word,
    content,
    data_location,
    flag,
    not_negative,
    positive,
    share,
    text,
    trim_side,
    whole_number,
)

OWN_PREFIX = "user_"  # of the names of a user's own settings
OWN_NAMES = "For metadata of your own, start the name with `user_`: no setting will ever do so."
PAPER = Content("paper", "paper")  # the default context
ORACLE = Content("evidence", "evidence")  # the context that is made of the gold evidence
# Values of `made_by`, for replies whose prompt the pack has not seen.
OUTSIDE = "outside"  # They were given to `seekqa score`.
FUNCTION = "function"  # A function gave them to `seekqa.evaluate`.


def _setting(role: Role, help: str, reader: Reader = text, **options: Any) -> Any:
    """A field of `Setup` that carries its declaration. `options` are other fields of `Setting`."""
    setting = Setting(role, help, reader, **options)
    return field(default=setting.default, metadata={"setting": setting})


def _studied(help: str, reader: Reader, **options: Any) -> Any:
    """A field for a setting that studies vary: a user gives it, and it stands beside the score."""
    return _setting(Role.ASKED, help, reader, is_given=True, is_labelled=True, **options)


@dataclass(frozen=True)
class Setup:
    """All that is known of how a score was made.

    The fields are in the signature's order. In a saved run, any of them may be `UNKNOWN`.
    """

    # Those that every signature has.
    version: str | None = _setting(Role.MEASURED, "the task's version", signed="always")
    data: Content | None = _setting(
        Role.QUESTIONS, "the evaluated file", content, signed="always", is_follower=True
    )
    train: Content | None = _setting(
        Role.ASKED, "the file of shots", content, signed="always", is_follower=True
    )
    origin: str | None = _setting(Role.FACT, "official, unofficial or sample data", signed="always")
    docs: Share | None = _setting(
        Role.QUESTIONS, "the questions asked", share, signed="always", is_follower=True
    )
    stop_seed: int | None = _setting(
        Role.DRAW,
        "chooses the turn that quac asks",
        whole_number,
        default=0,
        signed="always",
        is_given=True,
    )
    shots: int | None = _setting(Role.ASKED, "the number of shots", whole_number, signed="always")
    shot_seed: int | None = _setting(Role.DRAW, "chooses the shots", whole_number, signed="always")
    window: int | None = _setting(
        Role.ASKED, "the most tokens of prompt and reply", positive, signed="always", is_given=True
    )
    trim: str = _setting(
        Role.ASKED,
        "what a long context loses",
        trim_side,
        default="end",
        signed="always",
        is_given=True,
        is_follower=True,
    )
    chat: str | None = _setting(
        Role.ASKED, "no, yes, or multiturn if shots are separate turns", signed="always"
    )
    system: str | None = _setting(Role.ASKED, "a hash of the system instruction", signed="always")
    max_gen_toks: int | None = _setting(
        Role.ASKED, "the most tokens of a reply", whole_number, signed="always"
    )
    gen_overrides: str | None = _setting(
        Role.ASKED, "a hash of other changes by --gen_kwargs", signed="always"
    )
    definition: str | None = _setting(
        Role.MEASURED, "a hash of the YAML", signed="always", is_follower=True
    )
    split: str | None = _setting(
        Role.MEASURED, "validation (the default), test or train", signed="always", is_given=True
    )
    backend_cuts: str | None = _setting(
        Role.FACT, "whether the backend may cut a prompt", signed="always"
    )

    # Those that a signature has only if they are set.
    forced: str | None = _setting(Role.ASKED, "what the backend did otherwise than it was asked")
    think_end_token: str | None = _setting(Role.ASKED, "a hash of the text that ends reasoning")
    enable_thinking: bool | None = _setting(Role.ASKED, "the chat template's switch", flag)
    template_args: str | None = _setting(Role.ASKED, "a hash of the template's other arguments")
    template: str | None = _setting(Role.MODEL, "a hash of the chat template", is_follower=True)
    sampling: bool | None = _setting(Role.ASKED, "whether the backend samples", flag)
    sampling_seed: str | None = _setting(Role.DRAW, "the seeds on which sampling may depend")
    bos: int | None = _setting(Role.ASKED, "an unusual number of BOS tokens", whole_number)
    context: Content | None = _studied(
        "what qasper_full shows: paper, title, abstract, evidence, bm25 or a file",
        content,
        default=PAPER,
    )
    questions: Content | None = _studied("a file of rewritten questions", content, unset="original")
    top_passages: int | None = _studied("the most passages of a ranking", positive, unset="all")
    history_turns: int | None = _studied("the most earlier turns", not_negative, unset="all")
    budget: int | None = _studied("the most tokens of a context", positive)
    budget_tokenizer: Content | None = _setting(
        Role.MODEL, "the tokenizer that counted the budget", content, is_follower=True
    )
    made_by: str = _setting(Role.ASKED, f"lm-eval, {FUNCTION} or {OUTSIDE}", default="lm-eval")
    clusters: int | None = _setting(
        Role.FACT, "ask only N papers or dialogues", positive, is_given=True
    )
    corrected: str | None = _setting(Role.FACT, "what the pack changed to keep to the protocol")
    counted: str | None = _setting(Role.FACT, "how tokens were counted without a tokenizer")
    faults: str | None = _setting(Role.FACT, "the faults that the run went on despite")
    prompts: str | None = _setting(Role.FACT, "a hash of the prompts that were sent")
    seekqa: str | None = _setting(Role.FACT, "the version of seekqa that made the run")

    # Those that no signature has.
    doc_choice: str = _setting(
        Role.QUESTIONS,
        "a hash of which questions were asked",
        default="all",
        signed="never",
        is_follower=True,
    )
    own_history: bool = _setting(  # The definition's hash covers it.
        Role.MEASURED,
        "use the model's answers as history",
        flag,
        default=False,
        signed="never",
        is_given=True,
    )
    location: str | None = _setting(
        Role.FACT,
        "sample, a folder or a file (default: SEEKQA_DATA, or the official files)",
        data_location,
        signed="never",
        is_given=True,
        key="data",
    )
    ignore_faults: bool = _setting(
        Role.FACT,
        "go on despite a fault of the setup",
        flag,
        default=False,
        signed="never",
        is_given=True,
    )
    model_name: str | None = _setting(
        Role.FACT, "names the model in tables", signed="never", is_given=True
    )
    step: str | None = _setting(
        Role.MODEL, "a label for a checkpoint", signed="never", is_given=True
    )

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, object]) -> "Setup":
        """What the user asked for. A run replaces these values with those that are in force."""
        if metadata.get("data") is None:
            metadata = {**metadata, "data": os.environ.get("SEEKQA_DATA") or None}
        values = {}
        for key, name in NAMES_BY_KEY.items():
            if key not in metadata:
                continue
            try:
                value = SETTINGS[name].read(key, metadata[key])
            except SeekqaError as error:
                raise SeekqaError(f"{error} {OWN_NAMES}") from None
            if value is not None:
                values[name] = value
        return cls(**values)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @property
    def is_partial(self) -> bool:
        """Whether the run asked only some of the task's questions."""
        # Stock lm-eval counts no question under --predict_only, which tells nothing.
        if not self.docs or not self.docs.asked:
            return False
        return self.docs.asked != self.docs.total

    @property
    def is_outside(self) -> bool:
        """Whether a system of the user's made the replies, with prompts of its own."""
        return self.made_by in (OUTSIDE, FUNCTION)

    @property
    def fault_mark(self) -> str | None:
        """The words beside a score that was made with `ignore_faults`, if any fault was found."""
        if not self.faults:
            return None
        names = self.faults.replace("_", " ").split(",")
        return f"scored despite {' and '.join(names)}"

    @property
    def labelled(self) -> dict[str, Any]:
        """The settings that must stand beside a score, by name."""
        return {
            name: self[name]
            for name, setting in SETTINGS.items()
            if setting.is_labelled and setting.is_set(self[name])
        }

    @property
    def label(self) -> str:
        """The labelled settings in words, as in "context bm25, budget 512"."""
        phrases = []
        for name, value in self.labelled.items():
            phrase = f"{name} {as_word(value)}"
            if value == ORACLE:
                phrase += " (the oracle: uses gold evidence)"
            phrases.append(phrase)
        return ", ".join(phrases)


SETTINGS: dict[str, Setting] = {
    declared.name: declared.metadata["setting"] for declared in fields(Setup)
}
# From each key that a user may give in --metadata to its field of `Setup`.
NAMES_BY_KEY = {setting.key or name: name for name, setting in SETTINGS.items() if setting.is_given}


def names_of(*roles: Role) -> list[str]:
    """The settings that have one of these roles."""
    return [name for name, setting in SETTINGS.items() if setting.role in roles]


# What the pack cannot know of replies that were made outside lm-eval, unless the user says.
UNKNOWN_OUTSIDE = set(names_of(Role.ASKED, Role.DRAW)) - {"made_by", "stop_seed"}

# Model args that the pack reads from the metadata as well, and that a saved run keeps.
SAVED_MODEL_ARGS = ("tokenizer", "max_length", "think_end_token")
# Real words that are one slip from `step` or `data`.
_NO_SLIPS = {"stop", "date", "temp"}


def refuse_slips(metadata: Mapping[str, object]) -> None:
    """Raise an error for a key that is one typing slip from a setting, such as `budgte`.

    lm-eval mixes the model args into the metadata, so any other unknown key may be one of those.
    """
    known = [*NAMES_BY_KEY, *SAVED_MODEL_ARGS]
    for key in metadata:
        if key in known or key in _NO_SLIPS:
            continue
        for name in known:
            if _is_one_slip_apart(str(key).lower(), name):
                raise SeekqaError(f"{key} is not a setting. Did you mean {name}? {OWN_NAMES}")


def _is_one_slip_apart(first: str, second: str) -> bool:
    """Whether two words become equal once each has lost at most one letter.

    That covers a letter that is missing, doubled, wrong or swapped: `budgte` and `budget` both
    become `budgt`.
    """
    return bool(_with_one_letter_less(first) & _with_one_letter_less(second))


def _with_one_letter_less(word: str) -> set[str]:
    shortened = {word[:place] + word[place + 1 :] for place in range(len(word))}
    return {word, *shortened}
