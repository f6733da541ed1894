"""What the pack uses of a tokenizer."""

from collections.abc import Sequence
from typing import Any, Protocol

from .prompt import Message


class Encoding(Protocol):
    """A text's tokens, as the tokenizers library gives them."""

    ids: list[int]
    offsets: Sequence[tuple[int, int]]  # where each token starts and ends in the text

    def __len__(self) -> int: ...


class Tokenizer(Protocol):
    """One of transformers' tokenizers.

    An API's backend may instead have tiktoken's or a server's. Those have only `encode`, and
    cannot be called, which is how the pack tells them apart.
    """

    bos_token: str | None
    eos_token_id: int | None
    pad_token_id: int | None
    model_max_length: int
    backend_tokenizer: Any  # the tokenizers library's own object, if `is_fast`

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]: ...

    def decode(self, ids: list[int], skip_special_tokens: bool = False) -> str: ...

    def __len__(self) -> int: ...

    def __call__(self, text: str, **options: object) -> Any: ...

    def apply_chat_template(self, conversation: list[Message], **options: object) -> str: ...


def is_of_transformers(tokenizer: Tokenizer | None) -> bool:
    return callable(tokenizer)


def gives_offsets(tokenizer: Tokenizer) -> bool:
    """Whether it can say where in a text each token starts."""
    return bool(getattr(tokenizer, "is_fast", False))


def chat_template_of(tokenizer: Tokenizer | None) -> object:
    """The source of its chat template, several of them by name, or None."""
    return getattr(tokenizer, "chat_template", None)
