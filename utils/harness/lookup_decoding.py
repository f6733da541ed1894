"""Greedy decoding that keeps the last prompt's KV cache and drafts tokens from the prompt.

transformers' own prompt lookup (5.27) feeds the whole prompt again on top of a cache that is not
empty, and checks stop strings only after a whole draft. So `generate` prepares the cache, logits
processors and stopping criteria as usual, and hands them to this loop as its `custom_generate`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

# Checking a draft costs about two plain steps on a CPU, so a short match is not worth following.
_MATCH_LENGTHS = (4, 3)
_DRAFT_LENGTH = 16
# Attention on top of a cache needs a mask, which doubles its cost. A short prefix does not pay.
_MIN_SHARE = 1 / 3


def draft(tokens: Sequence[int], limit: int) -> Sequence[int]:
    """What followed the latest earlier occurrence of the last few tokens."""
    ends = [end for end in range(len(tokens) - 1, 0, -1) if tokens[end - 1] == tokens[-1]]
    for length in _MATCH_LENGTHS:
        for end in ends:
            if end >= length and tokens[end - length : end] == tokens[-length:]:
                return tokens[end : end + min(limit, _DRAFT_LENGTH)]
    return []


class LookupDecoder:
    """Holds one sequence's cache, and cuts it back to what the next prompt shares with it."""

    def __init__(self) -> None:
        self._cache: Any = None
        self._cached_tokens: list[int] = []

    def decode(
        self,
        model: Any,
        input_ids: torch.Tensor,
        is_finished: Callable[[torch.Tensor], bool],
        logits_processor: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> torch.Tensor:
        cache_argument = "cache" if "cache" in model_kwargs else "past_key_values"
        tokens: list[int] = input_ids[0].tolist()
        # Taken out while in use, so that an interrupted step cannot leave it out of date.
        cache, self._cache = self._cache, None
        cached = _shared_length(self._cached_tokens, tokens[:-1])
        if cache is None or cached < _MIN_SHARE * len(tokens):
            cache, cached = model_kwargs[cache_argument], 0

        while True:
            if stale := cache.get_seq_length() - cached:
                cache.crop(-stale)
            guesses = draft(tokens, limit=generation_config.max_length - len(tokens) - 1)
            end = len(tokens) + len(guesses)
            inputs = {
                "input_ids": input_ids.new_tensor([[*tokens[cached:], *guesses]]),
                "attention_mask": input_ids.new_ones(1, end),
                "position_ids": torch.arange(cached, end, device=input_ids.device)[None],
                "logits_to_keep": len(guesses) + 1,
            }
            accepted = {"input_ids", "attention_mask", *model_kwargs}
            inputs = {name: value for name, value in inputs.items() if name in accepted}
            logits = model(**inputs, **{cache_argument: cache}, use_cache=True).logits
            logits = logits[0, -len(guesses) - 1 :].to(input_ids.device, torch.float32)

            # Token by token, so that processors and stops see just what plain decoding shows them.
            for scores, guess in zip(logits, [*guesses, None], strict=True):
                token = logits_processor(input_ids, scores[None]).argmax(dim=-1)
                input_ids = torch.cat([input_ids, token[None]], dim=-1)
                cached = len(tokens)
                tokens.append(int(token))
                if is_finished(input_ids):
                    self._cache, self._cached_tokens = cache, tokens[:cached]
                    return input_ids
                if tokens[-1] != guess:
                    break


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    mismatches = (i for i, (x, y) in enumerate(zip(first, second, strict=False)) if x != y)
    return next(mismatches, min(len(first), len(second)))
