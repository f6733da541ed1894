"""Guess a reply's next tokens from the text before it. Such a guess is a draft.

An answer often quotes its passage, so what followed the same words there is likely to follow again.
"""

from collections.abc import Iterable

# A guess costs a token's work even if it is wrong, so a match of fewer tokens is not followed.
_SHORT_MATCH = 3
_LONG_MATCH = 4
_MAX_DRAFT_TOKENS = 16


def as_characters(tokens: Iterable[int]) -> str:
    """Return one character for each token, since `str.rfind` is far faster than a Python loop."""
    return "".join(map(chr, tokens))


def draft(tokens: str, limit: int) -> list[int]:
    """Return up to `limit` tokens that followed the last few tokens when they occurred before.

    `tokens` is the prompt and the reply so far, from `as_characters`. The latest match of the last
    four tokens wins, or else the latest of the last three. So after "a b c X Y a b c", the draft
    starts with "X Y".
    """
    # The search leaves out the last token, or else the end would match itself.
    short_start = tokens.rfind(tokens[-_SHORT_MATCH:], 0, -1)
    if short_start < 0:
        return []
    match_end = short_start + _SHORT_MATCH

    # A long match ends in a short one, so none can end later than the latest short one.
    long_start = tokens.rfind(tokens[-_LONG_MATCH:], 0, match_end)
    if long_start >= 0:
        match_end = long_start + _LONG_MATCH

    length = min(limit, _MAX_DRAFT_TOKENS)
    return list(map(ord, tokens[match_end : match_end + length]))
