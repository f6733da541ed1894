"""The backend for lm-eval's API classes, such as `local-completions`."""

import asyncio
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial

import aiohttp
from lm_eval.defaults import DEFAULT_MAX_LENGTH, DEFAULT_OTHER_SEED
from lm_eval.models.utils import resolve_max_length

from ...adapter.model_types import ApiModel
from ...adapter.models import api_options, is_stock
from ...messages import SeekqaError
from ...records.credentials import Secrets
from ...records.generation import IDLE_STOP, Generation, stops_of
from ...records.model_args import model_in, server_in
from ...records.prompt import ChatTemplate, Message, Prompt
from ...records.reply import Reply
from ...records.request import Request
from ...records.signature import joined_seeds
from ...records.tokenizer import chat_template_of
from ..base import Sampling, Window
from ..jobs import Job, Receiver
from ..lm_eval_backend import LmEvalBackend
from ..model_args import NO_TOKENIZER_NAMED, FoundTokenizer
from ..tokens import BosTokens, TokenCounter, count_bos
from .attempts import Attempter, without_secrets
from .bodies import BodyMaker, takes_messages
from .client import connect
from .failures import Failure
from .inquiry import ServerInquiry
from .kinds import Stated
from .patience import Patience
from .retrying import Send
from .sending import Sender

_LM_EVALS_MAX_RETRIES = 3


