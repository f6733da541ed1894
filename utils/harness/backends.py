"""Ask the running model how it reads a prompt and what it does with a request.

Each class follows the lm-eval class that `_KNOWN` names, and so that class's subclasses too.
"""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lm_eval.defaults import DEFAULT_MAX_LENGTH
from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text

from ..description import model_in
from ..messages import without_surrogates
from .counting import TokenCounter
from .evaluation import Run
from .internals import request_body
from .model_args import ModelArgs, configured_window

Generation = dict[str, Any]

# APIs refuse an empty list of stops. lm-eval's OpenAI backend has this one as its default.
_IDLE_STOP = "<|endoftext|>"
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
    size: int | None  # as its user would name it
    shared: int | None = None  # the tokens that prompt and reply have between them
    prompt_only: int | None = None
    cuts: bool = True  # whether lm-eval's class cuts a longer prompt, or sends it on

    def room(self, reply: int) -> int | None:
        limits = (self.prompt_only, self.shared and self.shared - reply)
        return min((limit for limit in limits if limit is not None), default=None)


class Backend:
    """A model object that says nothing, for which the model args must speak."""

    is_known = False
    is_api = False
    ranks_meet = False  # in every call that generates, so all must make as many calls

    def __init__(self, run: Run, metadata: Mapping[str, Any]) -> None:
        self.run, self.lm = run, run.model
        self.given = ModelArgs(run.model_args | dict(metadata), run)

    def model_name(self) -> str | None:
        return model_in(self.given.args)

    def window(self, is_capped: bool) -> Window | None:
        """None, after a warning, if prompts should be counted and cannot be."""
        given, args = self.given, self.given.args
        own = getattr(self.lm, "__dict__", {})  # a property may load or raise
        tokenizer = self._tokenizer(own.get("tokenizer"))
        if tokenizer is None:
            return None
        config = given.config(given.model) or given.config(args.get("tokenizer"))
        size = given.given_window() or _whole(own.get("max_length"))
        if not size:
            size = configured_window(config, tokenizer)
            size = self._api_default(size) if given.name_an_api else size
        kind = args.get("backend")
        is_encoder_decoder = kind == "seq2seq" or (
            kind != "causal" and getattr(config, "is_encoder_decoder", False)
        )
        if is_encoder_decoder and not given.name_an_api:
            return Window(TokenCounter(tokenizer), size, prompt_only=size)
        return Window(TokenCounter(tokenizer), size, shared=size - given.name_an_api)

    def reasoning(self, chat: bool) -> dict[str, Any]:
        """The signature's fields for the chat template and for thinking."""
        fields = {"think_end_token": self._setting("think_end_token")}
        if chat:
            arguments = dict(self._setting("chat_template_args") or {})
            thinking = arguments.pop("enable_thinking", self._setting("enable_thinking"))
            fields |= {"enable_thinking": thinking, "template_args": arguments}
            fields["template"] = self._template()
        return fields

    def request(self, generation: Generation) -> Generation:
        """The arguments under which the backend does what `generation` says, if any do."""
        return generation

    def forced(self, generation: Generation) -> Generation:
        """What the backend does otherwise than `generation` says, and the pack cannot stop."""
        return {}

    def finish(self, reply: str | None, generation: Generation) -> str:
        """Do for a reply what the backend leaves undone."""
        token = None if hasattr(self.lm, "think_end_token") else self._setting("think_end_token")
        text = without_surrogates(reply or "")  # or lm-eval could save no samples file
        return str(postprocess_generated_text(text, None, token and str(token)))

    def _setting(self, name: str) -> Any:
        return getattr(self.lm, name, self.given.args.get(name))

    def _template(self) -> Any:
        return self.lm and self.lm.chat_template(True)

    def _tokenizer(self, own: Any = None, name: str | None = None) -> Any:
        tokenizer, reason = (own, "") if hasattr(own, "encode") else self.given.tokenizer(name)
        if tokenizer is None:
            unseen = "" if self.is_known else " The backend may cut them unseen: `trimmed` is N/A."
            # Some backends obey or pass on a `tokenizer` among their own arguments.
            self.run.warn_once(
                f"No tokenizer {reason}, so prompts are left whole.{unseen} To fit them, add "
                "tokenizer=NAME,max_length=N to --metadata."
            )
        return tokenizer

    def _api_default(self, models_own: int) -> int:
        if models_own >= DEFAULT_MAX_LENGTH:
            self.run.warn_once(
                f"API backends cut prompts to a window of {DEFAULT_MAX_LENGTH} tokens, so they are "
                "fitted to that. To raise it, add max_length=N (the server's context size) to "
                "--model_args; max_model_len is not read."
            )
        return min(models_own, int(DEFAULT_MAX_LENGTH))


