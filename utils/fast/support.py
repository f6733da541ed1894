"""Examine a model: whether its rows can share prefixes or be padded, and what a token costs.

A row's reply must not depend on the rows beside it. Where that is in doubt, the answer is no.
"""

import math
from inspect import signature
from typing import Any, NamedTuple

import torch
import transformers

from .attention import attending_in_lanes, forward
from .internals import has_plain_cache
from .lanes import Lane, Row
from .logits import logits_differ
from .reading import Reading
from .stack import Stack

# The others change with the length of the longest row.
_FIXED_ROPE = {"default", "linear", "yarn", "llama3", "proportional"}
# Other kinds of attention, such as chunked or sparse, count slots, and so count padding too.
_PLAIN_ATTENTION = {"full_attention", "sliding_attention", "linear_attention"}
_GUESSED_BYTES = 2**16  # for each token of a model that is not measured
_FAR = 2**20  # tokens; beyond any length at which a model changes its ways
_ACTIVATIONS_PER_TOKEN = 16  # vectors of the hidden size, while a padded batch is read in one pass


class Support(NamedTuple):
    """Each obstacle is a reason that can follow "because of"."""

    token_bytes: int
    sharing_obstacle: str | None = None
    batching_obstacle: str | None = None  # then no padding is safe either, and rows go one by one


class _LateCache(transformers.DynamicCache):
    """An empty cache that claims to be long. That changes nothing if only position ids are read."""

    def get_seq_length(self, *_: Any, **__: Any) -> int:
        return _FAR


def base_model(model: Any) -> Any:
    return model.get_base_model() if hasattr(model, "active_peft_config") else model


@torch.no_grad()
def examine(wrapped: Any, is_causal: bool) -> Support:
    model = base_model(wrapped)
    if not isinstance(model, transformers.PreTrainedModel) or transformers.__version__[:2] == "4.":
        return Support(_GUESSED_BYTES, "a model that is not of transformers 5 or later")
    if obstacle := _batching_obstacle(wrapped, model):
        return Support(_GUESSED_BYTES, obstacle, obstacle)
    config = model.config.get_text_config(decoder=True)
    vector = getattr(config, "hidden_size", 4096) * model.dtype.itemsize
    padded = vector * (_ACTIVATIONS_PER_TOKEN + 2 * getattr(config, "num_hidden_layers", 32))
    if not is_causal:
        return Support(padded, "an encoder-decoder model")
    if len(set(getattr(model, "hf_device_map", {}).values())) > 1:
        return Support(padded, "a model that is split over devices")
    try:
        found = _tried_in_lanes(model, vector * _ACTIVATIONS_PER_TOKEN)
    except Exception as error:  # another architecture can fail in any way
        own_reason = isinstance(error, NotImplementedError) and str(error)
        failure = f"a forward pass that fails on rows packed together ({type(error).__name__})"
        found = own_reason or failure
    return Support(padded, found) if isinstance(found, str) else found


def _batching_obstacle(wrapped: Any, model: Any) -> str | None:
    adapter = getattr(wrapped, "active_peft_config", None)
    config = model.config.get_text_config(decoder=True)
    # LoRA changes weights alone. Other adapters may add tokens, or depend on their places.
    adds_tokens = getattr(adapter, "alora_invocation_tokens", None)
    if adapter and (adapter.peft_type != "LORA" or adds_tokens):
        return "an adapter other than plain LoRA"
    if getattr(model, "tp_size", None):  # ranks with unequal free memory would batch differently
        return "tensor parallelism"
    rope = getattr(config, "rope_parameters", None) or {}
    by_layer = [part for part in rope.values() if isinstance(part, dict)] or [rope]
    for kind in sorted({part.get("rope_type", "default") for part in by_layer} - _FIXED_ROPE):
        return f"a rotary encoding that changes with the longest row ({kind})"
    switch = getattr(config, "original_max_position_embeddings", None) or math.inf
    stock_step = transformers.GenerationMixin.prepare_inputs_for_generation
    has_own_step = type(model).prepare_inputs_for_generation is not stock_step
    if has_own_step and switch < getattr(config, "max_position_embeddings", 0):
        return f"a generation step of its own, which may change at {switch} tokens"
    kinds = getattr(config, "layer_types", None) or []
    layers = {kind for kind in kinds if kind.endswith("_attention")}
    for kind in sorted(layers - _PLAIN_ATTENTION):
        return f"attention that padding would change ({kind})"
    return None


def _tried_in_lanes(model: Any, activation_bytes: int) -> Support | str:
    """A short trial, which must give the model's own logits. A text is an obstacle to sharing."""
    config = model.config.get_text_config(decoder=True)
    plain = (transformers.DynamicLayer, transformers.cache_utils.DynamicSlidingWindowLayer)
    if not has_plain_cache(model) or any(
        type(layer) not in plain for layer in transformers.DynamicCache(config=config).layers
    ):
        return "a cache that holds more than keys and values, as a recurrent model's does"
    first, second = (Row(prompt, 1, bool) for prompt in ([5, 6, 7, 8, 9, 10], [5, 6, 11, 12]))
    lane = Lane(first)
    lane.add(second, 2)
    stack, late_cache = Stack([lane]), _LateCache()
    own = model(torch.tensor([second.prompt], device=model.device), use_cache=True)
    with attending_in_lanes(model):
        logits, windows = forward(model, [Reading(stack, lane, range(8), None)])
        if not windows:
            return "an attention that cannot be replaced"
        name = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"
        late, _ = forward(model, [Reading(stack, lane, range(8), None)], **{name: late_cache})
    if logits_differ(late, logits, torch.float32):
        obstacle = "attention that depends on a token's place in the batch, and so on padding"
        return Support(_GUESSED_BYTES, obstacle, obstacle)
    layers = own.past_key_values.layers
    if set(windows) != {getattr(layer, "sliding_window", None) for layer in layers}:
        return "a window that is applied through the attention mask"
    if len(logits) != 2 or logits_differ(logits[-1], own.logits[0, -1], model.dtype):
        return "other results when rows are packed together"
    ours = sum(part.nbytes for pair in stack.layers for part in pair) // stack.size
    theirs = sum(
        (layer.keys.nbytes + layer.values.nbytes) // layer.keys.shape[-2] for layer in layers
    )
    if ours > 2 * theirs and len(layers) == len(stack.layers):
        return Support(theirs + activation_bytes, "a latent cache, which sharing would expand")
    return Support(ours)
