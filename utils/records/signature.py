"""The signature: a run's setup as one line, such as `quac|version:1|shots:0|chat:no|...`."""

from collections.abc import Iterable, Mapping

from ..messages import SeekqaError
from .hashing import digest
from .setting import UNKNOWN, as_word
from .setup import FUNCTION, OUTSIDE, SETTINGS, UNKNOWN_OUTSIDE, Setup


def signature(task: str, *draws: Setup) -> str:
    """The signature of one run. For a mean over several draws, it lists their values."""
    parts = [task]
    for name in SETTINGS:
        if any(_is_signed(name, setup) for setup in draws):
            parts.append(f"{name}:{joined_words(name, draws)}")
    return "|".join(parts)


def joined_words(name: str, draws: Iterable[Setup]) -> str:
    """The distinct values that the draws have for one setting, as in "0,1,2"."""
    words = [as_word(setup[name]) for setup in draws]
    return ",".join(dict.fromkeys(words))


def _is_signed(name: str, setup: Setup) -> bool:
    setting = SETTINGS[name]
    if setting.signed == "always":
        return True
    if setting.signed == "never":
        return False
    # In an outside run's signature, a setting that is left out is unknown, and not unset.
    if setup.is_outside and name in UNKNOWN_OUTSIDE:
        return setup[name] is not UNKNOWN
    return setup[name] not in (None, setting.default)


def parse_signature(text: str) -> Setup:
    """The setup that a signature spells. A damaged one raises ValueError or KeyError."""
    _task, *parts = text.split("|")
    words = {}
    for part in parts:
        name, _, word = part.partition(":")
        words[name] = word
    if words.get("made_by") in (OUTSIDE, FUNCTION):
        words = dict.fromkeys(UNKNOWN_OUTSIDE, "unknown") | words

    values = {}
    for name, word in words.items():
        try:
            values[name] = UNKNOWN if word == "unknown" else SETTINGS[name].read(name, word)
        except SeekqaError as error:
            # The rest of the message is advice for a user who typed the value.
            first_sentence = str(error).partition(". ")[0]
            raise ValueError(first_sentence) from None
    return Setup(**values)


def chat_mode(has_template: object, is_multiturn: object, shots: int | None) -> str:
    """The value of the setting `chat`. Without shots there is only one turn."""
    if not has_template:
        return "no"
    if is_multiturn and shots:
        return "multiturn"
    return "yes"


def generation_overrides(sent: Mapping[str, object], protocol: Mapping[str, object]) -> str | None:
    """The value of `gen_overrides`: a hash of the sent arguments that are not the protocol's.

    The reply length is left out, since it has a setting of its own.
    """
    changed = {
        key: value
        for key, value in sent.items()
        if value != protocol.get(key) and key != "max_gen_toks"
    }
    return digest(changed)


def joined_names(names: Iterable[str]) -> str | None:
    """The value of `corrected` or `faults`: each name once, as in "end_token,one_BOS"."""
    return ",".join(sorted(set(names))).replace(" ", "_") or None


def joined_seeds(seeds: Iterable[object]) -> str:
    """The value of `sampling_seed`, from all seeds on which a draw may depend, as in "0/1234"."""
    words = [str(seed) for seed in seeds if seed is not None]
    return "/".join(dict.fromkeys(words)) or UNKNOWN