class _Dummy(Backend):
    """It reads nothing, so it cuts nothing. Given a tokenizer, it stands in for that model."""

    is_known = True

    def model_name(self) -> str | None:
        return super().model_name() or "dummy"

    def _template(self) -> Any:
        return None


class _Engine(Backend):
    """vLLM, and what the other local backends share with it."""

    is_known = True

    def model_name(self) -> str | None:
        args = getattr(self.lm, "model_args", {})
        adapter = getattr(getattr(self.lm, "lora_request", None), "lora_path", None)
        model = args.get("model") or args.get("model_path") or self.lm.model
        return model_in({"peft": adapter, "model": model, "revision": args.get("revision")})

    def window(self, is_capped: bool) -> Window | None:
        counter = TokenCounter(self.lm.tokenizer, self.lm.tok_encode)
        return Window(counter, self.lm.max_length, shared=self.lm.max_length)

    def _setting(self, name: str) -> Any:
        return getattr(self.lm, name, None)

    def _template(self) -> Any:
        own = getattr(self.lm, "hf_chat_template", None)
        return own or getattr(self.lm.tokenizer, "chat_template", None)


class _TensorRT(_Engine):
    def window(self, is_capped: bool) -> Window | None:
        counter, size = TokenCounter(self.lm.tokenizer, self.lm.tok_encode), self.lm.max_length
        return Window(counter, size, shared=size + self.lm.max_output_len, prompt_only=size)


class _Transformers(_Engine):
    @property
    def ranks_meet(self) -> bool:  # type: ignore[override]
        return self.lm.batch_size == "auto" and not getattr(self.lm, "sizes_its_batches", False)

    def model_name(self) -> str | None:
        keys = ("peft", "delta", "pretrained", "revision")
        return model_in({key: getattr(self.lm, key, None) for key in keys})

    def window(self, is_capped: bool) -> Window | None:
        lm, size = self.lm, self.lm.max_length
        counter = TokenCounter(lm.tokenizer, lambda text: lm.tok_batch_encode([text])[0][0])
        truncates_at = lm.tokenizer.model_max_length if lm.truncation else size
        shared = size if lm.backend == "causal" else None
        return Window(counter, size, shared, prompt_only=min(size, truncates_at))

    def request(self, generation: Generation) -> Generation:
        config, hold = self._generation_config, self.run.until_the_end.enter_context
        if getattr(config, "max_new_tokens", None):
            self.run.warn_once(
                f"The checkpoint's max_new_tokens={config.max_new_tokens} would beat max_gen_toks. "
                "It is set aside for this run."
            )
            hold(_without_max_new_tokens(config))
        plain = {
            key: value
            for key, value in PLAIN_DECODING.items()
            if key not in generation and getattr(config, key, None) not in (None, value)
        }
        if plain:
            own = ",".join(f"{key}={getattr(config, key)}" for key in plain)
            self.run.warn_once(
                f"The checkpoint's generation_config has {own}, which is no part of the protocol "
                "and is turned off. To use it, give it in --gen_kwargs."
            )
        if self.lm.backend != "causal":
            # `hf` adds the prompt's length to an encoder-decoder's reply unless given this.
            plain["max_length"] = normalize_gen_kwargs(generation)["max_gen_toks"] + 1
            hold(_without_max_length_advice())
        return plain | generation

    def forced(self, generation: Generation) -> Generation:
        if not normalize_gen_kwargs(generation)["do_sample"]:
            return {}
        keys = {"top_k", "top_p", "min_p", "typical_p"} - generation.keys()
        return {key: own for key in keys if (own := getattr(self._generation_config, key, None))}

    @property
    def _generation_config(self) -> Any:
        return getattr(self.lm.model, "generation_config", None)


