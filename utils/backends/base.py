"""What the pack asks of every backend."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from lm_eval.models.utils import resolve_max_length

from ..data.fields import text_of
from ..messages import without_surrogates
from ..records.credentials import Secrets, model_in, server_in, traits_in
from ..records.description import digest
from ..records.reply import Reply
from ..records.setting import UNKNOWN
from ..records.setup import joined_seeds
from .internals import Evaluation, reporting_results
from .tokens import ModelArgs, TokenCounter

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

    def __init__(self, evaluation: Evaluation, metadata: Mapping[str, Any]) -> None:
        self.evaluation, self.lm, self.warn = evaluation, evaluation.model, evaluation.warn_once
        self.given = ModelArgs(evaluation.model_args | dict(metadata), evaluation.loaded)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.evaluation.model_args, self.headers())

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
        args, keys = self.given.args, ("model_name", "step", "revision", "dtype", "pretrained")
        # A cluster serves one model from many addresses, which `model_name` says.
        server = None if args.get("model_name") else self.server
        traits = traits_in(self.evaluation.model_args), *map(args.get, keys)
        return [type(self.lm).__name__, self.think_end_token, self.model_name(), server, *traits]

    @property
    def server(self) -> str | None:
        return server_in({"base_url": self.is_api and self.lm.base_url})

    def headers(self) -> dict[str, str]:
        return {}

    def ask(self, requests: list[Any], keep: Keep, answered: list[Any]) -> list[Any]:
        """`keep` takes each result as it comes. `answered` are requests that the cache served."""
        with self.secrets.hidden_in_logs():
            if requests[0].request_type == "generate_until":
                return self._generate(requests, keep, answered)
            return self._loglikelihood(requests, keep)

    def _generate(self, requests: list[Any], keep: Keep, answered: list[Any]) -> list[Reply]:
        with reporting_results(self.lm, lambda request, text: keep(request, self.reply_of(text))):
            return [*map(self.reply_of, self.lm.generate_until(requests))]

    def _loglikelihood(self, requests: list[Any], keep: Keep) -> list[Any]:
        with reporting_results(self.lm, keep):
            return list(self.lm.loglikelihood(requests))

    def most_on_any_rank(self, count: int) -> int:
        if self.lm.world_size == 1:
            return count
        import torch

        return int(self.lm.all_gather(torch.tensor(count, device=self.lm.device)).max())

    def of_all_ranks(self, items: list[Any]) -> list[Any]:
        """Empty on all ranks but the first, which alone reports."""
        if self.lm is None or self.lm.world_size == 1:
            return items
        return [item for own in self.lm.gather_object(items, dst=0) or [] for item in own]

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
        given, tokenizer = self.given, self._tokenizer_for_window()
        if tokenizer is None:
            return None
        config = given.config(given.model) or given.config(given.args.get("tokenizer"))
        size = given.given_window() or vars(self.lm or self).get("max_length")  # no property is run
        size = size if isinstance(size, int) else resolve_max_length(config, tokenizer)
        if getattr(config, "is_encoder_decoder", False):
            return Window(TokenCounter(tokenizer), size, prompt_only=size)
        return Window(TokenCounter(tokenizer), size, shared=size)

    def sampling(self, sent: Generation) -> Sampling | None:
        """Backends disagree on a temperature without `do_sample`, and on which seed they use."""
        if not (sent.get("do_sample") or sent.get("temperature")):
            return None
        seeds = (sent.get("seed"), self.given.args.get("seed"), *self.evaluation.seeds)
        return Sampling(bool(sent.get("do_sample")), joined_seeds(seeds))


class Dummy(Unknown):
    """It reads nothing, so it cuts nothing. Given a tokenizer, it stands in for that model."""

    is_known = True

    def model_name(self) -> str | None:
        return super().model_name() or "dummy"

    def _template(self) -> Any:
        return None
