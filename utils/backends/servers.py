"""Backends that send their requests to a server."""

import asyncio
import json
import re
import ssl
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import certifi
import requests
from lm_eval.defaults import DEFAULT_MAX_LENGTH, DEFAULT_OTHER_SEED
from lm_eval.models.utils import resolve_max_length

from ..messages import SeekqaError
from ..metrics.answer import END_TOKEN
from ..records.credentials import model_in
from ..records.description import digest
from ..records.reply import Reply
from ..records.responses import error_words, replies_in
from ..records.setup import joined_seeds
from .base import (
    Accept,
    Arguments,
    Backend,
    Generation,
    Job,
    Keep,
    Sampling,
    Window,
    count_bos,
    files_in,
    stops_of,
)
from .failures import Failure
from .internals import api_options, request_body
from .sending import Send, Sender
from .tokens import TokenCounter

# APIs refuse an empty list of stops. lm-eval's OpenAI backend has this one as its default.
IDLE_STOP = "<|endoftext|>"
_BRIEF = {"max_gen_toks": 16, "until": [IDLE_STOP]}
_KINDS = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp", "library": "ollama"}
# Other servers refuse such a field, misread it, or have none.
_PENALTIES = {"vllm": "repetition_penalty", "sglang": "repetition_penalty"}
_PENALTIES |= {"llama.cpp": "repeat_penalty"}
_RENAMED = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_DROPPABLE = ("stop", "stop_sequences", "temperature", "seed", *_PENALTIES.values())
_ROUTE = r"(?:(?:/chat)?/completions|/generate)/?(?=\?|$)"


class Stated(NamedTuple):
    """What a server says of itself."""

    kind: str | None = None
    window: int | None = None
    source: str | None = None  # the path or Hub name behind the served name
    weights: str | None = None  # a hash of all that it says of them


