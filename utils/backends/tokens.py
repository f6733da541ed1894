"""Count a prompt's tokens with the model's own tokenizer, as the backend will."""

from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import NamedTuple

from ..records.prompt import Message, Prompt, messages_of, plain_text
from ..records.tokenizer import (
    Encoding,
    Tokenizer,
    chat_template_of,
    gives_offsets,
    is_of_transformers,
)
from .counting import TOKENS_PER_MESSAGE, PromptCounter, Tokens

_OPENING = 64  # characters, enough to hold any BOS string


@dataclass
class TokenCounter(PromptCounter):
    """Counts with the model's tokenizer, and adds the special tokens that the backend would."""

    tokenizer: Tokenizer
    backend_encode: Callable[[str], Sized] | None = None  # None if a server does the encoding

    def text_of(self, prompt: Prompt) -> str:
        if isinstance(prompt, str) or not chat_template_of(self.tokenizer):
            return plain_text(prompt)
        return self.tokenizer.apply_chat_template(
            messages_of(prompt), tokenize=False, add_generation_prompt=True
        )

    def encode(self, prompt: Prompt) -> Tokens:
        text = self.text_of(prompt)
        allowance = self._allowance_for_template(prompt)
        if not gives_offsets(self.tokenizer):
            return Tokens(text, self._backends_count(text) + allowance, starts=None)
        # The backend gives no offsets, so it is asked only how many special tokens it adds.
        opening = text[:_OPENING]
        special_tokens = self._backends_count(opening) - len(self._without_special_tokens(opening))
        encoding = self._without_special_tokens(text)
        return Tokens(text, len(encoding) + special_tokens + allowance, _Starts(encoding))

    def count_whole_chat(self, messages: list[Message]) -> int:
        """The tokens of a chat that ends with the model's own turn, as a trainer reads it."""
        if not chat_template_of(self.tokenizer):
            return self.encode(messages).count
        text = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=False
        )
        return self._backends_count(text)

    def surely_fits(self, prompt: Prompt, room: int) -> bool:
        return super().surely_fits(prompt, room - self._allowance_for_template(prompt))

    def _allowance_for_template(self, prompt: Prompt) -> int:
        """The tokens that a server's chat template may add, if the tokenizer has none."""
        if isinstance(prompt, str) or chat_template_of(self.tokenizer):
            return 0
        # One more message stands for the marks that open the reply.
        return TOKENS_PER_MESSAGE * (len(messages_of(prompt)) + 1)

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


@dataclass(frozen=True)
class _Starts:
    """Where an encoding's tokens start. Most prompts fit, so that is read only on demand."""

    encoding: Encoding

    def __iter__(self) -> Iterator[int]:
        return (start for start, _ in self.encoding.offsets)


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
