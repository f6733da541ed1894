"""What the pack asks of every backend."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE
from lm_eval.models.utils import resolve_max_length

from ..adapter.internals import Evaluation, reporting_results
from ..data.fields import text_of
from ..messages import SeekqaError, log, without_surrogates
from ..records.credentials import Secrets
from ..records.hashing import digest
from ..records.model_args import model_in, traits_in
from ..records.reply import Reply
from ..records.setting import UNKNOWN
from ..records.signature import joined_seeds
from .tokens import ModelArgs, TokenCounter

Generation = dict[str, Any]
Arguments = tuple[Any, Generation]  # a prompt, and how to go on from it


class Job(NamedTuple):
    """One of a request's repeats."""

    request: Any
    key: str = ""  # in the store
    repeat: int = 0


Keep = Callable[[str, Any], None]  # stores a result under its key
Accept = Callable[[Job, Any], list[Job]]  # takes a result, and gives the jobs that follow from it

_FIRST_CHUNK, _LARGEST_CHUNK = 16, 512  # requests, for a backend that answers in bulk
_WEIGHTS = re.compile(r"\.(safetensors|bin|pth?|gguf|engine)$|(config|tokenizer)\.json$")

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
    """This class itself serves a model class that the pack does not know."""

    is_known = False  # whether the pack can tell if it cuts prompts
    is_api = False

    def __init__(self, evaluation: Evaluation, metadata: Mapping[str, Any]) -> None:
        self.evaluation, self.lm, self.warn = evaluation, evaluation.model, evaluation.warn_once
        self.given = ModelArgs(evaluation.model_args | dict(metadata), evaluation.loaded)
        self._control: Job | None = None  # a request that has worked
        self.is_fast = getattr(self.lm, "is_hf_fast", False)
        self.corrections: list[str] = []  # of what it would do otherwise than the protocol says

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.evaluation.model_args)

    def model_name(self) -> str | None:
        return model_in(self.given.args)

    def window(self, is_capped: bool) -> Window | None:
        """None if prompts cannot be counted. `is_capped` says that the task has a `window`."""
        given, tokenizer = self.given, self._tokenizer_for_window()
        if tokenizer is None:
            return None
        config = given.config(given.model) or given.config(given.args.get("tokenizer"))
        size = given.given_window() or vars(self.lm or self).get("max_length")  # no property is run
        size = size if isinstance(size, int) else resolve_max_length(config, tokenizer)
        if getattr(config, "is_encoder_decoder", False):
            return Window(TokenCounter(tokenizer), size, prompt_only=size)
        return Window(TokenCounter(tokenizer), size, shared=size)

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
            arguments = self._template_arguments()
            thinking = arguments.pop("enable_thinking", None)
            fields |= {"enable_thinking": None if thinking is None else bool(thinking)}
            fields |= {"template_args": digest(arguments), "template": digest(self._template())}
        return fields

    def _template_arguments(self) -> dict[str, Any]:
        thinking = self._setting("enable_thinking")
        switch = {} if thinking is None else {"enable_thinking": thinking}
        return switch | dict(self._setting("chat_template_args") or {})

    @property
    def has_chat_template(self) -> bool | None:
        """None if that is not known."""
        return (self.is_api and bool(self._template())) or None

    def chat_template(self, stock: Any) -> Any:
        return stock

    def as_meant(self, generation: Generation) -> Generation:
        """What the user plainly meant by these arguments."""
        return generation

    def request(self, generation: Generation) -> Generation:
        """The arguments to send, so that the backend decodes as `generation` asks."""
        return generation

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        """The arguments that the backend overrides, whatever is sent."""
        return {}

    def sampling(self, sent: Generation) -> Sampling | None:
        """None if it decodes greedily. Backends disagree on a temperature without `do_sample`."""
        if not (sent.get("do_sample") or sent.get("temperature")):
            return None
        seeds = (sent.get("seed"), self.given.args.get("seed"), *self.evaluation.seeds)
        return Sampling(bool(sent.get("do_sample")), joined_seeds(seeds))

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
        """Which model was asked for, with all arguments that may make its replies other ones."""
        args, keys = self.given.args, ("model_name", "step", "revision", "dtype", "pretrained")
        # A cluster serves one model from many addresses, which `model_name` says.
        server = None if args.get("model_name") else self.server
        names = type(self.lm).__name__, self.model_name(), server, self.think_end_token
        return [*names, traits_in(self.evaluation.model_args), *map(args.get, keys)]

    def weights(self) -> list[Any]:
        """What changes when other weights take the place of this model's."""
        paths = ("pretrained", "model", "peft", "delta", "lora_local_path", "gguf_file")
        return [files_in(self.given.args.get(key)) for key in paths]

    @property
    def answering_model(self) -> str | None:
        return None

    @property
    def server(self) -> str | None:
        return None

    def facts(self) -> dict[str, Any]:
        """What a run records of the backend."""
        return {}

    def ask(self, jobs: list[Job], keep: Keep, accept: Accept, filler: Any) -> None:
        """`keep` takes a result as soon as the backend shows it, and `accept` takes each at last.

        Ranks may wait for each other inside the model, so `filler` pads all to equal calls.
        """
        waiting, size = deque(jobs), _FIRST_CHUNK if self._needs_chunks else len(jobs) + 1
        while count := self.most_on_any_rank(min(size, len(waiting))):
            chunk = [waiting.popleft() for _ in range(min(count, len(waiting)))]
            results = self._results(chunk + [Job(filler)] * (count - len(chunk)), keep)
            failed = []
            for job, result in zip(chunk, results, strict=False):
                if getattr(result, "error", None):
                    failed.append((job, result))
                else:
                    self._control = Job(job.request)
                    waiting += accept(job, result)
            for job, result in self._asked_again(failed, keep):
                waiting += accept(job, result)
            size = max(size, min(2 * size, _LARGEST_CHUNK))

    def _asked_again(self, failed: list[tuple[Job, Any]], keep: Keep) -> Iterable[tuple[Job, Any]]:
        """A failure is its question's only if it repeats, while another request still works."""
        if not (failed and self._control and self.lm.world_size == 1):
            return failed
        jobs = [job for job, _ in failed]
        control, *results = self._results([self._control, *jobs], keep)
        if control.error:
            raise SeekqaError("The backend has stopped answering. Repeat the command to go on.")
        return zip(jobs, results, strict=True)

    def probe(self, request: Any, filler: Any) -> Reply:
        """For a request that is no question. All ranks call it, with None if they have none."""
        replies = []

        def accept(job: Job, reply: Reply) -> list[Job]:
            replies.append(reply)
            return []

        self.ask([Job(request)] if request else [], lambda *_: None, accept, filler)
        return next(iter(replies), Reply())

    @property
    def _needs_chunks(self) -> bool:
        """Whether a kill would lose a whole call's replies that could have been kept."""
        return self.evaluation.is_named or self.evaluation.cache is not None

    def _results(self, jobs: list[Job], keep: Keep) -> list[Any]:
        requests, keys = [job.request for job in jobs], defaultdict(list)
        for job in reversed(jobs):
            keys[repr(job.request.args)].append(job.key)
        method = getattr(self.lm, requests[0].request_type)
        is_final = is_stock(method)  # a subclass may yet change what its parent has shown
        quiet = {"disable_tqdm": True} if "disable_tqdm" in signature(method).parameters else {}

        def show(arguments: Any, result: Any) -> None:
            if is_final and (own := keys[repr(tuple(arguments))]) and (key := own.pop()):
                keep(key, result)

        with self.secrets.hidden_in_logs():
            if requests[0].request_type == "generate_until":
                return self._generate(requests, partial(method, requests, **quiet), show)
            with reporting_results(self.lm, show):
                return list(method(requests, **quiet))

    def _generate(
        self, requests: list[Any], call: Callable[[], Any], show: Callable[[Any, Reply], None]
    ) -> list[Reply]:
        with reporting_results(self.lm, lambda request, text: show(request, self.reply_of(text))):
            return [*map(self.reply_of, call())]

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

    def finish(self, reply: Reply, generation: Generation, end: object) -> Reply:
        """After any clean-up that the backend itself leaves out. `end` ends any reasoning."""
        answer = reply.split_at(end) if isinstance(end, str) else reply
        return reply if answer is reply else answer.until(stops_of(generation))

    def _setting(self, name: str) -> Any:
        return getattr(self.lm, name, self.given.args.get(name))

    def _template(self) -> Any:
        return self.lm and self.lm.chat_template(True)

    def _tokenizer_for_window(self) -> Any:
        tokenizer, reason = self.tokenizer(may_fetch=True)
        if tokenizer is None:
            unseen = "" if self.is_known else " The backend may cut them unseen: `trimmed` is N/A."
            # Some backends obey or pass on a `tokenizer` among their own arguments.
            (log.info if self.is_known else self.warn)(
                f"No tokenizer {reason}, so prompts are left whole.{unseen} To fit them, add "
                "tokenizer=NAME,max_length=N to --metadata."
            )
        return tokenizer


def is_stock(method: Any) -> bool:
    return method.__module__.partition(".")[0] in ("lm_eval", "seekqa")


def files_in(path: object) -> list[tuple[str, int, int]]:
    """The names, sizes and times of a model's files, on this disk or in the Hub's cache."""
    with suppress(OSError, ValueError):
        if isinstance(path, str | Path):
            cached = Path(HF_HUB_CACHE, f"models--{str(path).replace('/', '--')}", "refs", "main")
            if not (place := Path(path).expanduser()).exists():
                return [(cached.read_text(), 0, 0)]
            files = sorted(place.iterdir()) if place.is_dir() else [place]
            stats = ((file.name, file.stat()) for file in files if _WEIGHTS.search(file.name))
            return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return []


def stops_of(generation: Generation) -> list[str]:
    until = generation.get("until") or []
    return [until] if isinstance(until, str) else list(until)


class Dummy(Backend):
    """It reads nothing, so it cuts nothing. Given a tokenizer, it stands in for that model."""

    is_known = True

    def model_name(self) -> str | None:
        return super().model_name() or "dummy"

    def _template(self) -> Any:
        return None