class Server(Backend):
    is_api = True
    _sends_tokens = False

    # What it is

    @property
    def stated(self) -> Stated:
        return self.evaluation.shared("stated", self._ask_what_it_is)

    def _ask_what_it_is(self) -> Stated:
        listing = re.sub(
            _ROUTE, lambda at: "/v1/models" if "gen" in at[0] else "/models", self._url
        )
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            entries = self._get(listing)["data"] if listing != self._url else []
            by_name = {entry["id"].removesuffix(":latest"): entry for entry in entries}
            own = (
                by_name[str(self.model_name()).removesuffix(":latest")]
                if entries[1:]
                else entries[0]
            )
            kind, root = _KINDS.get(own.get("owned_by")), listing.partition("/v1/")[0]
            facts = by_name.get(own.get("parent"), {}) | {k: v for k, v in own.items() if v}
            facts |= facts.get("meta", {})
            if kind == "llama.cpp":
                with suppress(OSError, ValueError, LookupError):
                    props = self._get(f"{root}/props")
                    facts["root"] = props.get("model_path")
                    facts["n_ctx"] = props["default_generation_settings"]["n_ctx"]
            if kind == "ollama":
                _ = self.answering_model  # which makes it load the model
                loaded = self._get(f"{root}/api/ps")["models"]
                facts |= next((entry for entry in loaded if own["id"] in entry.values()), {})
            sizes = map(facts.get, ("max_model_len", "n_ctx", "context_length"))
            window = next((size for size in sizes if isinstance(size, int) and size > 0), None)
            source, marks = facts.get("root"), [*map(facts.get, ("n_params", "size", "digest"))]
            marks = [facts.get("digest")] if kind == "ollama" else [source or own["id"], *marks]
            return Stated(kind, window, source, kind and digest([marks, files_in(source)]))
        return Stated()

    def _get(self, url: str) -> Any:
        return requests.get(url, headers=self.headers(), verify=self._verify, timeout=10).json()

    @property
    def answering_model(self) -> str | None:
        return self.evaluation.shared("greeted", lambda: self._sender.probe(self._greeting).model)

    def facts(self) -> dict[str, Any]:
        return {"server_kind": self.stated.kind, "served_weights": self.stated.weights}

    def identity(self) -> list[Any]:
        return [*super().identity(), self.stated.weights, self._seed]

    def window(self, is_capped: bool) -> Window | None:
        tokenizer = self._tokenizer_for_window() if self._size or is_capped else None
        if tokenizer is None:
            return None
        counter = TokenCounter(tokenizer, self._encoded if self._sends_tokens else None)
        return Window(counter, self._size, self._size and self._size - 1, cuts=self._sends_tokens)

    @cached_property
    def _size(self) -> int | None:
        """The window. lm-eval's default says nothing of the model, so it is never used."""
        own = int(self.lm.max_length) + isinstance(self, Api)  # whose class takes one token off
        changed = own != DEFAULT_MAX_LENGTH and own
        if size := self.given.given_window() or changed or self.stated.window:
            return size
        # A tokenizer under another name says nothing of the served model.
        is_own = (
            self._sends_tokens and getattr(self.lm.tokenizer, "name_or_path", 0) == self.lm.model
        )
        config = self.given.config(self.lm.model) if is_own else None
        return int(resolve_max_length(config, self.lm.tokenizer)) if config else None

    def tokenizer(self, may_fetch: bool) -> tuple[Any, str]:
        if hasattr(own := getattr(self.lm, "tokenizer", None), "encode"):
            return own, ""
        if not (may_fetch or self.given.args.get("tokenizer")):
            return None, "is named"
        source = self.stated.source if self.stated.kind != "llama.cpp" else None
        found = self.given.tokenizer(source) if source else (None, "")
        return found if found[0] else self.given.tokenizer(self.model_name())

    # How it is asked

    def request(self, generation: Generation) -> Generation:
        penalty = _PENALTIES.get(self.stated.kind or "")
        plain = {penalty: 1.0} if penalty and penalty not in generation else {}
        self.corrections += (f"{key}=1" for key in plain)
        return plain | generation | {"until": stops_of(generation) or [IDLE_STOP]}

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
        return self.given.args.get("seed", self.evaluation.seeds[-1])

    def finish(self, reply: Reply, generation: Generation, end: object) -> Reply:
        """A server may have been sent no stops, or not know the model's end token."""
        reply = super().finish(reply, generation, end).until(stops_of(generation))
        token = END_TOKEN.search(reply.text)
        return reply.until([token[0]]).corrected("end token") if token else reply

    def ask(self, jobs: list[Job], keep: Keep, accept: Accept, filler: Any) -> None:
        if filler.request_type == "generate_until" and self._is_stock("generate_until"):
            return self._sender.ask(jobs, accept) if jobs else None
        with self._explaining_failures():
            # One goes first, or a wrong key would give a traceback for each concurrent request.
            for part in (jobs[:1], jobs[1:]):
                super().ask(part, keep, accept, filler)

    def probe(self, request: Any, filler: Any) -> Reply:
        if request is None or not self._is_stock("generate_until"):
            return super().probe(request, filler)
        return self._sender.probe(request.args)

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """For requests that the backend sends itself, where any failure ends the run."""
        try:
            yield
        except (OSError, aiohttp.ClientError, asyncio.TimeoutError) as error:
            traceback.clear_frames(error.__traceback__)  # or its progress bar would end the output
            raise self._hidden(Failure.of_error(error)).as_error() from None

    def _hidden(self, failure: Failure) -> Failure:
        return replace(failure, words=self.secrets.hidden(failure.words))

    @property
    def _sender(self) -> Sender:
        given = self.evaluation.model_args
        attempts, concurrency = (
            int(given.get(key, 0)) for key in ("max_retries", "num_concurrent")
        )
        batch_size, own_concurrency = api_options(self.lm)[:2]
        if not self.evaluation.is_named:  # an object does not tell what its user gave
            attempts, concurrency = getattr(self.lm, "max_retries", 0), own_concurrency
        options = self._connect, self._greeting, attempts or None, batch_size, concurrency or None
        return self.evaluation.shared("sender", partial(Sender, *options))

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Send]:
        """With the proxy, certificates and password that lm-eval's `requests` would use."""
        plain = requests.Session()
        prepared = plain.prepare_request(requests.Request("POST", self._url))
        found = plain.merge_environment_settings(self._url, {}, None, self._verify, None)
        trusted: Any = certifi.where() if found["verify"] is True else found["verify"]
        where: Any = {"capath" if trusted and Path(trusted).is_dir() else "cafile": trusted}
        is_checked = trusted and self._url.startswith("https")
        options: dict[str, Any] = {"ssl": is_checked and ssl.create_default_context(**where)}
        options["proxy"] = requests.utils.select_proxy(self._url, found["proxies"])
        url = re.sub("(?<=://)[^/]*@", "", self._url)
        password = prepared.headers.get("Authorization")
        seconds = float(getattr(self.lm, "timeout", self.given.args.get("timeout", 300)))
        timeout, connector = aiohttp.ClientTimeout(seconds), aiohttp.TCPConnector(limit=0)

        async def post(body: Generation) -> Any:
            headers = self.headers() | ({"Authorization": password} if password else {})
            async with session.post(url, json=body, headers=headers, **options) as response:
                text = (await response.read()).decode(errors="replace")
            if response.status == 200:
                with suppress(ValueError):
                    return json.loads(text)
            raise Failure.of_response(response.status, self.secrets.hidden(text), response.headers)

        async with aiohttp.ClientSession(timeout=timeout, connector=connector) as session:
            yield partial(self._send, post)

    async def _send(self, post: Any, batch: list[Arguments]) -> list[Reply]:
        prompts, generation = [prompt for prompt, _ in batch], batch[0][1]
        refused: set[str] = self.evaluation.shared("refused fields", set)
        body = self._body(prompts, generation)
        left_out = sorted(refused & body.keys())
        body |= {_RENAMED[key]: body[key] for key in left_out if key in _RENAMED}
        body = {key: value for key, value in body.items() if key not in left_out}
        try:
            replies = self._replies_in(await self._call(post, body, prompts, generation), prompts)
        except Failure as failure:
            fields = [key for key in body if key in (*_DROPPABLE, *_RENAMED)]
            field = failure.refused_field(
                key for key in fields if _RENAMED.get(key) not in left_out
            )
            if field is None or (field not in refused and "answered" in self.evaluation.loaded):
                raise
            refused.add(field)
            return await self._send(post, batch)
        for reply in replies if len(replies) >= len(batch) else [Reply(error="too few replies")]:
            if reply.error:
                raise self._hidden(Failure(200, reply.error, ending=reply.ending))
        self.evaluation.loaded["answered"] = True  # a later refusal is not of a field
        corrections = [f"no {key}" for key in left_out]
        return [reply.corrected(*corrections) for reply in replies[: len(batch)]]

    async def _call(self, post: Any, body: Any, prompts: list[Any], generation: Generation) -> Any:
        try:
            if self._is_stock("model_call", owner="TemplateAPI"):
                return await post(body)
            call = partial(self.lm.model_call, generate=True, gen_kwargs=generation)
            return await asyncio.to_thread(call, messages=self._messages(prompts))
        except (Failure, SeekqaError, AssertionError):
            raise
        except Exception as error:  # each client library has errors of its own
            raise self._hidden(Failure.of_error(error)) from None

    def _is_stock(self, name: str, owner: str = "") -> bool:
        """False if a subclass has its own way, which then stands."""
        method = getattr(type(self.lm), name, None)
        return not method or (
            method.__module__.startswith("lm_eval.") and owner in method.__qualname__
        )

    def _replies_in(self, body: Any, prompts: list[Any]) -> list[Reply]:
        if not self._is_stock("parse_generations"):
            return [*map(self.reply_of, self.lm.parse_generations(outputs=body, contexts=prompts))]
        return replies_in(body) or [
            Reply(error=f"a response of an unknown shape: {error_words(body)}")
        ]

    def _messages(self, prompts: list[Any]) -> list[Any]:
        return prompts

    def _encoded(self, text: str) -> list[int]:
        raise NotImplementedError

    def _body(self, prompts: list[Any], generation: Generation) -> Generation:
        """llama.cpp's. lm-eval's `gguf` would send no reply length."""
        body = {"prompt": prompts[0], "temperature": 0, "stop": stops_of(generation)}
        body |= {"max_tokens": generation.get("max_gen_toks", 256), "seed": self._seed or 0}
        return body | {
            key: generation[key]
            for key in generation.keys() - {"until", "max_gen_toks", "do_sample"}
        }

    @property
    def _greeting(self) -> Arguments:
        return "Hello", _BRIEF

    @property
    def _url(self) -> str:
        return f"{self.lm.base_url.rstrip('/')}/v1/completions"

    @property
    def _verify(self) -> Any:
        return getattr(self.lm, "verify_certificate", True)


