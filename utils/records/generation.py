"""The arguments that say how a model writes its reply, as in a YAML's `generation_kwargs`."""

from typing import Any

from .setting import positive

# Users may give any key that their backend takes, so the values have no common type.
Generation = dict[str, Any]

# Other names for `max_gen_toks`, the most tokens of a reply.
LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")
_LM_EVALS_LENGTH = 256  # tokens, for a YAML that gives no length
# A stop string for a request that should have none. APIs refuse an empty list of stops, and
# lm-eval's OpenAI backend has this one as its default.
PLACEHOLDER_STOP = "<|endoftext|>"
# What a checkpoint's generation_config can bring in unasked, with the value that turns it off.
PLAIN_DECODING = {
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "min_length": 0,
    "min_new_tokens": 0,
}


def stops_of(generation: Generation) -> list[str]:
    """The stop strings, which a user may give as a list or as one string."""
    until = generation.get("until") or []
    if isinstance(until, str):
        return [until]
    return list(until)


def with_one_reply_length(generation: Generation, default: int | None = None) -> Generation:
    """The arguments with the reply length under `max_gen_toks`, and under no other name.

    Backends disagree on which name wins. Here `max_new_tokens=200` replaces the task's `default`
    length. If the user has changed `max_gen_toks` too, that wins.
    """
    length = generation.get("max_gen_toks")
    aliased = [generation[name] for name in LENGTH_ALIASES if name in generation]
    if length == default and aliased:
        length = aliased[0]
    elif length is None and default is None:
        length = _LM_EVALS_LENGTH
    others = {key: value for key, value in generation.items() if key not in LENGTH_ALIASES}
    return others | {"max_gen_toks": positive("max_gen_toks", length)}
