"""The backend for any of lm-eval's model classes. Subclasses know the habits of particular ones."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property

from lm_eval.models.utils import resolve_max_length

from ..adapter import models
from ..adapter.callers import EvaluateCall
from ..adapter.model_types import LanguageModel
from ..data.fields import text_of
from ..messages import log, without_surrogates
from ..records.credentials import Secrets
from ..records.generation import Generation
from ..records.model_args import traits_in
from ..records.reply import Reply
from ..records.request import Likelihood, Request, Result
from ..records.signature import joined_seeds
from ..records.tokenizer import Tokenizer
from .base import Backend, Item, Sampling, Window
from .chunks import ChunkedAsker, most_on_any_rank
from .jobs import Job, Receiver
from .model_args import FoundTokenizer, ModelArgs
from .shared import SharedByTasks
from .tokens import TokenCounter
from .weights import FileStamp, stamps_of

# Takes a request's arguments and its result, before the model's call has returned.
OnEarlyResult = Callable[[models.Arguments, Result], None]

_IDENTIFYING_ARGS = ("model_name", "step", "revision", "dtype", "pretrained")
_PATH_ARGS = ("pretrained", "model", "peft", "delta", "lora_local_path", "gguf_file", "tokenizer")


class LmEvalBackend(Backend):
    """This class itself serves a model class that the pack does not know, such as a user's own."""

    def __init__(
        self, call: EvaluateCall, metadata: Mapping[str, object], shared: SharedByTasks
    ) -> None:
        super().__init__(ModelArgs({**call.model_args, **metadata}, shared.hub), shared)
        self.call = call
        self.lm: LanguageModel = call.lm
        self.rank = self.lm.rank
        self._chunked = ChunkedAsker(self.lm, self._call_model)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.call.model_args, self.call.gen_kwargs)

    def check_model(self) -> None:
        """Before the first task uses the model, mend or note what lm-eval has loaded wrongly."""

    # Which model it is

    def identity(self) -> list[object]:
        # A cluster serves one model from many addresses. The user says so by giving `model_name`.
        address = None if self.given.get("model_name") else self.address()
        return [
            type(self.lm).__name__,
            self.model_name(),
            address,
            self.think_end_token,
            traits_in(self.call.model_args),
            [self.given.get(key) for key in _IDENTIFYING_ARGS],
        ]

    def weights(self) -> list[object]:
        return [self.stamps_of(self.given.get(key)) for key in _PATH_ARGS]

    def may_change_unseen(self) -> bool:
        """True for a class that the pack does not know, too. Several ranks cannot test it."""
        is_unknown_class = type(self) is LmEvalBackend and self.lm.world_size == 1
        return super().may_change_unseen() or is_unknown_class

    def stamps_of(self, model: object) -> list[FileStamp]:
        """The stamps of the files that the model args choose from this name or folder."""
        return stamps_of(model, self.given.get("subfolder"), self.given.get("revision"))

    # How it reads a prompt

    def window(self, is_capped: bool) -> Window | None:
        """The window that the model args give, or else the model object, or else its config."""
        tokenizer = self.tokenizer_for_window()
        if tokenizer is None:
            return None
        given = self.given
        config = given.config(given.model) or given.config(given.get("tokenizer"))
        size = given.window() or vars(self.lm).get("max_length")  # A property might raise.
        if not isinstance(size, int):
            size = int(resolve_max_length(config, tokenizer))
        if getattr(config, "is_encoder_decoder", False):
            return Window(TokenCounter(tokenizer), size, prompt_only=size)
        return Window(TokenCounter(tokenizer), size, with_reply=size)

    def tokenizer(self, may_fetch: bool) -> FoundTokenizer:
        own = vars(self.lm).get("tokenizer")  # A property might load files, or raise.
        if hasattr(own, "encode"):
            return FoundTokenizer(own)
        return self.given.tokenizer()

    def tokenizer_for_window(self) -> Tokenizer | None:
        """The model's tokenizer. If there is none, the user is told how to name one."""
        found = self.tokenizer(may_fetch=True)
        if found.tokenizer is not None:
            return found.tokenizer
        problem = f"No tokenizer {found.why_none}, so prompts are left whole."
        # Not to --model_args: some backends would obey that, or pass it on to their server.
        remedy = "To fit them, add tokenizer=NAME,max_length=N to --metadata."
        if self.knows_its_cuts:
            log.info(f"{problem} {remedy}")
        else:
            risk = "The backend may cut them unseen: `trimmed` is N/A."
            self.shared.warn_once(f"{problem} {risk} {remedy}")
        return None

    def template_source(self) -> object:
        return self.lm.chat_template(True)

    # How it writes a reply

    def sampling(self, sent: Generation) -> Sampling | None:
        """Backends disagree on whether a temperature samples without `do_sample`."""
        if not (sent.get("do_sample") or sent.get("temperature")):
            return None
        seeds = [sent.get("seed"), self.given.get("seed"), *self.call.seeds]
        return Sampling(is_certain=bool(sent.get("do_sample")), seed=joined_seeds(seeds))

    @property
    def hides_reasoning(self) -> bool:
        return hasattr(self.lm, "think_end_token")

    def option(self, name: str) -> object:
        return getattr(self.lm, name, self.given.get(name))

    # How it is asked

    def ask(self, jobs: list[Job], receiver: Receiver, filler: Request) -> None:
        self._chunked.ask(jobs, receiver, filler, in_small_chunks=self.needs_small_chunks())

    def probe(self, request: Request | None, filler: Request) -> Reply:
        receiver = _OneReply()
        self.ask([Job(request)] if request else [], receiver, filler)
        return receiver.reply

    def holds_on_any_rank(self, condition: bool) -> bool:
        return bool(most_on_any_rank(self.lm, int(condition)))

    def of_all_ranks(self, items: list[Item]) -> list[Item]:
        if self.lm.world_size == 1:
            return items
        items_by_rank = self.lm.gather_object(items, dst=0) or []
        return [item for items_of_rank in items_by_rank for item in items_of_rank]

    def needs_small_chunks(self) -> bool:
        """Whether a kill during one long call would lose replies that could have been kept."""
        return self.call.is_named or self.call.cache is not None

    def generate(self, requests: list[Request], on_early_reply: OnEarlyResult) -> list[Reply]:
        """The replies of one call of the model's `generate_until`."""

        def on_text(arguments: models.Arguments, text: object) -> None:
            on_early_reply(arguments, reply_of(text))

        with models.reporting_results(self.lm, on_text):
            texts = models.call_model(self.lm, requests)
        return [reply_of(text) for text in texts]

    def _likelihoods(self, requests: list[Request], on_early: OnEarlyResult) -> list[Likelihood]:
        def on_pair(arguments: models.Arguments, pair: tuple[float, bool]) -> None:
            on_early(arguments, Likelihood(*pair))

        with models.reporting_results(self.lm, on_pair):
            pairs = models.call_model(self.lm, requests)
        return [Likelihood(*pair) for pair in pairs]

    def _call_model(self, jobs: list[Job], receiver: Receiver) -> list[Result]:
        """The results of one call of the model. `receiver` can keep each before the call ends."""
        requests = [job.request for job in jobs]
        # A user's subclass may yet change a result that its parent class has shown.
        are_early_results_final = models.is_stock(models.method_for(self.lm, requests[0]))
        early = _EarlyResults(jobs if are_early_results_final else [], receiver)
        with self.secrets.hidden_in_logs():
            if requests[0].choice:
                return list(self._likelihoods(requests, early.keep))
            return list(self.generate(requests, early.keep))


