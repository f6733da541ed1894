"""Backends that send their requests to a server."""

from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any

from lm_eval.defaults import DEFAULT_MAX_LENGTH, DEFAULT_OTHER_SEED
from lm_eval.models.utils import (
    normalize_gen_kwargs,
    postprocess_generated_text,
    resolve_max_length,
)

from ..messages import SeekqaError
from ..records.credentials import model_in
from ..records.reply import Reply
from ..records.responses import error_words, replies_in
from ..records.setup import joined_seeds
from .base import Backend, Generation, Keep, Sampling, Window, count_bos, stops_of
from .internals import batching_of, default_reply_length, request_body
from .sending import Sender, explaining_failures, served_window
from .tokens import TokenCounter

# APIs refuse an empty list of stops. lm-eval's OpenAI backend has this one as its default.
_IDLE_STOP = "<|endoftext|>"
_ENCODING = Lock()  # a tokenizer may not be used by two threads at once


class Server(Backend):
    """It sends text, so the window is what the user, the server or the protocol names."""

    is_api = True

    def window(self, is_capped: bool) -> Window | None:
        size = self.given.given_window() or self._changed_max_length() or self._served_window()
        if not size and not is_capped:
            return None
        tokenizer = self._tokenizer_for_window()
        if tokenizer is None:
            return None
        return Window(TokenCounter(tokenizer), size, shared=size and size - 1, cuts=False)

    def tokenizer(self, may_fetch: bool) -> tuple[Any, str]:
        if hasattr(own := getattr(self.lm, "tokenizer", None), "encode"):
            return own, ""
        if may_fetch or self.given.args.get("tokenizer"):
            return self.given.tokenizer(self.model_name())
        return None, "is named"

    def sampling(self, sent: Generation) -> Sampling | None:
        return None

    def _loglikelihood(self, requests: list[Any], keep: Keep) -> list[Any]:
        with explaining_failures(self.secrets):
            # One goes first, or a wrong key would give a traceback for each concurrent request.
            first = super()._loglikelihood(requests[:1], keep)
            return first + (super()._loglikelihood(requests[1:], keep) if requests[1:] else [])

    def _served_window(self) -> int | None:
        return None

    def _changed_max_length(self) -> int | None:
        return None if self.lm.max_length == DEFAULT_MAX_LENGTH else int(self.lm.max_length)


class LlamaCpp(Server):
    def request(self, generation: Generation) -> Generation:
        return generation | {"until": stops_of(generation) or [_IDLE_STOP]}

    def forced(self, generation: Generation) -> Generation:
        """It sends the stop strings, a temperature of 0, and nothing else."""
        unsent = generation.keys() - {"until", "do_sample", "temperature"} | {"max_gen_toks"}
        return dict.fromkeys(unsent) | ({"temperature": 0} if generation.get("temperature") else {})

    def _generate(self, requests: list[Any], keep: Keep, answered: list[Any]) -> list[Reply]:
        return self._sender.ask(requests, keep, answered)

    @cached_property
    def _sender(self) -> Sender:
        return Sender(self._send, self.secrets, attempts=3)

    def _send(self, prompts: list[Any], generation: Generation) -> list[Reply] | None:
        """lm-eval's own call keeps the server's words to itself when a request fails."""
        import requests

        body = {
            "prompt": prompts[0],
            "temperature": self.lm.temperature,
            "stop": generation["until"],
        }
        response = requests.post(f"{self.lm.base_url}/v1/completions", json=body)
        response.raise_for_status()
        replies = replies_in(response.json())
        return replies and [replace(reply, text=reply.text.strip()) for reply in replies]


