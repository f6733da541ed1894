"""Tell from a checkpoint's small files what kind it is, without loading any weights."""

import json
from pathlib import Path
from typing import NamedTuple

from ..messages import SeekqaError

_WHOLE_MODELS_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


class AdapterBase(NamedTuple):
    """The model that an adapter was trained on, as the adapter names it."""

    name: str
    revision: str | None


def find_file(checkpoint: str, name: str) -> Path | None:
    """A checkpoint's file, which is fetched if it is on the Hub. None if it has no such file."""
    from transformers.utils import cached_file

    try:
        return Path(cached_file(checkpoint, name))
    except (OSError, ValueError):  # If the checkpoint cannot be reached at all, loading says why.
        return None


def has_tokenizer(checkpoint: str) -> bool:
    """Whether a tokenizer was saved with it. Every one of transformers' writes this file."""
    return find_file(checkpoint, "tokenizer_config.json") is not None


def has_whole_model(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WHOLE_MODELS_WEIGHTS)


def adapter_base(checkpoint: str) -> AdapterBase | None:
    """The base of an adapter. None if the checkpoint is a whole model."""
    if has_whole_model(Path(checkpoint)):
        return None
    path = find_file(checkpoint, "adapter_config.json")
    if path is None:
        return None
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise SeekqaError(f"{path} is damaged ({error}). Save the adapter again.") from None
    name = config.get("base_model_name_or_path")
    if not name:
        raise SeekqaError(
            f"The adapter {checkpoint} does not name its base model. Give both, with "
            f"--model_args pretrained=BASE,peft={checkpoint}."
        )
    return AdapterBase(name, config.get("revision"))
