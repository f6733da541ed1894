"""What `hf-fast` uses of transformers and of lm-eval's `hf` backend that they keep private.

`tests/fast/test_internals.py` holds each use to the installed releases.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from lm_eval.models.huggingface import HFLM
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel

_FORCED_TOKEN = 5  # any ordinary token will do, and the first few are often special
PROBED_STEPS = 2  # the first reads the prompt, and the second uses the cache


def has_plain_cache(model: PreTrainedModel) -> bool:
    """Whether a transformers model keeps its past in a `DynamicCache`, and nowhere else."""
    return not getattr(model, "_is_stateful", False) and model._supports_default_dynamic_cache()


@contextmanager
def attention_implementation(model: PreTrainedModel, name: str) -> Iterator[None]:
    """Switch the model to the attention that is registered as `name`, and then back.

    The public setter warns about a model that cannot switch. `lane_probe` finds that out quietly.
    """
    config = model.config.get_text_config(decoder=True)
    original = config._attn_implementation
    config._attn_implementation = name
    try:
        yield
    finally:
        config._attn_implementation = original


class PreparedGeneration(NamedTuple):
    """What transformers makes of a request's options and the model's own defaults."""

    config: GenerationConfig
    processors: LogitsProcessorList


def prepared_generation(
    lm: HFLM, prompt: list[int], max_length: int, options: Mapping[str, object]
) -> PreparedGeneration:
    """Return the generation config and the logits processors that `hf` would use for this prompt.

    transformers' `generate` prepares both, and then calls `custom_generate` in place of its own
    decoding loop. Ours hands them straight back, so the model never runs.
    """

    def hand_back(
        model: PreTrainedModel, input_ids: Tensor, **arguments: Any
    ) -> PreparedGeneration:
        return PreparedGeneration(arguments["generation_config"], arguments["logits_processor"])

    context = torch.tensor([prompt], device=lm.device)
    options = {**options, "attention_mask": torch.ones_like(context), "custom_generate": hand_back}
    prepared: PreparedGeneration = lm._model_generate(context, max_length, [], **options)
    return prepared


def step_logits(lm: HFLM, tokens: Tensor, attention_mask: Tensor) -> Tensor:
    """Return the logits of two steps of `hf`'s generation, as (batch, 2 steps, vocabulary).

    `tokens` and `attention_mask` are (batch, tokens). The token between the steps is forced, so
    that the second steps of two calls can be compared even if rounding changed the best token.
    """
    logits_by_step = []

    def record_and_force(sequences: Tensor, scores: Tensor) -> Tensor:
        logits_by_step.append(scores.clone())
        forced = torch.full_like(scores, -math.inf)
        forced[:, _FORCED_TOKEN] = 0
        return forced

    # A causal model's output starts with its prompt, and an encoder-decoder's with one start token.
    start_length = tokens.shape[1] if lm.backend == "causal" else 1
    lm._model_generate(
        tokens,
        start_length + PROBED_STEPS,
        [],
        attention_mask=attention_mask,
        logits_processor=LogitsProcessorList([record_and_force]),
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
    )
    # A token that the model's config forbids has minus infinity, which cannot be subtracted.
    return torch.stack(logits_by_step, dim=1).nan_to_num(neginf=0.0)


class GenerateOptions:
    """Mixed into `HFLM`, it sets the batch size and adds arguments to transformers' `generate`."""

    batch_size_per_gpu: int | str
    _options_to_add: Mapping[str, object] = {}

    @contextmanager
    def generating(self, batch_size: int, **options: object) -> Iterator[None]:
        """Within this, `hf` generates in batches of this size, and passes on these options."""
        original_size = self.batch_size_per_gpu
        self.batch_size_per_gpu = batch_size
        self._options_to_add = options
        try:
            yield
        finally:
            self.batch_size_per_gpu = original_size
            self._options_to_add = {}

    def _model_generate(self, *args: Any, **options: Any) -> Any:
        options.update(self._options_to_add)
        return super()._model_generate(*args, **options)  # type: ignore[misc]
