"""Find a model's tokenizer, and count a prompt's tokens as the backend will."""

import json
import unicodedata
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ..records.setting import positive

_MESSAGE_OVERHEAD = 8  # tokens allowed for each message when the server's template is unknown
_OPENING = 64  # characters, enough to hold any BOS string

Prompt = Any  # text, or for chat APIs lm-eval's JsonChatStr or a list of messages


@dataclass(frozen=True)
class Tokens:
    text: str
    count: int
    encoding: Any  # the tokenizers library's, with each token's offsets; None for any other


@dataclass(frozen=True)
class TokenCounter:
    tokenizer: Any
    backend_encode: Callable[[str], Sized] | None = None  # None if a server does the encoding

    def encode(self, prompt: Prompt) -> Tokens:
        text, extra = self._as_text(prompt)
        if not getattr(self.tokenizer, "is_fast", False):
            return Tokens(text, len(self._encode(text)) + extra, None)
        # The backend gives no offsets, so it is asked only how many special tokens it adds.
        special = len(self._encode(text[:_OPENING])) - len(self._bare(text[:_OPENING]))
        encoding = self._bare(text)
        return Tokens(text, len(encoding) + special + extra, encoding)

    def surely_fits(self, prompt: Prompt, room: int) -> bool:
        """Spares short prompts the tokenizer: a token covers at least a byte of normalised text."""
        if not isinstance(prompt, str) or len(prompt) > room:
            return False
        size = max(len(prompt.encode()), len(unicodedata.normalize("NFKD", prompt).encode()))
        return size * 1.25 + 16 <= room  # with a margin for special and word-start tokens

    def _encode(self, text: str) -> Sized:
        return (self.backend_encode or self.ids)(text)

    def ids(self, text: str) -> list[int]:
        bos = getattr(self.tokenizer, "bos_token", None)
        if bos and text.startswith(bos):  # the chat template wrote one, so no second is added
            return list(self.tokenizer.encode(text, add_special_tokens=False))
        return list(self.tokenizer.encode(text))

    def _bare(self, text: str) -> Any:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return self.tokenizer(text, **options).encodings[0]

    def _as_text(self, prompt: Prompt) -> tuple[str, int]:
        """The text that the model will read, and an allowance for what cannot be known of it."""
        if isinstance(prompt, str):
            return prompt, 0
        messages = prompt if isinstance(prompt, list) else json.loads(prompt.prompt)
        if getattr(self.tokenizer, "chat_template", None):
            options = {"tokenize": False, "add_generation_prompt": True}
            return self.tokenizer.apply_chat_template(messages, **options), 0
        text = "\n".join(message["content"] for message in messages)
        return text, _MESSAGE_OVERHEAD * (len(messages) + 1)


class ModelArgs:
    def __init__(self, args: Mapping[str, Any], loaded: dict[Any, Any]) -> None:
        self.args, self._loaded = args, loaded
        self.model = args.get("pretrained") or args.get("model")

    def given_window(self) -> int | None:
        for key in ("max_length", "max_model_len"):
            if self.args.get(key):
                return positive(key, self.args[key])
        return None

    def tokenizer(self, default: object = None) -> tuple[Any, str]:
        """The tokenizer, or None and the reason."""
        source = self.args.get("tokenizer") or default
        source = source or getattr(self.model, "name_or_path", self.model)
        if callable(source):  # the Python API accepts a tokenizer itself
            return source, ""
        if not source:
            return None, "is named"
        tokenizer, failure = self._load("AutoTokenizer", str(source))
        return tokenizer, f"could be loaded for {source!r} ({failure})"

    def config(self, source: Any) -> Any:
        if callable(source):  # a model or a tokenizer itself
            return getattr(source, "config", None)
        return self._load("AutoConfig", str(source))[0] if source else None

    def _load(self, auto_class: str, name: str) -> tuple[Any, str]:
        keys = ("revision", "subfolder", "trust_remote_code", "add_bos_token")
        options = {key: self.args[key] for key in keys if self.args.get(key) is not None}
        key = repr((auto_class, name, options))
        if key not in self._loaded:
            try:
                import transformers

                found = getattr(transformers, auto_class).from_pretrained(name, **options), ""
            except Exception as error:  # an API's model name can be anything, and fails as widely
                found = None, f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            self._loaded[key] = found
        loaded, failure = self._loaded[key]
        return loaded, failure


def count_bos(tokenizer: Any, sent: Sequence[int], prompt: str) -> tuple[int, int] | None:
    """How many BOS tokens open the ids that are `sent`, and how many the tokenizer would put."""
    if (bos := getattr(tokenizer, "bos_token_id", None)) is None or not callable(tokenizer):
        return None
    # A chat template that writes its own BOS token takes the place of the tokenizer's.
    own = tokenizer.encode(prompt, add_special_tokens=not prompt.startswith(tokenizer.bos_token))
    first, second = (len(list(takewhile(lambda token: token == bos, ids))) for ids in (sent, own))
    return first, second
