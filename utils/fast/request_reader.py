"""Read what one of lm-eval's requests asks for, in just the way that the `hf` backend does.

A request's `args` are its prompt and its generation options.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from lm_eval.api.instance import Instance
from lm_eval.models import utils as lm_utils
from lm_eval.models.huggingface import HFLM
from transformers import GenerationConfig

from ..adapter.instances import request_behind
from ..messages import SeekqaError
from .endings import EndRule

# transformers' own decoding loop acts on these, and ours does not.
_UNSUPPORTED_SETTINGS = ("stop_strings", "max_time", "guidance_scale")

# It takes the index of a request and the text of its reply, as soon as that is known.
ReplySink = Callable[[int, str], None]


class Hints(NamedTuple):
    """What seekqa's tasks say about a request, to save work. Other tasks say nothing."""

    is_settled: Callable[[str], bool] | None  # whether more text after this can be left unwritten
    conversation: object | None  # the same object for all turns of one dialogue
    goes_on: bool  # whether a later turn of the conversation will extend this prompt


def hints_of(instance: Instance) -> Hints:
    request = request_behind(instance)
    if request is None:
        return Hints(is_settled=None, conversation=None, goes_on=False)
    return Hints(request.is_settled, request.conversation, request.goes_on)


def options_key(request: Instance) -> str:
    """Return a text that is the same for requests with the same generation options."""
    _, options = request.args
    return repr(options)


class RequestReader:
    """Reads requests with one backend's tokenizer, window and defaults."""

    def __init__(self, lm: HFLM) -> None:
        self._lm = lm

    def options(self, request: Instance) -> dict[str, Any]:
        """Return a copy of the generation options, which always has `until` and `max_gen_toks`."""
        _, given = request.args
        return dict(lm_utils.normalize_gen_kwargs(given, self._lm.max_gen_toks))

    def reply_tokens(self, request: Instance) -> int:
        """Return the most tokens that the request allows its reply."""
        reply_tokens: int = self.options(request)["max_gen_toks"]
        return reply_tokens

    def prompt(self, request: Instance) -> list[int]:
        """Return the prompt's tokens, cut at the start if the window is too small for them."""
        lm = self._lm
        # Only in a causal model does the reply share the window with the prompt.
        reply_tokens = self.reply_tokens(request) if lm.backend == "causal" else 0
        if reply_tokens >= lm.max_length:
            raise SeekqaError(
                f"max_gen_toks={reply_tokens} leaves no room in a window of {lm.max_length}."
            )
        text, _ = request.args
        batch, _ = lm.tok_batch_encode(
            [text], left_truncate_len=lm.max_length - reply_tokens, truncation=lm.truncation
        )
        tokens: list[int] = batch[0].tolist()
        return tokens

    def stops(self, request: Instance) -> list[str]:
        """Return the request's stop strings, and the text of the tokenizer's end token."""
        end_text = self._lm.tok_decode(self._lm.eot_token_id, skip_special_tokens=False)
        until = self.options(request)["until"]
        return list(lm_utils.handle_stop_sequences(until, eos=end_text))

    def end_rule(self, request: Instance, config: GenerationConfig) -> EndRule:
        """Return the rule for when the request's reply ends. `config` gives the end tokens."""
        is_settled = hints_of(request).is_settled
        if self._lm.think_end_token is not None:
            # `hf` drops all text before that token, so a later one would undo what seemed settled.
            is_settled = None
        return EndRule(self._lm.tok_decode, _end_tokens(config), self.stops(request), is_settled)

    def reply_text(self, request: Instance, tokens: list[int]) -> str:
        """Return the text of a reply: what follows any reasoning, up to the first stop string."""
        stops = self.stops(request)
        think_end = self._lm.think_end_token  # a token's id, a text or None
        if isinstance(think_end, int):
            text = self._lm.tok_decode(_after_last(think_end, tokens)).lstrip()
            think_end_text = None
        else:
            text = self._lm.tok_decode(tokens)
            think_end_text = think_end
        reply: str = lm_utils.postprocess_generated_text(text, stops, think_end_text)
        return reply

    def decoding_obstacle(self, request: Instance) -> str | None:
        """Return why only `hf` can decode this request, to follow "because of", or None."""
        _, given = request.args
        config = copy.copy(self._lm.model.generation_config)
        vars(config).update(lm_utils.normalize_gen_kwargs(given))
        if config.get_generation_mode() != "greedy_search":
            return "sampling or another decoding method than greedy"
        for name in _UNSUPPORTED_SETTINGS:
            if getattr(config, name, None):
                return f"the generation setting {name}"
        if config.cache_implementation == "quantized":
            return "a quantized cache"
        return None


def _end_tokens(config: GenerationConfig) -> list[int]:
    if config.eos_token_id is None:
        return []
    if isinstance(config.eos_token_id, int):
        return [config.eos_token_id]
    return list(config.eos_token_id)


def _after_last(marker: int, tokens: list[int]) -> list[int]:
    """Return the tokens after the last `marker`, or all of them if there is none."""
    for index in reversed(range(len(tokens))):
        if tokens[index] == marker:
            return tokens[index + 1 :]
    return tokens
