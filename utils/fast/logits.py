"""Compare logits."""

import torch
from torch import Tensor


def logits_differ(found: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    """By more than rounding explains."""
    found, expected = found.float(), expected.float()
    tolerance = 1e-4 if dtype == torch.float32 else 0.1
    return not (found - expected).norm() <= tolerance * (expected - expected.mean()).norm()
