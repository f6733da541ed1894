"""A reply while it is decoded: a guess at its next tokens, and whether it may end."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Ending:
    decode: Callable[..., str]
    end_tokens: list[int]
    stops: list[str]
    is_settled: Callable[[str], bool] | None

    def __call__(self, reply: list[int]) -> bool:
        if reply[-1] in self.end_tokens:
            return True
        reach = max(len(stop.encode()) for stop in self.stops) + 2 if self.stops else 0
        tail = self.decode(reply[-reach:], skip_special_tokens=False)
        if any(stop in tail for stop in self.stops):
            return True
        if not (self.is_settled and self.is_settled(text := self.decode(reply))):
            return False
        # Special tokens may mark reasoning, which a task can tell only once it has ended.
        return not self._may_be_cut(tail) and text == self.decode(reply, skip_special_tokens=False)

    def _may_be_cut(self, tail: str) -> bool:
        """A stop string that has begun would take its start out of the reply."""
        starts = (stop[:size] for stop in self.stops for size in range(1, len(stop)))
        return any(start.strip() and tail.endswith(start) for start in starts)


class EndFinishedRows:
    """A logits processor, since `hf` takes no stopping criteria but its own."""

    def __init__(self, ending: Ending) -> None:
        self._ending, self._start = ending, -1

    def __call__(self, sequences: torch.Tensor, scores: Any) -> Any:
        if self._start < 0:
            self._start = sequences.shape[1]
            return scores
        for row, reply in enumerate(sequences[:, self._start :].tolist()):
            if self._ending(reply):
                scores[row] = -math.inf
                scores[row, self._ending.end_tokens[0]] = 0
        return scores
