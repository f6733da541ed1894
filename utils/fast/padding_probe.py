"""Find out whether padding changes a model's logits."""

from typing import Any

import torch
from torch import Tensor

from .internals import step_logits
from .logits import logits_differ
from .memory import is_out_of_memory


def padding_obstacle(lm: Any, shortest: list[int], longest: list[int], reply: int) -> str | None:
    """A reason that can follow "because of", or None if padded rows give their own logits."""
    grown = (longest * (2 + reply // len(longest)))[: len(longest) + max(0, reply - 2)]
    if lm.backend != "causal":  # its reply does not lengthen its prompt
        grown = longest
    rows = [shortest[: len(grown) - 1] or shortest, grown[: len(grown) * 2 // 3 + 1], grown]
    try:
        together = _logits(lm, rows)
        for place, row in enumerate(rows[:-1]):
            if logits_differ(together[place], _logits(lm, [row])[0], lm.model.dtype):
                return "results that change with padding"
    except Exception as error:  # another architecture can fail in any way
        if is_out_of_memory(error):
            raise  # the batch shrinks, and is tried again
        return f"a trial of a padded batch that failed ({type(error).__name__})"
    return None


def _logits(lm: Any, rows: list[list[int]]) -> Tensor:
    size = max(map(len, rows))
    tokens = [[lm.tokenizer.pad_token_id] * (size - len(row)) + row for row in rows]
    mask = [[0] * (size - len(row)) + [1] * len(row) for row in rows]
    return step_logits(lm, *(torch.tensor(rows, device=lm.device) for rows in (tokens, mask)))
