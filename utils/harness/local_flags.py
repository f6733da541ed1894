"""Choose the flags for a model that is to run in this process. A flag of the user's always wins."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..backends.model_args import ModelArgs
from ..checkpoints.files import adapter_base, find_file, has_tokenizer
from ..checkpoints.tokenizers import is_of_chat_model
from ..messages import note
from ..records.tokenizer import Tokenizer, chat_template_of
from .short_command import Flags


def local_flags(checkpoint: str, given: Flags) -> Flags:
    """The flags for a Hub name, a model's folder or an adapter's folder."""
    model_args = _files_to_load(checkpoint, given.model_args)
    if "--trust_remote_code" in given.others:
        model_args["trust_remote_code"] = True
    device = given.device or ("cuda" if torch.cuda.is_available() else "cpu")
    model_args.setdefault("dtype", _dtype_for(device, ModelArgs(model_args)))

    apply_chat_template = given.apply_chat_template
    if apply_chat_template is None:
        apply_chat_template = _is_chat_model(checkpoint, ModelArgs(model_args))
    return replace(
        given,
        model=given.model or "hf-fast",
        model_args=model_args,
        device=device,
        apply_chat_template=apply_chat_template,
    )


def _files_to_load(checkpoint: str, given: dict[str, Any]) -> dict[str, Any]:
    """The model args with the model, any adapter, and a tokenizer if that is not the model's."""
    chosen: dict[str, Any] = {"pretrained": checkpoint}
    if "pretrained" in given:  # It can only be meant as an adapter's base.
        chosen["peft"] = checkpoint
    else:
        base = adapter_base(checkpoint)
        if base is not None:
            chosen = {"pretrained": base.name, "peft": checkpoint}
        if base is not None and base.revision:
            chosen["revision"] = base.revision
    model_args = chosen | given

    # A trainer may save the tokenizer only once, in the folder above its checkpoints.
    places = [model_args.get("peft"), checkpoint]
    if Path(checkpoint).name.startswith("checkpoint-"):
        places.append(str(Path(checkpoint).parent))
    found = next((place for place in places if place and has_tokenizer(place)), None)
    if found not in (None, model_args["pretrained"]):
        model_args.setdefault("tokenizer", found)
    return model_args


def _dtype_for(device: str, model_args: ModelArgs) -> str:
    """On a GPU, the dtype that the model was saved in. A lower one would change its answers.

    Most CPUs are slow in any but float32, and so are GPUs that only emulate bfloat16.
    """
    if not device.startswith("cuda") or not torch.cuda.is_available():
        return "float32"
    config = model_args.config(model_args.model)
    saved_dtype = getattr(config, "dtype", None) or getattr(config, "torch_dtype", None)
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if saved_dtype == torch.bfloat16 and not has_bfloat16:
        return "float32"
    return "auto"


def _is_chat_model(checkpoint: str, model_args: ModelArgs) -> bool:
    tokenizer = model_args.tokenizer().tokenizer
    if tokenizer is None or not chat_template_of(tokenizer):  # Loading will say why there is none.
        return False
    names = f"{Path(checkpoint).name} {Path(str(model_args.model)).name}"
    if is_of_chat_model(tokenizer, _end_ids(tokenizer, model_args), names):
        return True
    if _has_template_of_its_own(tokenizer, model_args):
        return True
    note(
        f"{checkpoint} is taken for a base model: it has a chat template, but does not stop where "
        "that ends a reply. If it is a chat model, add --apply_chat_template."
    )
    return False


def _end_ids(tokenizer: Tokenizer, model_args: ModelArgs) -> list[int]:
    """The tokens at which the model stops: its tokenizer's, and those of its generation config."""
    end_ids = [tokenizer.eos_token_id]
    path = find_file(str(model_args.model), "generation_config.json")
    if path is not None:
        configured = json.loads(path.read_bytes()).get("eos_token_id")
        end_ids += configured if isinstance(configured, list) else [configured]
    return [token for token in end_ids if token is not None]


def _has_template_of_its_own(tokenizer: Tokenizer, model_args: ModelArgs) -> bool:
    """Whether an adapter brings another template than its base has, and so was trained with it."""
    if not model_args.get("peft"):
        return False
    of_base = ModelArgs({**model_args.args, "tokenizer": None}).tokenizer().tokenizer
    return chat_template_of(tokenizer) != chat_template_of(of_base)
