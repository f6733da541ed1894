"""Run a transformers model on the tokens of many rows as one sequence, with no padding.

Only attention mixes tokens, so it alone is replaced, through transformers' `AttentionInterface`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import Any

import torch
import transformers
from torch import Tensor

from .cache import Reading, Step
from .internals import attention_implementation

Job = Reading | Step

_NAME = "seekqa_lanes"
_NOT_COMPUTED = ("softcap", "s_aux", "position_bias", "alibi")


class _Pass:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs, self.sizes = jobs, [len(job.tokens) for job in jobs]
        self.windows: list[int | None] = []  # one for each layer so far


_current: ContextVar[_Pass] = ContextVar("pass")


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in _NOT_COMPUTED):
        raise NotImplementedError("this attention has a bias or a cap")
    state = _current.get()
    layer, parts = (
        len(state.windows),
        (torch.split(each[0], state.sizes, 1) for each in (query, key, value)),
    )
    state.windows.append(sliding_window)
    outputs = [
        job.attend(layer, queries, (keys, values), scaling, sliding_window)
        for job, queries, keys, values in zip(state.jobs, *parts, strict=True)
    ]
    return torch.cat(outputs)[None], None


@contextmanager
def attending_in_lanes(model: Any) -> Iterator[None]:
    transformers.AttentionInterface.register(_NAME, _attention)
    with attention_implementation(model, _NAME):
        yield


def forward(model: Any, jobs: Sequence[Job]) -> tuple[Tensor, list[int | None]]:
    """The logits at each job's `outputs`, and the sliding window that each layer asked for."""
    state = _Pass(jobs)
    starts = accumulate(state.sizes, initial=0)
    wanted = [
        start + each for job, start in zip(jobs, starts, strict=False) for each in job.outputs
    ]
    inputs = {
        "input_ids": [[token for job in jobs for token in job.tokens]],
        "position_ids": [[position for job in jobs for position in job.positions]],
    }
    reset = _current.set(state)
    try:
        output = model(
            **{name: torch.tensor(each, device=model.device) for name, each in inputs.items()},
            logits_to_keep=torch.tensor(wanted, dtype=torch.long),
            use_cache=False,
        )
    finally:
        _current.reset(reset)
    return output.logits[0], state.windows
