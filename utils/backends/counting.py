"""What fitting needs of any way to count a prompt's tokens."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from ..records.prompt import Prompt

TOKENS_PER_MESSAGE = 8  # allowed for a message's role and marks when the template is unknown
# Margins on top of one token for each byte: for tokens that mark a word's start, and special ones.
_MOST_TOKENS_PER_BYTE = 1.25
_MOST_SPECIAL_TOKENS = 16


@dataclass(frozen=True)
class Tokens:
    """A prompt as the model reads it."""

    text: str  # with any chat template applied
    count: int  # with any special tokens
    starts: Iterable[int] | None  # where in `text` each of its tokens starts, if that is known


class PromptCounter(ABC):
    """Counts a prompt's tokens as one backend will. If it can only estimate, it errs upwards."""

    method: str | None = None  # the signature's `counted`; None for the model's own tokenizer

    @abstractmethod
    def text_of(self, prompt: Prompt) -> str:
        """The text that the model reads, with any chat template applied that is known."""

    @abstractmethod
    def encode(self, prompt: Prompt) -> Tokens:
        """The prompt's text and its tokens."""

    def surely_fits(self, prompt: Prompt, room: int) -> bool:
        """Whether the prompt is so short that it fits into `room` tokens with any tokenizer.

        A token covers at least one byte, so 1,000 bytes fit into 2,000 tokens uncounted. Some
        tokenizers first normalise the text, which can make it longer.
        """
        text = self.text_of(prompt)
        if len(text) > room:
            return False
        normalised = unicodedata.normalize("NFKD", text)
        size = max(len(text.encode()), len(normalised.encode()))
        return size * _MOST_TOKENS_PER_BYTE + _MOST_SPECIAL_TOKENS <= room

    def learn_more(self, shortened: Prompt, whole: Prompt, room: int) -> bool:
        """For a counter that estimates: get a true count, if more of `whole` may then fit.

        `shortened` is the longest prompt that fits by its present counts. It returns whether those
        have changed.
        """
        return False
