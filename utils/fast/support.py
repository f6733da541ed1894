"""Examine a model: whether its prompts can share prefixes or be padded, and what a token costs.

A row (one prompt and its reply) must not depend on the rows beside it. Where that is in doubt, the
answer is no. Prefixes are shared in lanes, which are our own caches for rows that start alike.
"""

from typing import Any, NamedTuple

import torch
import transformers
from transformers import PretrainedConfig, PreTrainedModel

from .internals import has_plain_cache
from .lane_probe import LaneProbe

# Other kinds of rotary encoding change with the length of the longest row.
_FIXED_ROPE = {"default", "linear", "yarn", "llama3", "proportional"}
# Other kinds of attention, such as chunked or sparse, count tokens, and so count padding too.
_PLAIN_ATTENTION = {"full_attention", "sliding_attention", "linear_attention"}

# These estimate a token's memory in a padded batch. A vector is one of the hidden size.
_ACTIVATION_VECTORS = 16  # while the whole batch is read in one pass
_CACHE_VECTORS_PER_LAYER = 2  # a key and a value
_GUESSED_HIDDEN_SIZE = 4096
_GUESSED_LAYERS = 32
_GUESSED_TOKEN_BYTES = 2**16  # for a model whose config is not looked at


class Support(NamedTuple):
    """What may be done with a model. Each obstacle is a reason that can follow "because of"."""

    token_bytes: int  # the memory that one token of a batch takes
    sharing_obstacle: str | None = None  # if set, rows go in padded batches and not in lanes
    batching_obstacle: str | None = None  # if set, padding is not safe either: rows go one by one


def base_model(model: Any) -> PreTrainedModel:
    """Return the model inside a PEFT adapter's wrapper, or the model itself if it has none."""
    if hasattr(model, "active_peft_config"):
        return model.get_base_model()
    return model


@torch.no_grad()
def examine(wrapped: object, is_causal: bool) -> Support:
    """Return what may be done with a backend's model, which may be wrapped in an adapter."""
    model = base_model(wrapped)
    if not isinstance(model, PreTrainedModel) or transformers.__version__.startswith("4."):
        return Support(_GUESSED_TOKEN_BYTES, "a model that is not of transformers 5 or later")

    obstacle = _batching_obstacle(wrapped, model)
    if obstacle:
        return _one_row_at_a_time(obstacle)
    if not is_causal:
        return _padded(model, "an encoder-decoder model")
    devices = set(getattr(model, "hf_device_map", {}).values())
    if len(devices) > 1:
        return _padded(model, "a model that is split over devices")

    try:
        return _support_by_probe(model)
    except Exception as error:  # another architecture can fail in any way
        if isinstance(error, NotImplementedError) and str(error):
            return _padded(model, str(error))
        failure = type(error).__name__
        return _padded(model, f"a forward pass that fails on rows packed together ({failure})")


def _support_by_probe(model: PreTrainedModel) -> Support:
    """Choose lanes, padded batches or one row at a time, by trying tiny prompts in a lane."""
    if not _caches_only_keys_and_values(model):
        return _padded(
            model, "a cache that holds more than keys and values, as a recurrent model's does"
        )
    probe = LaneProbe(model)
    if probe.ignores_position_ids():
        return _one_row_at_a_time(
            "attention that depends on a token's place in the batch, and so on padding"
        )
    if probe.has_sliding_window_only_in_mask():
        return _padded(model, "a window that is applied through the attention mask")
    if probe.gives_other_logits():
        return _padded(model, "other results when rows are packed together")
    if probe.expands_cache():
        # It gets padded batches. Its own cache is compressed, and a lane's would be far larger.
        token_bytes = probe.own_token_bytes() + _ACTIVATION_VECTORS * _vector_bytes(model)
        return Support(token_bytes, sharing_obstacle="a latent cache, which sharing would expand")
    return Support(probe.lane_token_bytes())


def _one_row_at_a_time(obstacle: str) -> Support:
    return Support(_GUESSED_TOKEN_BYTES, sharing_obstacle=obstacle, batching_obstacle=obstacle)


