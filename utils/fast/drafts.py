"""Guess a reply's next tokens."""

from collections.abc import Iterable

# Every guess costs a token's work, so a short match is not worth following.
_SHORT_MATCH, _LONG_MATCH = 3, 4
_DRAFT_LENGTH = 16


def as_characters(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


def draft(tokens: str, limit: int) -> list[int]:
    """What followed the latest earlier occurrence of the last few tokens."""
    start = tokens.rfind(tokens[-_SHORT_MATCH:], 0, -1)
    if start < 0:
        return []
    end = start + _SHORT_MATCH
    if (longer := tokens.rfind(tokens[-_LONG_MATCH:], 0, end)) >= 0:
        end = longer + _LONG_MATCH
    return list(map(ord, tokens[end : end + min(limit, _DRAFT_LENGTH)]))