class Dummy(LmEvalBackend):
    """lm-eval's `dummy` reads nothing, so it cuts nothing. A tokenizer makes it act as a model."""

    knows_its_cuts = True

    def model_name(self) -> str | None:
        return super().model_name() or "dummy"

    def template_source(self) -> object:
        return None


def reply_of(returned: object) -> Reply:
    """The reply for what a model's `generate_until` returned, of which nothing else is known."""
    placeholder = os.environ.get("LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER")
    if returned is None or returned == placeholder:
        return Reply(error="the backend gave no reply")
    return Reply(without_surrogates(text_of(returned)))  # or lm-eval could save no samples file


class _EarlyResults:
    """Finds the job that an early result belongs to, since lm-eval names only its arguments."""

    def __init__(self, jobs: list[Job], receiver: Receiver) -> None:
        self._receiver = receiver
        self._waiting: defaultdict[str, list[Job]] = defaultdict(list)  # Repeats share arguments.
        for job in jobs:
            if job.key:
                self._waiting[repr(job.request.arguments)].append(job)

    def keep(self, arguments: models.Arguments, result: Result) -> None:
        jobs = self._waiting[repr(tuple(arguments))]
        if jobs:
            self._receiver.keep(jobs.pop(0), result)


class _OneReply:
    """The receiver for a probe."""

    reply = Reply()

    def keep(self, job: Job, result: Result) -> None:
        """A probe's reply is not kept."""

    def accept(self, job: Job, result: Result) -> list[Job]:
        assert isinstance(result, Reply)
        self.reply = result
        return []
