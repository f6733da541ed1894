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
from ...adapter.models import api_options, is_stock, use_key
from ...messages import SeekqaError
from ...records.credentials import Secrets
from ...records.generation import PLACEHOLDER_STOP, Generation, stops_of
from ...records.model_args import model_name_in, server_in
from ...records.prompt import ChatTemplate, Message, Prompt
from ...records.reply import Reply
from ...records.request import Request
from ...records.signature import joined_seeds
from ...records.tokenizer import Tokenizer, chat_template_of
from ..base import Sampling, Window, WindowLearned
from ..counting import PromptCounter
from ..estimates import EstimatingCounter, TooLong
from ..jobs import Job, Receiver
from ..lm_eval_backend import LmEvalBackend
from ..model_args import NO_TOKENIZER_NAMED, FoundTokenizer
from ..tokens import BosTokens, TokenCounter, count_bos
from .attempts import Attempter, without_secrets
from .bodies import BRIEF_REPLY, BodyMaker, takes_messages
from .client import Connection, Endpoint, connect
from .failures import Failure
from .inquiry import ServerInquiry
from .kinds import UNKNOWN_KIND
from .kinds.kind import Stated
from .patience import Patience
from .retrying import Send
from .sending import Sender, as_reply

_LM_EVALS_MAX_RETRIES = 3


