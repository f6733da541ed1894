"""Make one of lm-eval's models of a transformers model that is already in memory."""

from copy import deepcopy
from typing import Any

from ..adapter.models import hf_silenced
from ..fast.model import FastHFLM
from ..records.tokenizer import Tokenizer

_MODEL_ARGS = ("max_length", "think_end_token", "enable_thinking", "add_bos_token", "batch_size")


def as_hf_fast(
    network: Any, tokenizer: Tokenizer | str | None, options: dict[str, Any]
) -> FastHFLM:
    """Wrap the model, and take the arguments for that out of `options`."""
    model_args = {key: options.pop(key) for key in _MODEL_ARGS if key in options}
    for inside_wrapper in ("_orig_mod", "module"):  # of torch.compile, and of parallel training
        network = getattr(network, inside_wrapper, network)
    own_tokenizer = deepcopy(tokenizer)  # `hf` gives it a padding token.
    with hf_silenced():
        return FastHFLM(network, tokenizer=own_tokenizer, **model_args)
