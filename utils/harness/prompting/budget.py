"""Count a context's tokens by themselves, and cut it to the `budget` setting."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from ...messages import SeekqaError
from ...records.hashing import digest
from ...records.model_names import without_credentials
from ...records.setting import Content
from ..asking.backends.base import Backend
from ..defining.definition import Definition

_CHARACTERS_PER_TOKEN = 6  # above English text's, so that a first look usually covers the budget
_SEAM_TOKENS = 8  # a cut changes no token that lies further back than this
_PROBE = "Are 1,024 tokenizers' splits alike? Na\u00efve\tBLEU-4 (e.g. \u6771\u4eac)  says\nno."


class ContextCounter:
    def __init__(self, tokenizer: Any, budget: int | None) -> None:
        self._tokenizer, self._budget = tokenizer, budget
        # The questions on one text follow each other, and mostly share their context.
        self.count = lru_cache(maxsize=4)(self._count)
        self.cut = lru_cache(maxsize=4)(self._cut)

    @property
    def budget_tokenizer(self) -> Content | None:
        """Known by how it splits text, since one tokenizer comes under many names."""
        if self._budget is None:
            return None
        tokenizer = self._tokenizer
        name = getattr(tokenizer, "name_or_path", None) or getattr(tokenizer, "name", "tokenizer")
        identity = digest([getattr(tokenizer, "vocab_size", None), self._ids(_PROBE)], 12)
        return Content.hashed(PurePath(without_credentials(str(name))).name, str(identity))

    def _count(self, text: str) -> int:
        return len(self._ids(text))

    def _ids(self, text: str) -> Any:
        if callable(self._tokenizer):
            return self._encoded(text)["input_ids"]
        return self._tokenizer.encode(text)  # tiktoken's and a server's add no special tokens

    def _encoded(self, text: str) -> Any:
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return self._tokenizer(text, **options)

    def _cut(self, context: str) -> str:
        """The longest start of the context that is within the budget."""
        if (budget := self._budget) is None:
            return context
        length = (budget + _SEAM_TOKENS) * _CHARACTERS_PER_TOKEN
        while len(starts := self._token_starts(context[:length])) <= budget + _SEAM_TOKENS:
            if length >= len(context):
                break
            length *= 2
        if len(starts) <= budget:
            return context
        # Tokens before the seam stay as they are, so only the text from there on is counted again.
        seam, edge = starts[budget - _SEAM_TOKENS] if budget > _SEAM_TOKENS else 0, starts[budget]
        room = budget - self._count(context[:edge]) + self._count(context[seam:edge])
        # The start of a word may have more tokens than the word, so try every end near the edge.
        last = (
            starts[budget + _SEAM_TOKENS // 2]
            if len(starts) > budget + _SEAM_TOKENS // 2
            else len(context)
        )
        fitting = (
            end
            for end in range(last, 0, -1)
            if self._count(context[seam:end]) <= room and self._count(context[:end]) <= budget
        )
        return context[: next(fitting, 0)]

    def _token_starts(self, text: str) -> Sequence[int]:
        if getattr(self._tokenizer, "is_fast", False):
            return [start for start, _ in self._encoded(text).encodings[0].offsets]
        return _SearchedStarts(text, self._count)


class _SearchedStarts(Sequence[int]):
    """Where each token starts, found by bisection for a tokenizer that gives no offsets."""

    def __init__(self, text: str, count: Callable[[str], int]) -> None:
        self._text, self._count, self._length = text, count, count(text)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        ends = range(1, len(self._text))
        return bisect_left(ends, True, key=lambda end: self._count(self._text[:end]) > index)


def context_counter(
    backend: Backend, definition: Definition, is_fitted: bool = False
) -> ContextCounter | None:
    """None if the task counts no context, or has no tokenizer and no budget that needs one."""
    if not definition.counts_context:
        return None
    budget = definition.setup.budget
    tokenizer, reason = backend.tokenizer(may_fetch=is_fitted or budget is not None)
    if tokenizer is None and budget is not None:
        raise SeekqaError(
            f"{definition.name}: budget={budget} counts the model's tokens, but no tokenizer "
            f"{reason}. Name one by adding tokenizer=NAME to --metadata."
        )
    return None if tokenizer is None else ContextCounter(tokenizer, budget)
