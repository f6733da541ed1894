"""Tell whether two ways to run a model gave the same result."""

import torch
from torch import Tensor

_FLOAT32_TOLERANCE = 1e-4
_HALF_PRECISION_TOLERANCE = 0.1


def logits_differ(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """Whether two tensors of logits differ by more than rounding in `dtype` explains.

    The difference is measured against the spread of the logits around their mean. Their size says
    nothing, since adding 100 to them all would change no choice of token.
    """
    found = found.float()
    expected = expected.float()
    tolerance = _FLOAT32_TOLERANCE if dtype == torch.float32 else _HALF_PRECISION_TOLERANCE
    difference = (found - expected).norm()
    spread = (expected - expected.mean()).norm()
    is_close = difference <= tolerance * spread  # this is false for NaN, which so counts as other
    return not is_close