class Api(Server):
    def model_name(self) -> str | None:
        return model_in({"model": self.lm.model})

    def window(self, is_capped: bool) -> Window | None:
        lm = self.lm
        if not lm.tokenized_requests:
            return super().window(is_capped)
        size = lm.max_length + 1
        if size == DEFAULT_MAX_LENGTH and "max_length" not in self.evaluation.model_args:
            # A tokenizer under another name says nothing of the served model's window.
            is_own = getattr(lm.tokenizer, "name_or_path", None) == lm.model
            config = self.given.config(lm.model) if is_own else None
            own = resolve_max_length(config, lm.tokenizer) if config else size
            size = min(size, self._served_window() or own)
            if size == DEFAULT_MAX_LENGTH:
                self.warn(
                    f"lm-eval's window of {size} tokens applies. Give max_length=N in --model_args."
                )
        return Window(TokenCounter(lm.tokenizer, lm.tok_encode), size, shared=size - 1)

    def request(self, generation: Generation) -> Generation:
        stops, body = self._sent_stops(generation), request_body(self.lm, generation)
        if stops is not None and not (stops and all(stops)):
            generation = generation | {"until": [*stops_of(generation), _IDLE_STOP]}
        if "seed" in body and self.sampling(generation):
            # lm-eval would send its default under every --seed, and so repeat one draw.
            seed = self.evaluation.seeds[-1]
            is_chosen = "seed" in self.given.args or body["seed"] != DEFAULT_OTHER_SEED
            generation = {"seed": body["seed"] if is_chosen or seed is None else seed} | generation
        return generation

    def sampling(self, sent: Generation) -> Sampling | None:
        """Servers ignore `do_sample`, so the temperature decides."""
        if not (request_body(self.lm, sent) or sent).get("temperature"):
            return None
        return Sampling(seed=joined_seeds([sent.get("seed")]), seed_is_sent="seed" in sent)

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        """A server that is sent text adds its own, which the pack never sees."""
        lm = self.lm
        if not lm.tokenized_requests:
            return None
        return count_bos(lm.tokenizer, lm.tok_encode(prompt), prompt)

    def _served_window(self) -> int | None:
        if "served window" not in self.evaluation.loaded:
            self.evaluation.loaded["served window"] = served_window(self.lm)
        window: int | None = self.evaluation.loaded["served window"]
        return window

    def forced(self, generation: Generation) -> Generation:
        asked = normalize_gen_kwargs(generation).get("temperature", 0)
        sent = request_body(self.lm, generation).get("temperature", asked)
        return {} if sent == asked else {"temperature": sent}

    def headers(self) -> dict[str, str]:
        try:
            return dict(self.lm.header)
        except ValueError as error:  # lm-eval's words for a key that is not set
            raise SeekqaError(str(error)) from None

    @property
    def hides_reasoning(self) -> bool:
        return super().hides_reasoning and not self._is_stock("generate_until", "parse_generations")

    def _generate(self, requests: list[Any], keep: Keep, answered: list[Any]) -> list[Reply]:
        if self._is_stock("generate_until"):
            return self._sender.ask(requests, keep, answered)
        with explaining_failures(self.secrets):
            return super()._generate(requests, keep, answered)

    def _is_stock(self, *methods: str) -> bool:
        """False if a user's subclass has its own way, which then stands."""
        return all(
            getattr(type(self.lm), name).__module__.startswith("lm_eval.") for name in methods
        )

    @cached_property
    def _sender(self) -> Sender:
        return Sender(self._send, self.secrets, self.lm.max_retries, *batching_of(self.lm))

    def _send(self, prompts: list[Any], generation: Generation) -> list[Reply]:
        lm, messages = self.lm, prompts
        if lm.tokenized_requests:  # which lm-eval cuts from the left
            room = lm.max_length - generation.get("max_gen_toks", default_reply_length(lm))
            with _ENCODING:
                encoded = lm.tok_encode(prompts, add_special_tokens=lm.add_bos_token)
            messages = [tokens[-room:] for tokens in encoded]
        body = lm.model_call(messages=messages, generate=True, gen_kwargs=generation)
        is_stock = self._is_stock("parse_generations")
        if is_stock and (replies := replies_in(body)):
            return replies
        texts = lm.parse_generations(outputs=body, contexts=prompts)
        if is_stock and not any(texts):  # lm-eval gives an empty text for what it cannot read
            words = error_words(self.secrets.hidden(str(body)))
            return [Reply(error=f"a response of an unknown shape: {words}")] * len(prompts)
        return [*map(self.reply_of, texts)]

    def finish(self, reply: Reply, generation: Generation) -> Reply:
        reply, sent = super().finish(reply, generation), self._sent_stops(generation) or []
        dropped = [stop for stop in stops_of(generation) if stop not in sent]
        text = postprocess_generated_text(reply.text, dropped, None)
        return reply if text == reply.text else replace(reply, text=text, ending="stop")

    def _sent_stops(self, generation: Generation) -> Any:
        body = request_body(self.lm, generation)
        return body.get("stop", body.get("stop_sequences"))

    def _changed_max_length(self) -> int | None:
        size = int(self.lm.max_length) + 1
        return None if size == DEFAULT_MAX_LENGTH else size

    def _setting(self, name: str) -> Any:
        return super()._setting(name) if name == "think_end_token" else None

    def _template(self) -> Any:
        """A chat server applies its own, which the pack never sees."""
        return self.lm.tokenized_requests and getattr(self.lm.tokenizer, "chat_template", None)
