"""Whether a model can be decoded in lanes, and how many tokens of cache its device can hold."""

from typing import Any

import torch
import transformers

from .cache import Reading, Stack
from .internals import has_plain_cache
from .lanes import Lane, Row
from .packed import attending_in_lanes, forward

_LENGTH_DEPENDENT = ("dynamic", "longrope")  # kinds of rotary encoding
_CPU_CACHE_BYTES = 2**31
_SHARE_OF_FREE_MEMORY = 0.6  # the rest is for activations
DEFAULT_BUDGET = 32_768  # tokens, for a model whose cache cannot be measured


class NoLanesError(Exception):
    """The model cannot share prefixes. The message is a reason that can follow "because of"."""


def base_model(model: Any) -> Any:
    """LoRA changes weights alone. Other adapters may add tokens, or depend on their places."""
    if (adapter := getattr(model, "active_peft_config", None)) is None:
        return model
    if adapter.peft_type != "LORA" or getattr(adapter, "alora_invocation_tokens", None):
        raise NoLanesError("an adapter other than LoRA")
    return model.get_base_model()


@torch.no_grad()
def bytes_per_token(model: Any) -> int:
    """The size of its cache, from a trial that must give the model's own logits."""
    if int(transformers.__version__.partition(".")[0]) < 5:
        raise NoLanesError("a transformers release before 5")
    if not isinstance(model, transformers.PreTrainedModel):
        raise NoLanesError("a model that is not transformers'")
    config = model.config.get_text_config(decoder=True)
    layers = transformers.DynamicCache(config=config).layers
    plain = (transformers.DynamicLayer, transformers.cache_utils.DynamicSlidingWindowLayer)
    if not has_plain_cache(model) or any(type(layer) not in plain for layer in layers):
        raise NoLanesError("a recurrent cache")
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in _LENGTH_DEPENDENT):
        raise NoLanesError("position encodings that change with the prompt's length")

    first, second = (Row(prompt, 1, bool) for prompt in ([5, 6, 7, 8, 9, 10], [5, 6, 11, 12]))
    lane = Lane(first)
    lane.add(second, 2)
    stack = Stack([lane])
    try:
        expected = model(torch.tensor([second.prompt], device=model.device)).logits[0, -1].float()
        with attending_in_lanes(model):
            logits, windows = forward(model, [Reading(stack, lane, range(8), None)])
    except Exception as error:  # another architecture can fail in any way
        raise NoLanesError("an attention of its own") from error
    own_windows = {getattr(layer, "sliding_window", None) for layer in layers} or {None}
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.1
    is_off = (logits[-1].float() - expected).norm() > tolerance * (
        expected - expected.mean()
    ).norm()
    if set(windows) != own_windows or len(logits) != 2 or is_off:
        raise NoLanesError("an attention of its own")
    return sum(each.nbytes for pair in stack.layers for each in pair) // stack.size


def token_budget(device: torch.device, token_bytes: int) -> int:
    if device.type != "cuda":
        return _CPU_CACHE_BYTES // token_bytes
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info(device)[0] + unused)) // token_bytes
