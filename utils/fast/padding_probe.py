"""Find out whether padding changes a model's logits, by trying it at the lengths of a real batch.

Some models change their ways only beyond some length, so a probe with tiny prompts would not do.
"""

from itertools import cycle, islice

import torch
from lm_eval.models.huggingface import HFLM
from torch import Tensor

from .internals import PROBED_STEPS, step_logits
from .logits import logits_differ
from .memory import is_out_of_memory


class PaddingProbe:
    """What is known so far of whether one model may be padded."""

    def __init__(self, known_obstacle: str | None) -> None:
        self.obstacle = known_obstacle  # a reason against padding that can follow "because of"
        self._probed_tokens = 0  # the greatest length, of prompt and reply, that has been probed

    def check(self, lm: HFLM, shortest: list[int], longest: list[int], reply_tokens: int) -> None:
        """Probe with a batch's shortest and longest prompt, and set `obstacle` if padding fails.

        Nothing runs if there is an obstacle already, or if a batch this long has been probed.
        """
        tokens = len(longest) + reply_tokens
        if self.obstacle or tokens <= self._probed_tokens:
            return
        prompts = _probe_prompts(shortest, longest, reply_tokens, lm.backend == "causal")
        self.obstacle = _padding_obstacle(lm, prompts)
        self._probed_tokens = tokens


def _probe_prompts(
    shortest: list[int], longest: list[int], reply_tokens: int, is_causal: bool
) -> list[list[int]]:
    """Return a short, a middling and a long prompt, in that order.

    A causal model's sequence grows with its reply. So the long prompt is the longest one repeated,
    until the probe's steps end where the longest reply would. An encoder's input does not grow.
    """
    length = len(longest)
    if is_causal:
        length += max(0, reply_tokens - PROBED_STEPS)
    long = list(islice(cycle(longest), length))
    middling = long[: length * 2 // 3 + 1]
    # The short prompt must get some padding, even if all prompts of the batch are equally long.
    short = shortest[: length - 1] if length > 1 else shortest
    return [short, middling, long]


def _padding_obstacle(lm: HFLM, prompts: list[list[int]]) -> str | None:
    """Return a reason against padding, or None if padding leaves the prompts' logits the same."""
    try:
        together = _padded_logits(lm, prompts)
        for index, prompt in enumerate(prompts[:-1]):  # the last, the longest, has no padding
            [alone] = _padded_logits(lm, [prompt])
            if logits_differ(together[index], alone, lm.model.dtype):
                return "results that change with padding"
    except Exception as error:  # another architecture can fail in any way
        if is_out_of_memory(error):
            raise  # the batch shrinks, and is tried again
        return f"a trial of a padded batch that failed ({type(error).__name__})"
    return None


def _padded_logits(lm: HFLM, prompts: list[list[int]]) -> Tensor:
    """Run the prompts as one batch, padded on the left. Return (prompts, 2 steps, vocabulary)."""
    width = max(len(prompt) for prompt in prompts)
    tokens = []
    mask = []
    for prompt in prompts:
        padding = width - len(prompt)
        tokens.append([lm.tokenizer.pad_token_id] * padding + prompt)
        mask.append([0] * padding + [1] * len(prompt))
    return step_logits(
        lm, torch.tensor(tokens, device=lm.device), torch.tensor(mask, device=lm.device)
    )