class Server(LmEvalBackend):
    """The pack sends the requests itself. lm-eval's class gives their address and shape.

    The *greeting* is a tiny request, which shows that the server works and which model answers.
    """

    lm: ApiModel
    is_server = True
    knows_its_cuts = True

    @property
    def api(self) -> ApiModel:
        """The object of lm-eval's that knows how a request to this server looks."""
        return self.lm

    @cached_property
    def secrets(self) -> Secrets:
        key = self.call.model_args.get("api_key")
        if key:  # lm-eval takes this argument, and then sends the key of the environment.
            use_key(self.api, str(key))
        try:
            return Secrets(self.call.model_args, self.call.gen_kwargs, self.api.header)
        except ValueError as error:  # lm-eval's words for a key that is not set
            raise SeekqaError(str(error)) from None

    def check_model(self) -> None:
        _ = self.secrets  # No request may go out before the right key is in place.

    @property
    def stated(self) -> Stated:
        """What the server says of itself. It is asked only once."""
        if self.shared.stated is None:
            self.shared.stated = self._inquiry.stated(self.model_name())
        return self.shared.stated

    @cached_property
    def _inquiry(self) -> ServerInquiry:
        return ServerInquiry(Endpoint.of(self.api), greet=self.answering_model)

    # Which model it is

    def model_name(self) -> str | None:
        return model_name_in({"model": self.lm.model})

    def identity(self) -> list[object]:
        return [*super().identity(), self._seed]

    def weights(self) -> list[object]:
        return [*super().weights(), self.stated.weights]

    def answering_model(self) -> str | None:
        # The window is not asked for here, as some servers state it only after a first reply.
        return self._sender.greet(partial(self._connect, self._plain_bodies)).model

    def address(self) -> str | None:
        return server_in({"base_url": self.lm.base_url})

    def facts(self) -> dict[str, str | None]:
        return {"server_kind": self.stated.kind.name, "served_weights": self.stated.weights}

    # How it reads a prompt

    def window(self, is_capped: bool) -> Window | None:
        size = self._window_size
        if size is None and not is_capped:  # There is nothing to fit the prompts to.
            return None
        return Window(
            self._counter,
            size,
            # lm-eval's class spares one token, so a prompt that it encodes must too.
            with_reply=size - 1 if size and self._sends_token_ids else size,
            cuts=self._sends_token_ids,
        )

    def states_its_window(self) -> bool:
        own = self.stated.window
        return own is not None and (self._window_size or own) <= own

    @cached_property
    def _counter(self) -> PromptCounter:
        """The best way to count: a tokenizer, the server's routes, or the counts in its replies."""
        named = self.tokenizer(may_fetch=False)
        if named.tokenizer is None and self.given.get("tokenizer"):
            raise SeekqaError(f"No tokenizer {named.why_none}. Correct it, or leave it out.")
        tokenizer = named.tokenizer or self._tokenizer_of_source()
        if tokenizer is None:
            fields = {"model": self.api.model, "chat_template_kwargs": self.template_arguments()}
            of_server = self.stated.kind.counter(self._inquiry, fields)
            if of_server is not None:
                return of_server
            tokenizer = self.tokenizer(may_fetch=True).tokenizer
        if tokenizer is None:
            return EstimatingCounter(self._count_by_usage, method="usage", is_count_cheap=False)
        return TokenCounter(tokenizer, self._plain_bodies.encode if self._sends_token_ids else None)

    def _count_by_usage(self, prompt: Prompt) -> int | None:
        """Ask for a reply of a few tokens, only for the server's count of the prompt.

        None if it gives no count. If it refuses the prompt's length, this raises `WindowLearned` or
        else `TooLong`.
        """
        generation = self.to_send(BRIEF_REPLY)
        outcome = self._sender.probe(
            partial(self._connect, self._bodies), Request(prompt, generation)
        )
        if isinstance(outcome, Reply):
            return outcome.prompt_tokens
        self._raise_if_window_learned(outcome)
        if outcome.is_too_long:
            raise TooLong
        return None

    @property
    def _window_size(self) -> int | None:
        """The user's window, or else the server's, or else that in the model's config."""
        of_server = self.shared.learned_window or self.stated.window
        return self._given_window or of_server or self._window_in_config

    @property
    def _given_window(self) -> int | None:
        # A model object does not tell what its user gave. But lm-eval's default says nothing of the
        # model, so only another value counts. Its class has taken one token off that value.
        of_object = int(self.api.max_length) + 1
        return self.given.window() or (of_object if of_object != DEFAULT_MAX_LENGTH else None)

    @cached_property
    def _window_in_config(self) -> int | None:
        source = None
        if self.stated.kind.has_window_of_config:
            source = self.stated.source
        # If the tokenizer has another name, the served name is probably none on the Hub.
        elif (
            self._sends_token_ids
            and getattr(self.api.tokenizer, "name_or_path", "") == self.api.model
        ):
            source = self.api.model
        config = self.given.config(source)
        return int(resolve_max_length(config, self.api.tokenizer)) if config else None

    def _raise_if_window_learned(self, failure: Failure) -> None:
        """Raise `WindowLearned`, if the failure names a smaller window than was known."""
        known = self._window_size
        if failure.window and self._given_window is None and (not known or failure.window < known):
            self.shared.learned_window = failure.window
            raise WindowLearned(str(failure.as_error())) from None

    def tokenizer(self, may_fetch: bool) -> FoundTokenizer:
        if hasattr(self.api.tokenizer, "encode"):
            return FoundTokenizer(self.api.tokenizer)
        if self.given.get("tokenizer"):
            return self.given.tokenizer()
        if not may_fetch:
            return NO_TOKENIZER_NAMED
        of_source = self._tokenizer_of_source()
        return FoundTokenizer(of_source) if of_source else self.given.tokenizer(self.model_name())

    def _tokenizer_of_source(self) -> Tokenizer | None:
        """The tokenizer of the folder or Hub name that the server says it has loaded."""
        source = self.stated.source
        return self.given.tokenizer(source).tokenizer if source else None

    def template_source(self) -> object:
        """A chat server applies its own template, which the pack never sees."""
        return chat_template_of(self.api.tokenizer) if self.api.tokenized_requests else None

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
        return count_bos(self.api.tokenizer, self._plain_bodies.encode(prompt), prompt)

    def corrects_bos(self, prompt: str) -> bool:
        if not self._sends_token_ids:
            return False
        return self._plain_bodies.encode(prompt) != self.api.tok_encode(prompt)

    @property
    def _sends_token_ids(self) -> bool:
        return bool(self.api.tokenized_requests) and self.stated.kind.takes_token_ids

    # How it writes a reply

    def to_send(self, generation: Generation) -> Generation:
        stops = stops_of(generation)
        # APIs refuse an empty list, and Anthropic also one of nothing but white space.
        if not "".join(stops).strip():
            stops.append(PLACEHOLDER_STOP)
        sent: Generation = self._penalty_turned_off(generation) | generation | {"until": stops}
        arguments = self.template_arguments()
        if arguments and self._plain_bodies.is_chat:
            sent["chat_template_kwargs"] = arguments | sent.get("chat_template_kwargs", {})
        return sent

    def corrections(self, generation: Generation) -> list[str]:
        return [f"{field}=1" for field in self._penalty_turned_off(generation)]

    def _penalty_turned_off(self, generation: Generation) -> Generation:
        """The argument that undoes the server's repetition penalty, unless the user gave one."""
        field = self.stated.penalty_field
        if field is None or field in generation:
            return {}
        return {field: 1.0}

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        """An API that takes no temperature samples at 1."""
        was_refused = any("no temperature" in reply.corrections for reply in replies)
        if was_refused and generation.get("temperature") != 1:
            return self.stated.forced | {"temperature": 1}
        return self.stated.forced

    def sampling(self, sent: Generation) -> Sampling | None:
        """How the server samples, or None if it decodes greedily. It ignores `do_sample`."""
        if not sent.get("temperature"):
            return None
        # Not all APIs take a seed. The body of a request, which is never sent, shows it.
        bodies = self._plain_bodies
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
        try:
            if filler.choice or self._overrides("generate_until"):
                self._ask_through_lm_eval(jobs, receiver, filler)
            elif jobs:
                self._sender.ask(partial(self._connect, self._bodies), jobs, receiver)
        except Failure as failure:
            self._raise_if_window_learned(failure)
            raise failure.as_error(self._remedy_for_route(failure)) from None

    def probe(self, request: Request | None, filler: Request) -> Reply:
        if request is None or self._overrides("generate_until"):
            return super().probe(request, filler)
        return as_reply(self._sender.probe(partial(self._connect, self._bodies), request))

    def _ask_through_lm_eval(self, jobs: list[Job], receiver: Receiver, filler: Request) -> None:
        """Let lm-eval's class send the requests. Any failure then ends the run."""
        try:
            # One goes first, or a wrong key would give a traceback for each concurrent request.
            super().ask(jobs[:1], receiver, filler)
            super().ask(jobs[1:], receiver, filler)
        except (OSError, aiohttp.ClientError, asyncio.TimeoutError) as error:
            # This closes lm-eval's progress bar, which would otherwise print after our message.
            traceback.clear_frames(error.__traceback__)
            raise without_secrets(Failure.of_error(error), self.secrets) from None

    def _remedy_for_route(self, failure: Failure) -> str | None:
        """The remedy, if the server has never answered and the route is of another API."""
        route = str(self.api.base_url).partition("?")[0].rstrip("/")
        may_be_of_shape = failure.status in (400, 404, 422, 500) and not self._sender.has_had_answer
        if not may_be_of_shape or not route.endswith("/completions"):
            return None
        if route.endswith("/chat/completions") == self._plain_bodies.is_chat:
            return None
        return (
            "The backend and the route do not match: local-chat-completions takes "
            "/v1/chat/completions, and local-completions /v1/completions"
        )

    @property
    def _sender(self) -> Sender:
        if self.shared.sender is None:
            options = api_options(self.api)
            # A model object does not tell which values its user gave, so it keeps its concurrency.
            finds_own_pace = self.call.is_named and not self.call.model_args.get("num_concurrent")
            self.shared.sender = Sender(
                greeting=self._plain_bodies.greeting,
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
    def _plain_bodies(self) -> BodyMaker:
        """Makes bodies without asking the server anything, as for the very first request."""
        return BodyMaker(
            self.api,
            is_chat=takes_messages(self.api),
            seed=self._seed,
            adds_bos=self.given.get("add_bos_token") is not False,
            sends_token_ids=bool(self.api.tokenized_requests),
        )

    @property
    def _bodies(self) -> BodyMaker:
        """Makes the bodies of questions, for which the server's window and kind must be known."""
        return replace(
            self._plain_bodies, sends_token_ids=self._sends_token_ids, window=self._window_size
        )

    @asynccontextmanager
    async def _connect(self, bodies: BodyMaker) -> AsyncIterator[Send]:
        # The greeting may be sent while the server is still being asked what it is.
        kind = self.shared.stated.kind if self.shared.stated else UNKNOWN_KIND
        has_own_parser = self._overrides("parse_generations")
        async with self.open_connection() as connection:
            attempter = Attempter(
                self.api,
                UNKNOWN_KIND if has_own_parser else kind,  # which reads only the usual responses
                bodies,
                connection,
                self.secrets,
                self._sender,
                has_own_parser,
                self.client_arguments(),
            )
            yield attempter.send

    def client_arguments(self) -> Generation:
        """What to add to each call of a class that posts through a client library."""
        return {}

    @asynccontextmanager
    async def open_connection(self) -> AsyncIterator[Connection | None]:
        """None for a class that posts in its own way, as through its API's client library."""
        if type(self.api).model_call.__qualname__ != "TemplateAPI.model_call":
            yield None
            return
        async with connect(Endpoint.of(self.api), self.secrets) as connection:
            yield connection

    def _overrides(self, method_name: str) -> bool:
        """Whether a user's subclass has its own version of this method, which then stands."""
        method = getattr(type(self.lm), method_name, None)
        return method is not None and not is_stock(method)
