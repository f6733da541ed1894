"""Backends whose window and tokenizer are inferred from the model args."""

from typing import Any

from ....records.signature import joined_seeds
from ...prompting.counting import TokenCounter
from .base import Backend, Generation, Sampling, Window
from .model_args import configured_window


class Unknown(Backend):
    """A model class that the pack does not know, so it cannot tell whether prompts are cut."""

    is_known = False

    def window(self, is_capped: bool) -> Window | None:
        given, args = self.given, self.given.args
        own = getattr(self.lm, "__dict__", {})  # a property may load or raise
        tokenizer = self._tokenizer_for_window()
        if tokenizer is None:
            return None
        config = given.config(given.model) or given.config(args.get("tokenizer"))
        size = given.given_window() or _whole(own.get("max_length"))
        if not size:
            size = configured_window(config, tokenizer)
            size = self._api_default(size) if given.is_for_an_api else size
        kind = args.get("backend")
        is_encoder_decoder = kind == "seq2seq" or (
            kind != "causal" and getattr(config, "is_encoder_decoder", False)
        )
        if is_encoder_decoder and not given.is_for_an_api:
            return Window(TokenCounter(tokenizer), size, prompt_only=size)
        return Window(TokenCounter(tokenizer), size, shared=size - given.is_for_an_api)

    def sampling(self, sent: Generation) -> Sampling | None:
        """Backends disagree on a temperature without `do_sample`, and on which seed they use."""
        if not (sent.get("do_sample") or sent.get("temperature")):
            return None
        seeds = (sent.get("seed"), self.given.args.get("seed"), *self.evaluation.call.seeds)
        return Sampling(bool(sent.get("do_sample")), joined_seeds(seeds))


class Dummy(Unknown):
    """It reads nothing, so it cuts nothing. Given a tokenizer, it stands in for that model."""

    is_known = True

    def model_name(self) -> str | None:
        return super().model_name() or "dummy"

    def _template(self) -> Any:
        return None


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) else None
