"""Which model made a run, from all that lm-eval's results record of it."""

from collections.abc import Mapping
from typing import Any

from ..description import model_in
from ..signature import Signature
from .run import Model

_WEIGHT_ARGS = ("subfolder", "gguf_file", "quantization", "load_in_4bit", "load_in_8bit")


def model_args(results: Mapping[str, Any]) -> dict[str, Any]:
    args = (results.get("config") or {}).get("model_args") or {}
    if isinstance(args, str):
        return dict(part.partition("=")[::2] for part in args.split(","))
    return dict(args)


def uses_an_api(results: Mapping[str, Any]) -> bool:
    backend = str((results.get("config") or {}).get("model")).lower()
    return "base_url" in model_args(results) or any(
        word in backend for word in ("completion", "anthropic")
    )


def model_of(
    results: Mapping[str, Any], metadata: Mapping[str, Any], signature: Signature
) -> Model:
    flags, args = results.get("config") or {}, model_args(results)
    # Given an `hf` model object, lm-eval records the model's name in place of the backend's.
    is_hf_object = "model_sha" in flags and flags.get("model_args") is None
    name = metadata.get("model") or model_in(args) or (flags.get("model") if is_hf_object else None)
    dtype = flags.get("model_dtype") or args.get("dtype")
    traits = {
        "base": args.get("pretrained") if args.keys() & {"peft", "delta"} else None,
        "dtype": None if dtype in (None, "auto") else str(dtype).removeprefix("torch."),
        **{key: str(args.get(key) or "none") for key in _WEIGHT_ARGS},
        "template": signature.value("template"),
    }
    return Model(
        name or None, str(flags.get("model") or results.get("model_source") or "unknown"), traits
    )