class Api(Server):
    def model_name(self) -> str | None:
        return model_in({"model": self.lm.model})

    def headers(self) -> dict[str, str]:
        try:
            return dict(self.lm.header)
        except ValueError as error:  # lm-eval's words for a key that is not set
            raise SeekqaError(str(error)) from None

    def request(self, generation: Generation) -> Generation:
        sent, arguments = super().request(generation), self._template_arguments()
        if arguments and self._is_chat:
            sent["chat_template_kwargs"] = arguments | sent.get("chat_template_kwargs", {})
        if not any(map(str.strip, sent["until"])):  # Anthropic refuses stops of white space
            sent["until"] = [*sent["until"], IDLE_STOP]
        return sent

    def chat_template(self, stock: Any) -> Any:
        """lm-eval's own would leave out `enable_thinking` and the like."""
        arguments = self._template_arguments()
        if not (stock and arguments and self._template()):
            return stock

        def apply(messages: Any, add_generation_prompt: bool = True) -> Any:
            ending = {"add_generation_prompt": add_generation_prompt}
            ending["continue_final_message"] = not add_generation_prompt
            return self.lm.tokenizer.apply_chat_template(
                messages, tokenize=False, **ending, **arguments
            )

        return apply

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        """A server that is sent text adds its own, which the pack never sees."""
        if not self._sends_tokens:
            return None
        if (sent := self._encoded(prompt)) != self.lm.tok_encode(prompt):
            self.corrections.append("one BOS")
        return count_bos(self.lm.tokenizer, sent, prompt)

    @property
    def hides_reasoning(self) -> bool:
        is_stock = self._is_stock("generate_until") and self._is_stock("parse_generations")
        return super().hides_reasoning and not is_stock

    def _encoded(self, text: str) -> list[int]:
        """With one BOS token where the tokenizer has one, unless the user has turned that off."""
        if not callable(self.lm.tokenizer) or self.given.args.get("add_bos_token") is False:
            return list(self.lm.tok_encode(text))
        return TokenCounter(self.lm.tokenizer).ids(text)

    def _messages(self, prompts: list[Any]) -> list[Any]:
        return [*map(self._encoded, prompts)] if self._sends_tokens else prompts

    def _body(self, prompts: list[Any], generation: Generation) -> Generation:
        if self._is_chat and isinstance(prompts[0], str):
            raise SeekqaError("A chat API takes messages. Add --apply_chat_template.")
        messages = self._messages(prompts)
        # As lm-eval does, cut what no task has fitted. The greeting comes before any window.
        if self._sends_tokens and generation is not _BRIEF and self._size:
            room = self._size - 1 - generation.get("max_gen_toks", api_options(self.lm)[2])
            messages = [tokens[-room:] for tokens in messages]
        body = request_body(self.lm, generation, self.lm.create_message(messages), self._seed)
        if "max_completion_tokens" in body and "stop" not in body:
            # lm-eval takes any name with a 5 in it for a model that accepts neither field.
            body |= {
                "stop": stops_of(generation)[:4],
                "temperature": generation.get("temperature", 0),
            }
        return body

    @property
    def _seed(self) -> Any:
        """lm-eval would send its default under every --seed, and so repeat one draw."""
        own, of_run = api_options(self.lm)[3], super()._seed
        return own if own != DEFAULT_OTHER_SEED or of_run is None else of_run

    @cached_property
    def _is_chat(self) -> bool:
        with suppress(TypeError, LookupError, AttributeError):  # a subclass may want other input
            return "messages" in request_body(self.lm, _BRIEF, [{"role": "", "content": ""}], 0)
        return False

    @property
    def _greeting(self) -> Arguments:
        messages = [{"role": "user", "content": "Hello"}]
        return self.lm.apply_chat_template(messages) if self._is_chat else "Hello", _BRIEF

    @property
    def _sends_tokens(self) -> bool:  # type: ignore[override]
        return bool(self.lm.tokenized_requests)

    @property
    def _url(self) -> str:
        return str(self.lm.base_url)

    def _template(self) -> Any:
        """A chat server applies its own, which the pack never sees."""
        return self._sends_tokens and getattr(self.lm.tokenizer, "chat_template", None)
