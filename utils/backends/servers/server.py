"""Backends that send their requests to a server: what goes into one, and what comes of it."""

import asyncio
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import aiohttp
from lm_eval.defaults import DEFAULT_MAX_LENGTH, DEFAULT_OTHER_SEED
from lm_eval.models.utils import resolve_max_length

from ...adapter.internals import api_options, request_body
from ...messages import SeekqaError
from ...metrics.answer import END_TOKEN
from ...records.credentials import Secrets
from ...records.model_args import model_in, server_in
from ...records.reply import Reply
from ...records.responses import error_words, replies_in
from ...records.signature import joined_seeds
from .. import base
from ..base import Accept, Arguments, Backend, Generation, Job, Keep, Sampling, Window, stops_of
from ..tokens import TokenCounter, count_bos
from .client import Failure, Post, Stated, ask_what_it_is, connect
from .sending import Send, Sender

# APIs refuse an empty list of stops. lm-eval's OpenAI backend has this one as its default.
IDLE_STOP = "<|endoftext|>"
_BRIEF = {"max_gen_toks": 16, "until": [IDLE_STOP]}
# Other servers refuse such a field, misread it, or have none.
_PENALTIES = {"vllm": "repetition_penalty", "sglang": "repetition_penalty"}
_PENALTIES |= {"llama.cpp": "repeat_penalty"}
_RENAMED = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_DROPPABLE = {"stop", "stop_sequences", "temperature", "seed", *_PENALTIES.values(), *_RENAMED}
_DEFAULT_ATTEMPTS = 3  # lm-eval's `max_retries`


