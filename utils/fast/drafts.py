"""Guess a reply's next tokens from its own prompt, since answers mostly copy."""

from collections.abc import Sequence

# Every guess costs a token's work, so a short match is not worth following.
_MATCH_LENGTHS = (4, 3)
_DRAFT_LENGTH = 16


def draft(tokens: Sequence[int], limit: int) -> Sequence[int]:
    """What followed the latest earlier occurrence of the last few tokens."""
    if limit <= 0:
        return []
    last = tokens[-1]
    ends = [end for end in range(len(tokens) - 1, 0, -1) if tokens[end - 1] == last]
    for length in _MATCH_LENGTHS:
        for end in ends:
            if end >= length and tokens[end - length : end] == tokens[-length:]:
                return tokens[end : end + min(limit, _DRAFT_LENGTH)]
    return []
