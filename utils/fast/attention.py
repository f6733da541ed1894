"""Run a forward pass over the tokens of many rows (prompts), packed as one sequence.

Only attention mixes tokens, so it alone must know which token belongs to which row. It is replaced
through transformers' `AttentionInterface`, by a function that keeps keys and values in lanes, our
own caches for rows that start alike. The rest of the model runs as it is.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
import transformers
from torch import Tensor
from transformers import PreTrainedModel

from .internals import attention_implementation
from .stack import KeysAndValues

_IMPLEMENTATION_NAME = "seekqa_lanes"
# A model that passes any of these to its attention needs arithmetic that ours does not have.
_UNSUPPORTED_OPTIONS = ("softcap", "s_aux", "position_bias", "alibi")
_TOKEN_DIMENSION = 2  # of the (1, heads, tokens, head width) that attention is given


class Job(Protocol):
    """A stretch of the packed sequence: a `Reading` of prompt tokens, or a decoding `Step`."""

    tokens: list[int]
    positions: list[int]  # of each token in its own row

    @property
    def outputs(self) -> Sequence[int]:
        """The indices in `tokens` at which logits are wanted."""

    def attend(
        self, layer: int, query: Tensor, new: KeysAndValues, scale: float | None, window: int | None
    ) -> Tensor:
        """Store one layer's keys and values for the tokens, and return its attention's output."""


class PassResult(NamedTuple):
    """What one forward pass gave."""

    logits: Tensor  # (outputs of all jobs in order, vocabulary)
    windows: list[int | None]  # the sliding window that each layer asked for


@dataclass
class _Pass:
    """A forward pass that is under way."""

    jobs: Sequence[Job]
    token_counts: list[int]  # for each job
    windows: list[int | None] = field(default_factory=list)  # for each layer that has run so far


# Not every model hands extra arguments on to its attention, so the pass gets there this way.
_current_pass: ContextVar[_Pass] = ContextVar("pass")


@contextmanager
def attending_in_lanes(model: PreTrainedModel) -> Iterator[None]:
    """Replace the model's attention with ours, which `forward` needs."""
    transformers.AttentionInterface.register(_IMPLEMENTATION_NAME, _attention)
    with attention_implementation(model, _IMPLEMENTATION_NAME):
        yield


def forward(model: PreTrainedModel, jobs: Sequence[Job], **model_options: object) -> PassResult:
    """Run the tokens of all jobs through the model, as one sequence."""
    tokens: list[int] = []
    positions: list[int] = []
    outputs: list[int] = []
    for job in jobs:
        job_start = len(tokens)
        outputs += [job_start + index for index in job.outputs]
        tokens += job.tokens
        positions += job.positions

    this_pass = _Pass(jobs, token_counts=[len(job.tokens) for job in jobs])
    before = _current_pass.set(this_pass)
    try:
        output = model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([positions], device=model.device),
            logits_to_keep=torch.tensor(outputs, dtype=torch.long),
            use_cache=False,
            **model_options,
        )
    finally:
        _current_pass.reset(before)
    return PassResult(output.logits[0], this_pass.windows)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: object,
) -> tuple[Tensor, None]:
    """Hand each job its stretch of the sequence. transformers calls this once for each layer.

    `query` is (1, heads, tokens, head width), and `key` and `value` are the same with key heads.
    It returns (1, tokens, heads, head width), and None in place of the attention weights.
    """
    has_unsupported_option = any(options.get(name) is not None for name in _UNSUPPORTED_OPTIONS)
    if attention_mask is not None or has_unsupported_option:
        raise NotImplementedError("attention with a bias, a cap or a mask of its own")

    this_pass = _current_pass.get()
    layer = len(this_pass.windows)  # layers run in order, so the calls so far give its index
    this_pass.windows.append(sliding_window)

    if len(this_pass.jobs) == 1:  # this saves splitting and joining, four operations a layer
        [job] = this_pass.jobs
        return job.attend(layer, query, KeysAndValues(key, value), scaling, sliding_window), None

    queries = torch.split(query, this_pass.token_counts, _TOKEN_DIMENSION)
    keys = torch.split(key, this_pass.token_counts, _TOKEN_DIMENSION)
    values = torch.split(value, this_pass.token_counts, _TOKEN_DIMENSION)
    outputs = []
    for index, job in enumerate(this_pass.jobs):
        new = KeysAndValues(keys[index], values[index])
        outputs.append(job.attend(layer, queries[index], new, scaling, sliding_window))
    return torch.cat(outputs, dim=1), None
