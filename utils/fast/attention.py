"""Attention over the lanes' keys and values, for the tokens of many rows packed as one sequence.

Only attention mixes tokens, so it alone is replaced, through transformers' `AttentionInterface`.
A slot holds one token. It is seen by a range of its lane's rows, from its own position on.
Attention takes tensors of (1, heads, tokens, width), and gives (1, tokens, heads, width).
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import Any

import torch
import transformers
from torch import Tensor

from .internals import attention_implementation
from .reading import Reading
from .step import Step

Job = Reading | Step

_NAME = "seekqa_lanes"
_NOT_COMPUTED = ("softcap", "s_aux", "position_bias", "alibi")


class _Pass:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs, self.sizes = jobs, [len(job.tokens) for job in jobs]
        self.starts = list(accumulate(self.sizes[:-1], initial=0))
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
        raise NotImplementedError("attention with a bias, a cap or a mask of its own")
    state = _current.get()
    layer = len(state.windows)
    state.windows.append(sliding_window)
    if len(state.jobs) == 1:
        return state.jobs[0].attend(layer, query, (key, value), scaling, sliding_window), None
    parts = (torch.split(tensor, state.sizes, 2) for tensor in (query, key, value))
    outputs = [
        job.attend(layer, queries, (keys, values), scaling, sliding_window)
        for job, queries, keys, values in zip(state.jobs, *parts, strict=True)
    ]
    return torch.cat(outputs, 1), None


@contextmanager
def attending_in_lanes(model: Any) -> Iterator[None]:
    transformers.AttentionInterface.register(_NAME, _attention)
    with attention_implementation(model, _NAME):
        yield


def forward(model: Any, jobs: Sequence[Job], **more: Any) -> tuple[Tensor, list[int | None]]:
    """The logits at each job's `outputs`, and the sliding window that each layer asked for."""
    state = _Pass(jobs)
    wanted = [
        start + offset
        for job, start in zip(jobs, state.starts, strict=True)
        for offset in job.outputs
    ]
    inputs = {
        "input_ids": [[token for job in jobs for token in job.tokens]],
        "position_ids": [[position for job in jobs for position in job.positions]],
    }
    reset = _current.set(state)
    try:
        output = model(
            **{name: torch.tensor(values, device=model.device) for name, values in inputs.items()},
            logits_to_keep=torch.tensor(wanted, dtype=torch.long),
            use_cache=False,
            **more,
        )
    finally:
        _current.reset(reset)
    return output.logits[0], state.windows
