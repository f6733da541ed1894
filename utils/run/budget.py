"""Count a context's tokens, and cut it to the `budget` setting."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence, Sized
from copy import deepcopy
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from ..records.hashing import short_hash
from ..records.setting import Content
from ..records.tokenizer import Tokenizer, gives_offsets, is_of_transformers
from ..records.urls import without_credentials

CHARACTERS_PER_TOKEN = 6  # more than English has, so that a first look usually covers a budget
SEAM_TOKENS = 8  # Cutting a text changes no token that lies further from the cut than this.

# Tokenizers join nothing across a line break that a letter or digit follows. So a context's tokens
# are those of its lines, if it is split at such breaks.
_LINE_END = re.compile(r"\n(?=[A-Za-z0-9])")
# Some tokenizers treat the start and the end of a text specially. A line that is counted by itself
# is put between these two, which then make it split as it does inside its context.
_BEFORE_LINE = "x\n"
_AFTER_LINE = "x"
_PROBE = "Are 1,024 tokenizers' splits alike? Na\u00efve\tBLEU-4 (e.g. \u6771\u4eac)  says\nno."


class BudgetEnd(NamedTuple):
    """Two places in a context between which its budget runs out."""

    earliest: int  # the start of a line
    latest: int
    tokens_left: int  # at `earliest`


class ContextCounter:
    """Counts the tokens of contexts, with no special tokens. It is built for many alike ones."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # The tokenizers library, which lies under transformers, counts twice as fast by itself.
        self._library: Any = None
        if gives_offsets(tokenizer):
            self._library = deepcopy(
                tokenizer.backend_tokenizer
            )  # The model's own must not change.
            self._library.no_padding()
            self._library.no_truncation()

        # The questions on one text follow each other, and mostly share their context.
        self.count = lru_cache(maxsize=4)(self._count)
        self.cut = lru_cache(maxsize=4)(self._cut)
        # Rankings repeat a paper's passages in other orders, so each line is counted only once.
        self._count_line = lru_cache(maxsize=2**16)(self._count_line_anew)

        self._tokens_before_line = self._count(_BEFORE_LINE)
        self._tokens_around_line = self._count(_BEFORE_LINE + _AFTER_LINE)

    @property
    def identity(self) -> Content:
        """The tokenizer as it is signed: by how it splits a text, as one may have many names."""
        tokenizer = self._tokenizer
        name = getattr(tokenizer, "name_or_path", None) or getattr(tokenizer, "name", "tokenizer")
        short_name = PurePath(without_credentials(str(name))).name
        tokens: Any = self._encode(_PROBE)
        ids = tokens.ids if self._library else tokens
        return Content.hashed(
            short_name, short_hash([getattr(tokenizer, "vocab_size", None), ids], 12)
        )

    def budget_end(self, context: str, budget: int) -> BudgetEnd:
        """Roughly where the budget runs out, from the counts of whole lines."""
        earliest = 0
        tokens_left = budget
        spent = 0
        line_start = 0
        for line_end in _LINE_END.finditer(context):
            spent += self._count_line(context[line_start : line_end.end()], line_start == 0)
            line_start = line_end.end()
            if spent <= budget - SEAM_TOKENS:
                earliest = line_start
                tokens_left = budget - spent
            elif spent > budget + SEAM_TOKENS:
                return BudgetEnd(earliest, line_start, tokens_left)
        return BudgetEnd(earliest, len(context), tokens_left)

    def _count(self, text: str) -> int:
        return len(self._encode(text))

    def _encode(self, text: str) -> Sized:
        tokens: Sized
        if self._library:
            [tokens] = self._library.encode_batch_fast([text], add_special_tokens=False)
        elif is_of_transformers(self._tokenizer):
            tokens = self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        else:  # tiktoken's and a server's add no special tokens.
            tokens = self._tokenizer.encode(text)
        return tokens

    def _count_line_anew(self, line: str, is_first: bool) -> int:
        if is_first:
            tokens_after_line = self._tokens_around_line - self._tokens_before_line
            return self._count(line + _AFTER_LINE) - tokens_after_line
        return self._count(_BEFORE_LINE + line + _AFTER_LINE) - self._tokens_around_line

    def _cut(self, context: str, budget: int | None) -> str:
        """The longest start of the context that is within the budget."""
        if budget is None:
            return context
        end = self.budget_end(context, budget)
        if end.earliest == 0:
            return self._longest_start(context, budget)
        # The lines up to there fit for sure, so only the rest is looked at token by token.
        rest = _BEFORE_LINE + context[end.earliest :]
        kept_of_rest = self._longest_start(rest, end.tokens_left + self._tokens_before_line)
        return context[: end.earliest] + kept_of_rest[len(_BEFORE_LINE) :]

    def _longest_start(self, text: str, budget: int) -> str:
        """The longest start of the text that has at most `budget` tokens.

        That need not end where a token of the whole text ends: "tokeniz" may have more tokens than
        "tokenizer", and "token" as few. So every end near the budget's last token is tried.
        """
        starts = self._first_token_starts(text, more_than=budget + SEAM_TOKENS)
        if len(starts) <= budget:
            return text
        edge = starts[budget]
        # The tokens before the seam stay as they are, so a first test counts only from there on.
        seam = starts[budget - SEAM_TOKENS] if budget > SEAM_TOKENS else 0
        tokens_before_seam = self._count(text[:edge]) - self._count(text[seam:edge])

        furthest_token = budget + SEAM_TOKENS // 2
        furthest_end = starts[furthest_token] if furthest_token < len(starts) else len(text)
        for end in range(furthest_end, 0, -1):
            may_fit = tokens_before_seam + self._count(text[seam:end]) <= budget
            if may_fit and self._count(text[:end]) <= budget:
                return text[:end]
        return ""

    def _first_token_starts(self, text: str, more_than: int) -> Sequence[int]:
        """Where the text's first tokens start: more than this many of them, or else all."""
        length = more_than * CHARACTERS_PER_TOKEN
        starts = self._token_starts(text[:length])
        while len(starts) <= more_than and length < len(text):
            length *= 2
            starts = self._token_starts(text[:length])
        return starts

    def _token_starts(self, text: str) -> Sequence[int]:
        if self._library:
            offsets = self._library.encode(text, add_special_tokens=False).offsets
            return [start for start, _ in offsets]
        return _SearchedStarts(text, self._count)


class _SearchedStarts(Sequence[int]):
    """Where each token of a text starts, found by bisection for a tokenizer without offsets."""

    def __init__(self, text: str, count: Callable[[str], int]) -> None:
        self._text = text
        self._count = count
        self._length = count(text)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        """Token `index` starts with the character that first takes the count above `index`."""
        ends = range(1, len(self._text))
        return bisect_left(ends, True, key=lambda end: self._count(self._text[:end]) > index)
