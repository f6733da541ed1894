"""Count prompts for a server whose tokenizer the pack does not have, with few requests.

Each request gives the true count of one prompt. Any other prompt is estimated from that one, by the
pieces of text in which the two differ. So the questions on one paper need no count of their own.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ..records.prompt import Prompt, messages_of, plain_text
from .counting import TOKENS_PER_MESSAGE, PromptCounter, Tokens

# About one token each, in any tokenizer: a short run of letters, a line feed, or any other sign.
_PIECE = re.compile(r"[A-Za-z]{1,8}|\n|\S")
_TOKENS_OF_TEMPLATE = 40  # allowed for a system text of its own, until there is a true count
# The tokens to a piece in unknown text may be this many times those in the counted prompt, or fewer
# by the same factor.
_MARGIN = 1.25
# No margin in proportion covers a few new pieces, which may all be rare names. So this many of them
# are allowed one more token each.
_RARE_PIECES = 16
# A count below this share of the pieces is not the prompt's. The server has left out the tokens
# that it had cached, or has cut the prompt.
_LOWEST_REAL_RATE = 0.5
# A count that costs as much as a question is not worth fewer tokens than the larger of these two.
_WORTHWHILE_SHARE = 0.05  # of the room
_WORTHWHILE_TOKENS = 20


class TooLong(Exception):
    """A function that counts raises this if the server refuses the prompt for its length."""


@dataclass(frozen=True)
class _Counted:
    """A prompt whose true count is known."""

    pieces: Counter[str]
    count: int

    @property
    def rate(self) -> float:
        return self.count / max(1, _size(self.pieces))


class EstimatingCounter(PromptCounter):
    """Estimates upwards, so that no prompt that it lets pass is too long.

    Fitting therefore approaches the window from below. A prompt that is estimated to fill it has
    about 80% of that. Once that one is counted, the next fills about 96%.
    """

    def __init__(
        self, count: Callable[[Prompt], int | None], method: str, is_count_cheap: bool
    ) -> None:
        """`count` asks the server, and gives None if that has no count. `method` is signed."""
        self._count = count
        self._is_count_cheap = is_count_cheap
        self._margin = _MARGIN
        self._counted: _Counted | None = None  # the latest
        self._is_without_counts = False
        self.method = method

    def text_of(self, prompt: Prompt) -> str:
        return plain_text(prompt)

    def encode(self, prompt: Prompt) -> Tokens:
        return Tokens(plain_text(prompt), self._estimate(prompt, self._margin), starts=None)

    def surely_fits(self, prompt: Prompt, room: int) -> bool:
        return self._estimate(prompt, self._margin) <= room

    def learn_more(self, shortened: Prompt, whole: Prompt, room: int) -> bool:
        if self._is_without_counts or not self._is_worth_counting(shortened, whole, room):
            return False
        try:
            count = self._count(shortened)
        except TooLong:  # This text has far more tokens to a piece than was allowed for.
            self._margin *= _MARGIN
            return True
        pieces = _pieces_of(shortened)
        if count is None and self._counted is None:
            self._is_without_counts = True
            self.method = "estimate"
        if count is None or count < _LOWEST_REAL_RATE * _size(pieces):
            return False
        self._counted = _Counted(pieces, count)
        self._margin = _MARGIN
        return True

    def _is_worth_counting(self, shortened: Prompt, whole: Prompt, room: int) -> bool:
        if self._counted is None:
            return True
        likely_gain = self._estimate(shortened, self._margin) - self._estimate(shortened, margin=1)
        if self._is_count_cheap or self._estimate(whole, margin=1) <= room:  # Then all may fit.
            return likely_gain > 1
        return likely_gain > max(_WORTHWHILE_SHARE * room, _WORTHWHILE_TOKENS)

    def _estimate(self, prompt: Prompt, margin: float) -> int:
        """The prompt's tokens: the likeliest number with a margin of 1, or a safe one with more."""
        pieces = _pieces_of(prompt)
        if self._counted is None:
            return round(_size(pieces) * margin) + _TOKENS_OF_TEMPLATE
        rate = self._counted.rate
        added = _size(pieces - self._counted.pieces)
        removed = _size(self._counted.pieces - pieces)
        by_difference = self._counted.count + rate * (added * margin - removed / margin)
        if margin > 1:
            by_difference += min(added, _RARE_PIECES)
        # For another text altogether, the margins on all that was removed and added would add up.
        afresh = _size(pieces) * rate * margin + _TOKENS_OF_TEMPLATE
        return round(min(by_difference, afresh))


def _pieces_of(prompt: Prompt) -> Counter[str]:
    pieces = Counter(_PIECE.findall(plain_text(prompt)))
    if not isinstance(prompt, str):
        pieces["<mark>"] = TOKENS_PER_MESSAGE * len(messages_of(prompt))
    return pieces


def _size(pieces: Counter[str]) -> int:
    """The number of pieces. A sign outside ASCII counts by its bytes, as it may be a token each."""
    return sum(
        times if piece.isascii() else times * len(piece.encode()) for piece, times in pieces.items()
    )