class Server(LmEvalBackend):
    """The pack sends the requests itself. lm-eval's class gives their address and shape."""

    lm: ApiModel
    is_server = True
    knows_its_cuts = True

    @property
    def api(self) -> ApiModel:
        """The object of lm-eval's that knows how a request to this server looks."""
        return self.lm

    @cached_property
    def secrets(self) -> Secrets:
        try:
            return Secrets(self.call.model_args, self.api.header)
        except ValueError as error:  # lm-eval's words for a key that is not set
            raise SeekqaError(str(error)) from None

    @property
    def stated(self) -> Stated:
        """What the server says of itself. It is asked only once."""
        if self.shared.stated is None:
            inquiry = ServerInquiry(self.api, greet=self.answering_model)
            self.shared.stated = inquiry.stated(self.model_name())
        return self.shared.stated

    # Which model it is

    def model_name(self) -> str | None:
        return model_in({"model": self.lm.model})

    def identity(self) -> list[object]:
        return [*super().identity(), self._seed]

    def weights(self) -> list[object]:
        return [*super().weights(), self.stated.weights]

    def is_identified(self) -> bool:
        return bool(self.model_name() or self.stated.weights)

    def answering_model(self) -> str | None:
        # The window is not asked for here, as some servers state it only after a first reply.
        return self._sender.greet(partial(self._connect, self._uncut_bodies)).model

    def address(self) -> str | None:
        return server_in({"base_url": self.lm.base_url})

    def facts(self) -> dict[str, str | None]:
        return {"server_kind": self.stated.kind.name, "served_weights": self.stated.weights}

    # How it reads a prompt

    def window(self, is_capped: bool) -> Window | None:
        size = self._window_size
        if size is None and not is_capped:  # There is nothing to fit the prompts to.
            return None
        tokenizer = self.tokenizer_for_window()
        if tokenizer is None:
            return None
        encode = self._uncut_bodies.encode if self._sends_token_ids else None
        return Window(
            TokenCounter(tokenizer, encode),
            size,
            with_reply=None if size is None else size - 1,  # lm-eval's class spares one token.
            cuts=self._sends_token_ids,
        )

    @cached_property
    def _window_size(self) -> int | None:
        """The user's window, or else the server's, or else that in the model's config."""
        # A model object does not tell what its user gave. But lm-eval's default says nothing of the
        # model, so only another value counts. Its class has taken one token off that value.
        of_object = int(self.api.max_length) + 1
        given_to_object = of_object if of_object != DEFAULT_MAX_LENGTH else None
        size = self.given.window() or given_to_object or self.stated.window
        return size or self._window_in_config()

    def _window_in_config(self) -> int | None:
        # If the tokenizer has another name, the served name is probably none on the Hub.
        tokenizer_name = getattr(self.api.tokenizer, "name_or_path", None)
        if not self._sends_token_ids or tokenizer_name != self.api.model:
            return None
        config = self.given.config(self.api.model)
        return int(resolve_max_length(config, self.api.tokenizer)) if config else None

    def tokenizer(self, may_fetch: bool) -> FoundTokenizer:
        if hasattr(self.api.tokenizer, "encode"):
            return FoundTokenizer(self.api.tokenizer)
        if not (may_fetch or self.given.get("tokenizer")):
            return NO_TOKENIZER_NAMED
        if self.stated.tokenizer_source:
            behind_served_name = self.given.tokenizer(self.stated.tokenizer_source)
            if behind_served_name.tokenizer is not None:
                return behind_served_name
        return self.given.tokenizer(self.model_name())

    def template_source(self) -> object:
        """A chat server applies its own template, which the pack never sees."""
        return chat_template_of(self.api.tokenizer) if self._sends_token_ids else None

    def has_chat_template(self) -> bool | None:
        return True if self.template_source() else None

    def chat_template(self, stock: ChatTemplate) -> ChatTemplate:
        """lm-eval's own would leave out `enable_thinking` and the like."""
        if self.template_arguments() and self.template_source():
            return self._apply_template_with_arguments
        return stock

    def _apply_template_with_arguments(
        self, messages: list[Message], add_generation_prompt: bool = True
    ) -> Prompt:
        assert self.api.tokenizer is not None
        return self.api.tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=not add_generation_prompt,
            **self.template_arguments(),
        )

    def bos_tokens(self, prompt: str) -> BosTokens | None:
        """A server that is sent text adds its own, which the pack never sees."""
        if not self._sends_token_ids or self.api.tokenizer is None:
            return None
        return count_bos(self.api.tokenizer, self._uncut_bodies.encode(prompt), prompt)

    def corrects_bos(self, prompt: str) -> bool:
        if not self._sends_token_ids:
            return False
        return self._uncut_bodies.encode(prompt) != self.api.tok_encode(prompt)

    @property
    def _sends_token_ids(self) -> bool:
        return bool(self.api.tokenized_requests)

    # How it writes a reply

    def to_send(self, generation: Generation) -> Generation:
        stops = stops_of(generation)
        # APIs refuse an empty list, and Anthropic also one of nothing but white space.
        if not "".join(stops).strip():
            stops.append(IDLE_STOP)
        sent: Generation = self._penalty_turned_off(generation) | generation | {"until": stops}
        arguments = self.template_arguments()
        if arguments and self._uncut_bodies.is_chat:
            sent["chat_template_kwargs"] = arguments | sent.get("chat_template_kwargs", {})
        return sent

    def corrections(self, generation: Generation) -> list[str]:
        return [f"{field}=1" for field in self._penalty_turned_off(generation)]

    def _penalty_turned_off(self, generation: Generation) -> Generation:
        """The argument that undoes the server's repetition penalty, unless the user gave one."""
        field = self.stated.kind.penalty_field
        if field is None or field in generation:
            return {}
        return {field: 1.0}

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        """An API that takes no temperature samples at 1."""
        was_refused = any("no temperature" in reply.corrections for reply in replies)
        if was_refused and generation.get("temperature") != 1:
            return {"temperature": 1}
        return {}

    def sampling(self, sent: Generation) -> Sampling | None:
        """Servers ignore `do_sample`, so the temperature decides. Not all APIs take a seed."""
        if not sent.get("temperature"):
            return None
        bodies = self._uncut_bodies
        seed = bodies.body([bodies.greeting.prompt], sent).get("seed")
        return Sampling(seed=joined_seeds([seed]), seed_is_sent=seed is not None)

    @property
    def _seed(self) -> int:
        """The seed to send. lm-eval's own is the same under every --seed, and so repeats a draw."""
        of_object = api_options(self.api).seed
        of_run: int | None = self.given.args.get("seed", self.call.seeds.torch)
        if of_object != DEFAULT_OTHER_SEED or of_run is None:
            return of_object
        return of_run

    @property
    def hides_reasoning(self) -> bool:
        """The pack reads the responses itself, unless a user's subclass does."""
        is_read_by_subclass = self._overrides("generate_until") or self._overrides(
            "parse_generations"
        )
        return super().hides_reasoning and is_read_by_subclass

    # How it is asked

    def ask(self, jobs: list[Job], receiver: Receiver, filler: Request) -> None:
        if filler.choice or self._overrides("generate_until"):
            self._ask_through_lm_eval(jobs, receiver, filler)
        elif jobs:
            self._sender.ask(partial(self._connect, self._bodies), jobs, receiver)

    def probe(self, request: Request | None, filler: Request) -> Reply:
        if request is None or self._overrides("generate_until"):
            return super().probe(request, filler)
        return self._sender.probe(partial(self._connect, self._bodies), request)

    def _ask_through_lm_eval(self, jobs: list[Job], receiver: Receiver, filler: Request) -> None:
        """Let lm-eval's class send the requests. Any failure then ends the run."""
        try:
            # One goes first, or a wrong key would give a traceback for each concurrent request.
            super().ask(jobs[:1], receiver, filler)
            super().ask(jobs[1:], receiver, filler)
        except (OSError, aiohttp.ClientError, asyncio.TimeoutError) as error:
            # This closes lm-eval's progress bar, which would otherwise print after our message.
            traceback.clear_frames(error.__traceback__)
            raise without_secrets(Failure.of_error(error), self.secrets).as_error() from None

    @property
    def _sender(self) -> Sender:
        if self.shared.sender is None:
            options = api_options(self.api)
            # A model object does not tell which values its user gave, so it keeps its concurrency.
            finds_own_pace = self.call.is_named and not self.call.model_args.get("num_concurrent")
            self.shared.sender = Sender(
                greeting=self._uncut_bodies.greeting,
                patience=self._patience(),
                batch_size=options.batch_size,
                concurrency=None if finds_own_pace else options.concurrency,
            )
        return self.shared.sender

    def _patience(self) -> Patience:
        max_retries = self.api.max_retries
        is_given = max_retries != _LM_EVALS_MAX_RETRIES or "max_retries" in self.call.model_args
        return Patience.of_user(max_retries) if is_given and max_retries else Patience()

    @cached_property
    def _uncut_bodies(self) -> BodyMaker:
        adds_bos = self.given.get("add_bos_token") is not False
        return BodyMaker(self.api, takes_messages(self.api), self._seed, adds_bos)

    @cached_property
    def _bodies(self) -> BodyMaker:
        window = self._window_size if self._sends_token_ids else None
        return replace(self._uncut_bodies, window=window)

    @asynccontextmanager
    async def _connect(self, bodies: BodyMaker) -> AsyncIterator[Send]:
        # Some of lm-eval's own classes post through their API's client library, too.
        posts_plainly = type(self.api).model_call.__qualname__ == "TemplateAPI.model_call"
        async with connect(self.api, self.secrets) as connection:
            attempter = Attempter(
                self.api,
                bodies,
                connection,
                self.secrets,
                self._sender,
                has_own_call=not posts_plainly,
                has_own_parser=self._overrides("parse_generations"),
            )
            yield attempter.send

    def _overrides(self, method_name: str) -> bool:
        """Whether a user's subclass has its own version of this method, which then stands."""
        method = getattr(type(self.lm), method_name, None)
        return method is not None and not is_stock(method)
