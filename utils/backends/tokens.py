"""Count a prompt's tokens as the backend will."""

import unicodedata
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import NamedTuple

from ..records.prompt import Prompt, messages_of, plain_text
from ..records.tokenizer import (
    Encoding,
    Tokenizer,
    chat_template_of,
    gives_offsets,
    is_of_transformers,
)

_TOKENS_PER_MESSAGE = 8  # allowed for a message's role and marks when the template is unknown
_OPENING = 64  # characters, enough to hold any BOS string
# Margins on top of one token for each byte: for tokens that mark a word's start, and special ones.
_MOST_TOKENS_PER_BYTE = 1.25
_MOST_SPECIAL_TOKENS = 16


@dataclass(frozen=True)
class Tokens:
    """A prompt as the model reads it."""

    text: str  # with any chat template applied
    count: int  # with any special tokens
    encoding: Encoding | None  # of `text` alone; None if the tokenizer gives no offsets


@dataclass(frozen=True)
class TokenCounter:
    """Counts with the model's tokenizer, and adds the special tokens that the backend would."""

    tokenizer: Tokenizer
    backend_encode: Callable[[str], Sized] | None = None  # None if a server does the encoding

    def encode(self, prompt: Prompt) -> Tokens:
        if isinstance(prompt, str):
            return self._encode_text(prompt)
        messages = messages_of(prompt)
        if chat_template_of(self.tokenizer):
            text = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True
            )
            return self._encode_text(text)
        # One more message stands for the marks that open the reply.
        return self._encode_text(plain_text(prompt), _TOKENS_PER_MESSAGE * (len(messages) + 1))

    def surely_fits(self, prompt: Prompt, room: int) -> bool:
        """Whether the prompt is so short that it fits into `room` tokens with any tokenizer.

        A token covers at least one byte, so 1,000 bytes fit into 2,000 tokens uncounted. Some
        tokenizers first normalise the text, which can make it longer.
        """
        if not isinstance(prompt, str) or len(prompt) > room:
            return False
        normalised = unicodedata.normalize("NFKD", prompt)
        size = max(len(prompt.encode()), len(normalised.encode()))
        return size * _MOST_TOKENS_PER_BYTE + _MOST_SPECIAL_TOKENS <= room

    def _encode_text(self, text: str, allowance: int = 0) -> Tokens:
        """`allowance` is a number of tokens to add for what cannot be known of the prompt."""
        if not gives_offsets(self.tokenizer):
            return Tokens(text, self._backends_count(text) + allowance, encoding=None)
        # The backend gives no offsets, so it is asked only how many special tokens it adds.
        opening = text[:_OPENING]
        special_tokens = self._backends_count(opening) - len(self._without_special_tokens(opening))
        encoding = self._without_special_tokens(text)
        return Tokens(text, len(encoding) + special_tokens + allowance, encoding)

    def _backends_count(self, text: str) -> int:
        if self.backend_encode:
            return len(self.backend_encode(text))
        return len(ids_with_one_bos(self.tokenizer, text))

    def _without_special_tokens(self, text: str) -> Encoding:
        batch = self.tokenizer(
            text, add_special_tokens=False, return_attention_mask=False, verbose=False
        )
        encoding: Encoding = batch.encodings[0]
        return encoding


def ids_with_one_bos(tokenizer: Tokenizer, text: str) -> list[int]:
    """The text's tokens. If a chat template has written a BOS token, no second one is added."""
    bos = getattr(tokenizer, "bos_token", None)
    if bos and text.startswith(bos):
        return list(tokenizer.encode(text, add_special_tokens=False))
    return list(tokenizer.encode(text))


class BosTokens(NamedTuple):
    """How many BOS tokens open a prompt."""

    sent: int
    usual: int  # as many as the tokenizer would put by itself


def count_bos(tokenizer: Tokenizer, sent_ids: Sequence[int], prompt: str) -> BosTokens | None:
    """Count the BOS tokens in the ids that are sent for a prompt.

    None if there is no such token.
    """
    bos_id = getattr(tokenizer, "bos_token_id", None)
    if bos_id is None or not is_of_transformers(tokenizer):
        return None
    usual_ids = ids_with_one_bos(tokenizer, prompt)
    return BosTokens(sent=_count_leading(sent_ids, bos_id), usual=_count_leading(usual_ids, bos_id))


def _count_leading(ids: Sequence[int], token: int) -> int:
    count = 0
    while count < len(ids) and ids[count] == token:
        count += 1
    return count
