"""What `hf-fast` uses of transformers and of lm-eval's `hf` backend that they keep private.

`tests/fast/test_internals.py` holds each use to the installed releases.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import LogitsProcessorList


def has_plain_cache(model: Any) -> bool:
    """Whether a transformers model keeps its past in a `DynamicCache`, and nowhere else."""
    return not getattr(model, "_is_stateful", False) and model._supports_default_dynamic_cache()


@contextmanager
def attention_implementation(model: Any, name: str) -> Iterator[None]:
    """The public setter warns about a model that cannot switch; a trial finds that out here."""
    config = model.config.get_text_config(decoder=True)
    own, config._attn_implementation = config._attn_implementation, name
    try:
        yield
    finally:
        config._attn_implementation = own


def prepared_generation(
    lm: Any, prompt: list[int], max_length: int, options: dict[str, Any]
) -> tuple[Any, Any]:
    """The generation config and logits processors that `hf` would use for this prompt."""

    def hand_back(model: Any, input_ids: Any, **prepared: Any) -> tuple[Any, Any]:
        return prepared["generation_config"], prepared["logits_processor"]

    context = torch.tensor([prompt], device=lm.device)
    options = options | {"attention_mask": torch.ones_like(context), "custom_generate": hand_back}
    config, processors = lm._model_generate(context, max_length, [], **options)
    return config, processors


def step_logits(lm: Any, tokens: Any, mask: Any) -> torch.Tensor:
    """By row, the logits of two steps of `hf`'s generation, with the first token forced."""
    seen = []

    def record_and_force(_: Any, scores: Any) -> Any:
        seen.append(scores.clone())
        scores = torch.full_like(scores, -math.inf)
        scores[:, 5] = 0
        return scores

    length = (tokens.shape[1] if lm.backend == "causal" else 1) + 2
    greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}
    forced = LogitsProcessorList([record_and_force])
    lm._model_generate(tokens, length, [], attention_mask=mask, logits_processor=forced, **greedy)
    return torch.stack(seen, 1).nan_to_num(neginf=0.0)


class GenerateOptions:
    """Mixed into `HFLM`, it sets the batch size and adds arguments to transformers' `generate`."""

    batch_size_per_gpu: int | str
    _options_to_add: dict[str, Any] | None = None

    @contextmanager
    def generating(self, batch_size: int, **options: Any) -> Iterator[None]:
        own = self.batch_size_per_gpu
        self.batch_size_per_gpu, self._options_to_add = batch_size, options
        try:
            yield
        finally:
            self.batch_size_per_gpu, self._options_to_add = own, None

    def _model_generate(self, *args: Any, **options: Any) -> Any:
        return super()._model_generate(*args, **options | (self._options_to_add or {}))  # type: ignore[misc]