class Server(Backend):
    is_api = is_known = True

    # What it is

    @property
    def api(self) -> Any:
        """lm-eval's class, which knows the address, the headers and the shape of a request."""
        return self.lm

    @cached_property
    def secrets(self) -> Secrets:
        try:
            return Secrets(self.evaluation.model_args, self.api.header)
        except ValueError as error:  # lm-eval's words for a key that is not set
            raise SeekqaError(str(error)) from None

    @property
    def stated(self) -> Stated:
        def ask() -> Stated:
            return ask_what_it_is(self.api, self.model_name(), lambda: self.answering_model)

        return self.evaluation.shared(Stated, ask)

    @property
    def answering_model(self) -> str | None:
        return self._sender.greet(self._connect).model

    @property
    def server(self) -> str | None:
        return server_in({"base_url": self.lm.base_url})

    def model_name(self) -> str | None:
        return model_in({"model": self.lm.model})

    def facts(self) -> dict[str, Any]:
        return {"server_kind": self.stated.kind, "served_weights": self.stated.weights}

    def identity(self) -> list[Any]:
        return [*super().identity(), self._seed]

    def weights(self) -> list[Any]:
        return [*super().weights(), self.stated.weights]

    def window(self, is_capped: bool) -> Window | None:
        tokenizer = self._tokenizer_for_window() if self._size or is_capped else None
        if tokenizer is None:
            return None
        counter = TokenCounter(tokenizer, self._encoded if self._sends_tokens else None)
        return Window(counter, self._size, self._size and self._size - 1, cuts=self._sends_tokens)

    @cached_property
    def _size(self) -> int | None:
        """The window. lm-eval's default says nothing of the model, so it is never used."""
        own = int(self.api.max_length) + 1  # its class takes one token off
        changed = own != DEFAULT_MAX_LENGTH and own
        if size := self.given.given_window() or changed or self.stated.window:
            return size
        # A tokenizer under another name says nothing of the served model.
        is_own = getattr(self.api.tokenizer, "name_or_path", 0) == self.api.model
        config = self.given.config(self.api.model) if is_own and self._sends_tokens else None
        return int(resolve_max_length(config, self.api.tokenizer)) if config else None

    def tokenizer(self, may_fetch: bool) -> tuple[Any, str]:
        if hasattr(self.api.tokenizer, "encode"):
            return self.api.tokenizer, ""
        if not (may_fetch or self.given.args.get("tokenizer")):
            return None, "is named"
        source = self.stated.source if self.stated.kind != "llama.cpp" else None
        found = self.given.tokenizer(source) if source else (None, "")
        return found if found[0] else self.given.tokenizer(self.model_name())

    @property
    def hides_reasoning(self) -> bool:
        is_stock = self._is_stock("generate_until") and self._is_stock("parse_generations")
        return super().hides_reasoning and not is_stock

    def _is_stock(self, name: str, owner: str = "") -> bool:
        """False if a subclass has its own way, which then stands."""
        method = getattr(type(self.lm), name, None) or getattr(type(self.api), name)
        return base.is_stock(method) and owner in method.__qualname__

    @cached_property
    def _is_chat(self) -> bool:
        with suppress(TypeError, LookupError, AttributeError):  # a subclass may want other input
            return "messages" in request_body(self.api, _BRIEF, [{"role": "", "content": ""}], 0)
        return False

    @property
    def _sends_tokens(self) -> bool:
        return bool(self.api.tokenized_requests)

    def _template(self) -> Any:
        """A chat server applies its own, which the pack never sees."""
        return self._sends_tokens and getattr(self.api.tokenizer, "chat_template", None)

    # What it is sent

    def request(self, generation: Generation) -> Generation:
        penalty, stops = _PENALTIES.get(self.stated.kind or ""), stops_of(generation)
        plain = {penalty: 1.0} if penalty and penalty not in generation else {}
        self.corrections += (f"{key}=1" for key in plain)
        # Anthropic also refuses a list of nothing but white space.
        stops += [] if "".join(stops).strip() else [IDLE_STOP]
        sent: Generation = {**plain, **generation, "until": stops}
        if (arguments := self._template_arguments()) and self._is_chat:
            sent["chat_template_kwargs"] = arguments | sent.get("chat_template_kwargs", {})
        return sent

    def chat_template(self, stock: Any) -> Any:
        """lm-eval's own would leave out `enable_thinking` and the like."""
        arguments = self._template_arguments()
        if not (stock and arguments and self._template()):
            return stock

        def apply(messages: Any, add_generation_prompt: bool = True) -> Any:
            options = arguments | {"add_generation_prompt": add_generation_prompt}
            options["continue_final_message"] = not add_generation_prompt
            return self.api.tokenizer.apply_chat_template(messages, tokenize=False, **options)

        return apply

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        """An API that takes no temperature samples at 1."""
        is_dropped = any("no temperature" in reply.corrections for reply in replies)
        return {"temperature": 1} if is_dropped and generation.get("temperature") != 1 else {}

    def sampling(self, sent: Generation) -> Sampling | None:
        """Servers ignore `do_sample`, so the temperature decides."""
        if not sent.get("temperature"):
            return None
        seed = self._body([self._greeting[0]], sent).get("seed")
        return Sampling(seed=joined_seeds([seed]), seed_is_sent=seed is not None)

    @property
    def _seed(self) -> Any:
        """lm-eval would send its default under every --seed, and so repeat one draw."""
        own = api_options(self.api).seed
        of_run = self.given.args.get("seed", self.evaluation.seeds[-1])
        return own if own != DEFAULT_OTHER_SEED or of_run is None else of_run

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        """A server that is sent text adds its own, which the pack never sees."""
        if not self._sends_tokens:
            return None
        if (sent := self._encoded(prompt)) != self.api.tok_encode(prompt):
            self.corrections.append("one BOS")
        return count_bos(self.api.tokenizer, sent, prompt)

    def _encoded(self, text: str) -> list[int]:
        """With one BOS token where the tokenizer has one, unless the user has turned that off."""
        if not callable(self.api.tokenizer) or self.given.args.get("add_bos_token") is False:
            return list(self.api.tok_encode(text))
        return TokenCounter(self.api.tokenizer).ids(text)

    def _messages(self, prompts: list[Any], generation: Generation) -> list[Any]:
        if self._is_chat and isinstance(prompts[0], str):
            raise SeekqaError("A chat API takes messages. Add --apply_chat_template.")
        messages = [*map(self._encoded, prompts)] if self._sends_tokens else prompts
        # As lm-eval does, cut what no task has fitted. The greeting comes before any window.
        if self._sends_tokens and generation is not _BRIEF and self._size:
            reply = generation.get("max_gen_toks", api_options(self.api).reply_length)
            return [tokens[-(self._size - 1 - reply) :] for tokens in messages]
        return messages

    def _body(self, prompts: list[Any], generation: Generation) -> Generation:
        messages = self.api.create_message(self._messages(prompts, generation))
        body = request_body(self.api, generation, messages, self._seed)
        if "max_completion_tokens" in body and "stop" not in body:
            # lm-eval takes any name with a 5 in it for a model that accepts neither field.
            body["stop"] = stops_of(generation)[:4]
            body["temperature"] = generation.get("temperature", 0)
        return {key: value for key, value in body.items() if value is not None}

    @property
    def _greeting(self) -> Arguments:
        messages = [{"role": "user", "content": "Hello"}]
        return self.api.apply_chat_template(messages) if self._is_chat else "Hello", _BRIEF

    # How it is asked

    def ask(self, jobs: list[Job], keep: Keep, accept: Accept, filler: Any) -> None:
        if filler.request_type == "generate_until" and self._is_stock("generate_until"):
            return self._sender.ask(self._connect, jobs, accept) if jobs else None
        try:  # the backend sends these itself, and any failure ends the run
            # One goes first, or a wrong key would give a traceback for each concurrent request.
            for part in (jobs[:1], jobs[1:]):
                super().ask(part, keep, accept, filler)
        except (OSError, aiohttp.ClientError, asyncio.TimeoutError) as error:
            traceback.clear_frames(error.__traceback__)  # or its progress bar would end the output
            raise self._hidden(Failure.of_error(error)).as_error() from None

    def probe(self, request: Any, filler: Any) -> Reply:
        if request is None or not self._is_stock("generate_until"):
            return super().probe(request, filler)
        return self._sender.probe(self._connect, request.args)

    @cached_property
    def _sender(self) -> Sender:
        own, given = api_options(self.api), self.evaluation.model_args
        # A model object does not tell which values its user gave, so it keeps its concurrency.
        is_found = self.evaluation.is_named and not given.get("num_concurrent")
        is_patient = self.api.max_retries == _DEFAULT_ATTEMPTS and "max_retries" not in given
        attempts = 0 if is_patient else self.api.max_retries
        options = self._greeting, attempts, own.batch_size, 0 if is_found else own.concurrency
        return self.evaluation.shared(Sender, partial(Sender, *options))

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Send]:
        async with connect(self.api, self.secrets) as post:
            yield partial(self._send, post)

    async def _send(self, post: Post, batch: list[Arguments]) -> list[Reply]:
        """If the API refuses a field by name, ask again without it."""
        prompts, generation = [prompt for prompt, _ in batch], batch[0][1]
        body, refused = self._body(prompts, generation), self._sender.refused_fields
        left_out = sorted(refused & body.keys())
        body |= {_RENAMED[key]: body[key] for key in left_out if key in _RENAMED}
        body = {key: value for key, value in body.items() if key not in left_out}
        try:
            replies = self._replies_in(await self._call(post, body, prompts, generation), prompts)
        except Failure as failure:
            droppable = _DROPPABLE - {*map(_RENAMED.get, left_out)}  # none is renamed back
            field = failure.refused_field(key for key in body if key in droppable)
            # Once a request has worked, its fields are not at fault.
            if field is None or (field not in refused and self._sender.answered_at):
                raise
            refused.add(field)
            return await self._send(post, batch)
        for reply in replies if len(replies) >= len(batch) else [Reply(error="too few replies")]:
            if reply.error:
                raise self._hidden(Failure(200, reply.error, ending=reply.ending))
        corrections = [f"no {key}" for key in left_out]
        return [reply.corrected(*corrections) for reply in replies[: len(batch)]]

    async def _call(self, post: Post, body: Any, prompts: list[Any], generation: Generation) -> Any:
        try:
            if self._is_stock("model_call", owner="TemplateAPI"):
                return await post(body)
            call = partial(self.api.model_call, generate=True, gen_kwargs=generation)
            return await asyncio.to_thread(call, messages=self._messages(prompts, generation))
        except (Failure, SeekqaError, AssertionError):
            raise
        except Exception as error:  # each client library has errors of its own
            raise self._hidden(Failure.of_error(error)) from None

    def _replies_in(self, body: Any, prompts: list[Any]) -> list[Reply]:
        if not self._is_stock("parse_generations"):
            return [*map(self.reply_of, self.api.parse_generations(outputs=body, contexts=prompts))]
        if replies := replies_in(body):
            return replies
        return [Reply(error=f"a response of an unknown shape: {error_words(body)}")]

    def _hidden(self, failure: Failure) -> Failure:
        return replace(failure, words=self.secrets.hidden(failure.words))

    def finish(self, reply: Reply, generation: Generation, end: object) -> Reply:
        """A server may have been sent no stops, or not know the model's end token."""
        reply = super().finish(reply, generation, end).until(stops_of(generation))
        token = END_TOKEN.search(reply.text)
        return reply.until([token[0]]).corrected("end token") if token else reply


class Gguf(Server):
    """lm-eval's `gguf` sends no reply length and has no timeout, so its other class stands in."""

    @cached_property
    def api(self) -> Any:
        from lm_eval.models.openai_completions import LocalCompletionsAPI

        keys = ("num_concurrent", "max_retries", "timeout")
        return LocalCompletionsAPI(
            base_url=f"{self.lm.base_url.rstrip('/')}/v1/completions",
            tokenizer_backend=None,
            max_length=int(self.lm.max_length),
            eos_string=IDLE_STOP,
            header={"Accept": "application/json"},  # or it would send OpenAI's key
            **{key: self.given.args[key] for key in keys if key in self.given.args},
        )

    def model_name(self) -> str | None:
        return model_in(self.given.args)
