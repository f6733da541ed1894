"""Decide whether a reply may end, while it is being decoded."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

# A token holds at least one byte, so a stop string of n bytes lies within the last n tokens. As
# `hf` does, we decode two more, since a text's first tokens may decode differently on their own.
_SPARE_TAIL_TOKENS = 2


class Detokenizer(Protocol):
    """The method `tok_decode` of lm-eval's backends."""

    def __call__(self, tokens: list[int], skip_special_tokens: bool = True) -> str: ...


@dataclass(frozen=True)
class EndRule:
    """When the replies to a request end, other than at their limit of tokens."""

    decode: Detokenizer
    end_tokens: list[int]
    stops: list[str]
    # The task's word that nothing after this text can change the score, as after a first line.
    is_settled: Callable[[str], bool] | None

    def is_finished(self, reply: list[int]) -> bool:
        """Whether the reply has reached an end token or a stop string, or its score is settled."""
        if reply[-1] in self.end_tokens:
            return True
        tail = self._tail(reply)
        if any(stop in tail for stop in self.stops):
            return True

        if self.is_settled is None:
            return False
        text = self.decode(reply)
        if not self.is_settled(text) or self._ends_in_start_of_stop(tail):
            return False
        # Special tokens may mark reasoning, which a task can tell only once that has ended.
        has_special_tokens = text != self.decode(reply, skip_special_tokens=False)
        return not has_special_tokens

    def _tail(self, reply: list[int]) -> str:
        """Return enough of the reply's end to hold any stop string that has just been written."""
        if not self.stops:
            return ""
        longest_stop_bytes = max(len(stop.encode()) for stop in self.stops)
        tail_tokens = longest_stop_bytes + _SPARE_TAIL_TOKENS
        return self.decode(reply[-tail_tokens:], skip_special_tokens=False)

    def _ends_in_start_of_stop(self, tail: str) -> bool:
        """Whether the next tokens may complete a stop string, and so cut text that is there now.

        With the stop string "home. The", the reply "ran home." may yet become "ran ". A start that
        is only white space does not count, since losing it changes no score.
        """
        for stop in self.stops:
            for length in range(1, len(stop)):
                start = stop[:length]
                if start.strip() and tail.endswith(start):
                    return True
        return False


class EndFinishedRows:
    """A logits processor that makes each finished reply of a padded batch write an end token.

    A stopping criterion would be the usual way, but `hf` takes none besides its own.
    """

    def __init__(self, rule: EndRule) -> None:
        self._rule = rule
        self._reply_start: int | None = None

    def __call__(self, sequences: Tensor, scores: Tensor) -> Tensor:
        """`sequences` is (batch, tokens so far), and `scores` is (batch, vocabulary)."""
        if self._reply_start is None:  # in the first step, the sequences hold no reply yet
            self._reply_start = sequences.shape[1]
            return scores
        replies = sequences[:, self._reply_start :].tolist()
        for index, reply in enumerate(replies):
            if self._rule.is_finished(reply):
                scores[index] = -math.inf
                scores[index, self._rule.end_tokens[0]] = 0
        return scores