class _Server(Backend):
    """It sends text, so only a window that the user or the protocol names can apply."""

    is_known = is_api = True

    def window(self, is_capped: bool) -> Window | None:
        size = self.given.given_window() or self._changed_max_length()
        if not size and not is_capped:
            return None
        tokenizer = self._tokenizer(getattr(self.lm, "tokenizer", None), self.model_name())
        if tokenizer is None:
            return None
        return Window(TokenCounter(tokenizer), size, shared=size and size - 1, cuts=False)

    def _changed_max_length(self) -> int | None:
        return None if self.lm.max_length == DEFAULT_MAX_LENGTH else int(self.lm.max_length)


class _LlamaCpp(_Server):
    def request(self, generation: Generation) -> Generation:
        return generation | {"until": _stops(generation) or [_IDLE_STOP]}

    def forced(self, generation: Generation) -> Generation:
        """It sends the stop strings, a temperature of 0, and nothing else."""
        unsent = generation.keys() - {"until", "do_sample", "temperature"} | {"max_gen_toks"}
        return dict.fromkeys(unsent) | ({"temperature": 0} if generation.get("temperature") else {})


class _API(_Server):
    def model_name(self) -> str | None:
        return model_in({"model": self.lm.model})

    def window(self, is_capped: bool) -> Window | None:
        lm = self.lm
        if not lm.tokenized_requests:
            return super().window(is_capped)
        size = lm.max_length + 1
        if size == DEFAULT_MAX_LENGTH and "max_length" not in self.run.model_args:
            # A tokenizer under another name says nothing of the served model's window.
            is_own = getattr(lm.tokenizer, "name_or_path", None) == lm.model
            config = self.given.config(lm.model) if is_own else None
            size = self._api_default(configured_window(config, lm.tokenizer) if config else size)
        return Window(TokenCounter(lm.tokenizer, lm.tok_encode), size, shared=size - 1)

    def request(self, generation: Generation) -> Generation:
        sent = self._sent_stops(generation)
        if sent is None or (sent and all(sent)):
            return generation
        return generation | {"until": [*_stops(generation), _IDLE_STOP]}

    def forced(self, generation: Generation) -> Generation:
        asked = normalize_gen_kwargs(generation).get("temperature", 0)
        sent = request_body(self.lm, generation).get("temperature", asked)
        return {} if sent == asked else {"temperature": sent}

    def finish(self, reply: str | None, generation: Generation) -> str:
        if reply == os.environ.get("LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"):
            return ""
        sent = self._sent_stops(generation) or []
        dropped = [stop for stop in _stops(generation) if stop not in sent]
        return str(postprocess_generated_text(super().finish(reply, generation), dropped, None))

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


_KNOWN = {
    "lm_eval.models.huggingface.HFLM": _Transformers,
    "lm_eval.models.vllm_causallms.VLLM": _Engine,
    "lm_eval.models.sglang_causallms.SGLangLM": _Engine,
    "lm_eval.models.trtllm_causallms.TRTLLM": _TensorRT,
    "lm_eval.models.gguf.GGUFLM": _LlamaCpp,
    "lm_eval.models.api_models.TemplateAPI": _API,
    "lm_eval.models.dummy.DummyLM": _Dummy,
}


def find_backend(run: Run, metadata: Mapping[str, Any]) -> Backend:
    # By name, since importing a backend needs its engine.
    names = (f"{each.__module__}.{each.__name__}" for each in type(run.model).__mro__)
    return next((_KNOWN[name] for name in names if name in _KNOWN), Backend)(run, metadata)


def _whole(value: object) -> int | None:
    return value if isinstance(value, int) else None


def _stops(generation: Generation) -> list[str]:
    until = generation.get("until") or []
    return [until] if isinstance(until, str) else list(until)


@contextmanager
def _without_max_new_tokens(config: Any) -> Iterator[None]:
    """`hf` drops this key from a request, so only the model's own config can unset it."""
    own, config.max_new_tokens = config.max_new_tokens, None
    try:
        yield
    finally:
        config.max_new_tokens = own


@contextmanager
def _without_max_length_advice() -> Iterator[None]:
    def is_not_advice(record: logging.LogRecord) -> bool:
        return record.funcName != "generate_until"

    logger = logging.getLogger("lm_eval.models.huggingface")
    logger.addFilter(is_not_advice)
    try:
        yield
    finally:
        logger.removeFilter(is_not_advice)
