"""Learn from the model args how the backend will count a prompt, and where it would cut it."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import lm_eval.models.utils

from ..messages import warn_once
from ..settings import token_count

DEFAULT_WINDOW = 2048  # lm-eval's, for API backends and for configs that name none
_UNBOUNDED = 10**18  # a tokenizer with no limit reports about 1e30
_MESSAGE_OVERHEAD = 8  # tokens allowed for each message when the server's template is unknown

Prompt = Any  # text, or for chat APIs lm-eval's JsonChatStr or a list of messages


@dataclass(frozen=True)
class Tokens:
    text: str
    count: int
    encoding: Any  # the tokenizers library's, or None for a slow tokenizer

    def starts(self) -> list[int]:
        """Where in `text` each token begins; evenly spread if the tokenizer cannot say."""
        if self.encoding is None:
            return [index * len(self.text) // self.count for index in range(self.count)]
        return [start for start, _ in self.encoding.offsets]


@dataclass(frozen=True)
class ModelWindow:
    tokenizer: Any
    size: int
    is_api: bool = False
    is_encoder_decoder: bool = False

    def overhead(self, reply_tokens: int) -> int:
        """The part of the window that the backend withholds from the prompt."""
        if self.is_api:
            return reply_tokens + 1
        return 0 if self.is_encoder_decoder else reply_tokens

    def encode(self, prompt: Prompt) -> Tokens:
        text, extra = self._as_text(prompt)
        bos = self.tokenizer.bos_token
        # As in `hf`, a chat template's own BOS stands for the tokenizer's. An API may add another.
        has_bos = bool(bos) and text.startswith(bos) and not self.is_api
        encoded = self.tokenizer(
            text, add_special_tokens=not has_bos, return_attention_mask=False, verbose=False
        )
        encodings = getattr(encoded, "encodings", None)
        return Tokens(text, len(encoded["input_ids"]) + extra, encodings[0] if encodings else None)

    def surely_fits(self, prompt: Prompt, budget: int) -> bool:
        """Spares short prompts the tokenizer: a token covers at least a byte of normalised text."""
        if not isinstance(prompt, str) or len(prompt) > budget:
            return False
        size = max(len(prompt.encode()), len(unicodedata.normalize("NFKD", prompt).encode()))
        return size * 1.25 + 16 <= budget  # with room for special and word-start tokens

    def _as_text(self, prompt: Prompt) -> tuple[str, int]:
        """The text that the model will read, and an allowance for what cannot be known of it."""
        if isinstance(prompt, str):
            return prompt, 0
        messages = prompt if isinstance(prompt, list) else json.loads(prompt.prompt)
        if self.tokenizer.chat_template:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True
            ), 0
        text = "\n".join(message["content"] for message in messages)
        return text, _MESSAGE_OVERHEAD * (len(messages) + 1)


def find_window(args: Mapping[str, Any]) -> ModelWindow | None:
    """None, after a warning, if the model args lead to no tokenizer."""
    # Tasks are not told the backend, but only API backends take these two arguments.
    is_api = "base_url" in args or ("model" in args and "pretrained" not in args)
    model = (args.get("model") if is_api else None) or args.get("pretrained")
    tokenizer_source = args.get("tokenizer") or getattr(model, "name_or_path", model)
    tokenizer = _load_tokenizer(tokenizer_source, args)
    if tokenizer is None:
        reason = f"could be loaded for {tokenizer_source!r}" if tokenizer_source else "is named"
        warn_once(
            f"No tokenizer {reason}, so prompts are left whole and `trimmed` stays 0. A backend "
            "may still cut them unseen. To fit them, add tokenizer=NAME,max_length=N to "
            "--model_args, and from Python pass the model args as TaskManager's metadata too."
        )
        return None

    config = _load_config(model, args) or _load_config(args.get("tokenizer"), args)
    size = _configured_size(config, tokenizer)
    given = [key for key in ("max_length", "max_model_len") if args.get(key)]
    if given:
        size = token_count(given[0], args[given[0]])
    elif is_api and size >= DEFAULT_WINDOW:
        size = DEFAULT_WINDOW
        warn_once(
            f"API backends default to a window of {DEFAULT_WINDOW} tokens, and prompts are fitted "
            "to that. To raise it, add max_length=N (the server's context size) to --model_args."
        )
    backend = args.get("backend")
    is_encoder_decoder = backend == "seq2seq" or (
        backend != "causal" and bool(getattr(config, "is_encoder_decoder", False))
    )
    return ModelWindow(tokenizer, size, is_api, is_encoder_decoder)


def _configured_size(config: Any, tokenizer: Any) -> int:
    """As lm-eval's `hf` backend finds it."""
    if resolve := getattr(lm_eval.models.utils, "resolve_max_length", None):
        return int(resolve(config, tokenizer))
    # lm-eval 0.4.12 has this rule only inside the backend.
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if size := getattr(config, name, None):
            return int(size)
    size = tokenizer.model_max_length
    return int(size) if size < _UNBOUNDED else DEFAULT_WINDOW


def _load_tokenizer(source: Any, args: Mapping[str, Any]) -> Any:
    if callable(source):  # the Python API accepts a tokenizer itself
        return source
    options = _hub_options(args) | {"use_fast": args.get("use_fast_tokenizer", True)}
    if args.get("add_bos_token") is not None:
        options["add_bos_token"] = args["add_bos_token"]
    if args.get("tokenizer"):
        options.pop("gguf_file", None)
    return from_pretrained("AutoTokenizer", str(source), **options) if source else None


def _load_config(source: Any, args: Mapping[str, Any]) -> Any:
    if callable(source):  # a model or a tokenizer itself
        return getattr(source, "config", None)
    return from_pretrained("AutoConfig", str(source), **_hub_options(args)) if source else None


def _hub_options(args: Mapping[str, Any]) -> dict[str, Any]:
    options = {
        key: str(args[key]) for key in ("revision", "subfolder", "gguf_file") if args.get(key)
    }
    return options | {"trust_remote_code": bool(args.get("trust_remote_code"))}


@cache
def from_pretrained(auto_class: str, name: str, **options: Any) -> Any:
    try:
        import transformers

        return getattr(transformers, auto_class).from_pretrained(name, **options)
    except Exception:  # an API's model name can be anything, and fails in as many ways
        return None
