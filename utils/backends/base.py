"""What the pack asks of every backend."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from lm_eval.defaults import DEFAULT_MAX_LENGTH

from ..data.fields import text_of
from ..messages import without_surrogates
from ..records.credentials import model_in, traits_in
from ..records.description import digest
from ..records.reply import Reply
from ..records.setting import UNKNOWN
from ..records.setup import joined_seeds
from .internals import Evaluation, reporting_results, stock_method
from .tokens import ModelArgs, TokenCounter, configured_window

Generation = dict[str, Any]
Keep = Callable[[Any, Any], None]  # stores a request's arguments with its result

# What a checkpoint's generation_config can bring in unasked, with the value that turns it off.
PLAIN_DECODING = {
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "min_length": 0,
    "min_new_tokens": 0,
}


@dataclass(frozen=True)
class Window:
    counter: TokenCounter
    size: int | None  # as the user gave it, before lm-eval takes any token off
    shared: int | None = None  # the limit on prompt and reply together
    prompt_only: int | None = None  # the limit on the prompt alone
    cuts: bool = True  # whether lm-eval's class cuts a longer prompt, or sends it on

    def room(self, reply: int) -> int | None:
        limits = (self.prompt_only, self.shared and self.shared - reply)
        return min((limit for limit in limits if limit is not None), default=None)


class Sampling(NamedTuple):
    """That a backend samples, as the signature records it."""

    is_certain: bool = True
    seed: str = UNKNOWN
    seed_is_sent: bool = False  # If true, it is part of each request, and so of its key in a cache.


class Backend:
    is_known = True
    is_api = False
    reloads_for_each_call = False
    synchronises_ranks = False  # If true, every rank must call generate equally often.

    def __init__(self, evaluation: Evaluation, metadata: Mapping[str, Any]) -> None:
        self.evaluation, self.lm, self.warn = evaluation, evaluation.model, evaluation.warn_once
        self.given = ModelArgs(evaluation.call.model_args | dict(metadata), evaluation.loaded)

    def model_name(self) -> str | None:
        return model_in(self.given.args)

    def window(self, is_capped: bool) -> Window | None:
        """None if prompts cannot be counted. `is_capped` says that the task has a `window`."""
        raise NotImplementedError

    def tokenizer(self, may_fetch: bool) -> tuple[Any, str]:
        """The model's tokenizer, or None and the reason.

        `may_fetch` allows a look on the Hub under the name by which a server knows the model.
        """
        own = getattr(self.lm, "__dict__", {}).get("tokenizer")  # a property may load or raise
        return (own, "") if hasattr(own, "encode") else self.given.tokenizer()

    def reasoning(self, chat: bool) -> dict[str, Any]:
        """The signature's fields for the chat template and for thinking."""
        fields: dict[str, Any] = {"think_end_token": digest(self.think_end_token)}
        if chat:
            arguments = dict(self._setting("chat_template_args") or {})
            thinking = arguments.pop("enable_thinking", self._setting("enable_thinking"))
            fields |= {"enable_thinking": None if thinking is None else bool(thinking)}
            fields |= {"template_args": digest(arguments), "template": digest(self._template())}
        return fields

    def request(self, generation: Generation) -> Generation:
        """The arguments to send, so that the backend decodes as `generation` asks."""
        return generation

    def forced(self, generation: Generation) -> Generation:
        """The arguments that the backend overrides, whatever is sent."""
        return {}

    def sampling(self, sent: Generation) -> Sampling | None:
        """None if the backend decodes greedily when it is sent these arguments."""
        raise NotImplementedError

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        """How many BOS tokens the backend puts first, and how many the tokenizer alone would."""
        return None

    @property
    def think_end_token(self) -> Any:
        return self._setting("think_end_token")

    @property
    def hides_reasoning(self) -> bool:
        """Whether it applies `think_end_token` itself, where the pack cannot see."""
        return hasattr(self.lm, "think_end_token")

    def identity(self) -> list[Any]:
        """All that may make its reply to a request another one. It is part of a cache's keys."""
        args = self.given.args
        own = [args.get(key) for key in ("model_name", "step", "revision", "dtype")]
        return [
            type(self.lm).__name__,
            self.model_name(),
            *own,
            traits_in(self.evaluation.call.model_args),
            self._place(),
        ]

    def _place(self) -> Any:
        """What else a kind of backend adds to `identity`."""
        return [
            model_in({**self.given.args, "peft": None}),
            self.hides_reasoning and self.think_end_token,
        ]

    def headers(self) -> dict[str, str]:
        return {}

    def ask(self, requests: list[Any], keep: Keep, answered: list[Any]) -> list[Reply]:
        """`keep` takes each reply as it comes. `answered` are requests that the cache served."""
        with reporting_results(self.lm, lambda request, text: keep(request, self.reply_of(text))):
            return [*map(self.reply_of, stock_method(self.lm, "generate_until")(requests))]

    def loglikelihood(self, requests: list[Any], keep: Keep) -> list[Any]:
        with reporting_results(self.lm, keep):
            return list(stock_method(self.lm, "loglikelihood")(requests))

    def reply_of(self, result: Any) -> Reply:
        """For what a backend's `generate_until` returns, of which nothing else is known."""
        if result is None or result == os.environ.get("LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"):
            return Reply(error="the backend gave no reply")
        return Reply(without_surrogates(text_of(result)))  # or lm-eval could save no samples file

    def finish(self, reply: Reply, generation: Generation) -> Reply:
        """After any clean-up that the backend itself leaves out."""
        token = self.think_end_token
        return reply.split_at(token) if isinstance(token, str) else reply

    def _setting(self, name: str) -> Any:
        return getattr(self.lm, name, self.given.args.get(name))

    def _template(self) -> Any:
        return self.lm and self.lm.chat_template(True)

    def _tokenizer_for_window(self) -> Any:
        tokenizer, reason = self.tokenizer(may_fetch=True)
        if tokenizer is None:
            unseen = "" if self.is_known else " The backend may cut them unseen: `trimmed` is N/A."
            # Some backends obey or pass on a `tokenizer` among their own arguments.
            self.warn(
                f"No tokenizer {reason}, so prompts are left whole.{unseen} To fit them, add "
                "tokenizer=NAME,max_length=N to --metadata."
            )
        return tokenizer

    def _api_default(self, models_own: int) -> int:
        if models_own >= DEFAULT_MAX_LENGTH:
            self.warn(
                f"API backends cut prompts to a window of {DEFAULT_MAX_LENGTH} tokens, so they are "
                "fitted to that. To raise it, add max_length=N (the server's context size) to "
                "--model_args; max_model_len is not read."
            )
        return min(models_own, int(DEFAULT_MAX_LENGTH))


def count_bos(tokenizer: Any, sent: Sequence[int], prompt: str) -> tuple[int, int] | None:
    """`Backend.bos_tokens`, from the ids that the backend sends for the prompt."""
    if (bos := getattr(tokenizer, "bos_token_id", None)) is None or not callable(tokenizer):
        return None
    # A chat template that writes its own BOS token takes the place of the tokenizer's.
    own = tokenizer.encode(prompt, add_special_tokens=not prompt.startswith(tokenizer.bos_token))
    first, second = (len(list(takewhile(lambda token: token == bos, ids))) for ids in (sent, own))
    return first, second


def stops_of(generation: Generation) -> list[str]:
    until = generation.get("until") or []
    return [until] if isinstance(until, str) else list(until)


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