def _padded(model: PreTrainedModel, obstacle: str) -> Support:
    """Return the support of a model that may be padded, but shares no prefix."""
    layers = getattr(_text_config(model), "num_hidden_layers", _GUESSED_LAYERS)
    vectors = _ACTIVATION_VECTORS + _CACHE_VECTORS_PER_LAYER * layers
    return Support(vectors * _vector_bytes(model), sharing_obstacle=obstacle)


def _vector_bytes(model: PreTrainedModel) -> int:
    hidden_size = getattr(_text_config(model), "hidden_size", _GUESSED_HIDDEN_SIZE)
    return int(hidden_size * model.dtype.itemsize)


def _text_config(model: PreTrainedModel) -> PretrainedConfig:
    """Return the config of the part that writes text, which may be the whole model."""
    return model.config.get_text_config(decoder=True)


def _caches_only_keys_and_values(model: PreTrainedModel) -> bool:
    plain_layers = (transformers.DynamicLayer, transformers.cache_utils.DynamicSlidingWindowLayer)
    if not has_plain_cache(model):
        return False
    cache = transformers.DynamicCache(config=_text_config(model))
    # A subclass does not count, since it may hold more.
    return all(type(layer) in plain_layers for layer in cache.layers)


def _batching_obstacle(wrapped: object, model: PreTrainedModel) -> str | None:
    """Return a reason, known from the model's settings, why rows must go one by one, or None."""
    if _has_adapter_beyond_lora(wrapped):
        return "an adapter other than plain LoRA"
    if getattr(model, "tp_size", None):  # ranks with unequal free memory would batch differently
        return "tensor parallelism"

    config = _text_config(model)
    changing_rope = _rope_kinds(config) - _FIXED_ROPE
    if changing_rope:
        return f"a rotary encoding that changes with the longest row ({min(changing_rope)})"
    switch_length = _length_that_may_switch_generation(model)
    if switch_length is not None:
        return f"a generation step of its own, which may change at {switch_length} tokens"
    other_attention = _attention_kinds(config) - _PLAIN_ATTENTION
    if other_attention:
        return f"attention that padding would change ({min(other_attention)})"
    return None


def _has_adapter_beyond_lora(wrapped: object) -> bool:
    """Whether an adapter may add tokens or depend on their places. LoRA changes only weights."""
    adapter = getattr(wrapped, "active_peft_config", None)
    if not adapter:
        return False
    # Activated LoRA applies its weights only after certain tokens.
    is_activated_lora = bool(getattr(adapter, "alora_invocation_tokens", None))
    return adapter.peft_type != "LORA" or is_activated_lora


def _rope_kinds(config: PretrainedConfig) -> set[str]:
    """Return the model's kinds of rotary encoding, of which it may have one for each layer type."""
    rope = getattr(config, "rope_parameters", None) or {}
    by_layer_type = [part for part in rope.values() if isinstance(part, dict)]
    if not by_layer_type:
        return {rope.get("rope_type", "default")}
    return {part.get("rope_type", "default") for part in by_layer_type}


def _attention_kinds(config: PretrainedConfig) -> set[str]:
    layer_types = getattr(config, "layer_types", None) or []
    return {kind for kind in layer_types if kind.endswith("_attention")}


def _length_that_may_switch_generation(model: PreTrainedModel) -> int | None:
    """Return the length at which the model's own generation step may change its ways, or None.

    Phi-3, for one, throws its cache away once a batch outgrows the window that it was first trained
    on. That would happen to a short row because of a long one beside it. The signs are a window
    that was extended, and a method of its own to prepare each step.
    """
    config = _text_config(model)
    first_window: int | None = getattr(config, "original_max_position_embeddings", None)
    stock_step = transformers.GenerationMixin.prepare_inputs_for_generation
    has_own_step = type(model).prepare_inputs_for_generation is not stock_step
    if not has_own_step or not first_window:
        return None
    was_extended = first_window < getattr(config, "max_position_embeddings", 0)
    return first_window if was_extended else None
