"""Which model made a run, from all that lm-eval's results record of it."""

from collections.abc import Mapping
from typing import Any

from ..records.credentials import model_in, server_in, traits_in, without_credentials
from ..records.setting import UNKNOWN
from .run import Model


def task_metadata(results: Mapping[str, Any], task: str) -> Any:
    return results["configs"][task].get("metadata") or {}


def model_args(results: Mapping[str, Any]) -> dict[str, Any]:
    args = (results.get("config") or {}).get("model_args") or {}
    if isinstance(args, str):
        return dict(part.strip().partition("=")[::2] for part in args.split(","))
    return dict(args)


def uses_an_api(results: Mapping[str, Any]) -> bool:
    backend = str((results.get("config") or {}).get("model")).lower()
    return "base_url" in model_args(results) or "completion" in backend or "anthropic" in backend


def model_of(results: Mapping[str, Any], metadata: Mapping[str, Any]) -> Model:
    flags, args = results.get("config") or {}, model_args(results)
    backend = str(flags.get("model") or results.get("model_source") or "unknown")
    # Given an `hf` model object, lm-eval records the model's name in place of the backend's.
    is_hf_object = "model_sha" in flags and flags.get("model_args") is None
    loaded = model_in(args | {"peft": None, "delta": None, "revision": None})
    weights = metadata.get("backend_model") or model_in(args) or (backend if is_hf_object else None)
    name = metadata.get("model") or weights
    dtype = flags.get("model_dtype") or args.get("dtype")
    revision = str(args.get("revision") or flags.get("model_revision") or "main")
    # A cluster serves one model from many addresses, and the user's `model_name` says which it is.
    server = None if metadata.get("model_name") else metadata.get("server") or server_in(args)
    recorded = {
        "backend": None if is_hf_object else backend,
        "server": server,
        "revision": revision,
        "base": loaded if args.keys() & {"peft", "delta"} else None,
        "dtype": None if dtype in (None, "auto") else str(dtype).removeprefix("torch."),
        "commit": str(flags.get("model_sha") or "")[:12] or None,
        "weights": weights and without_credentials(str(weights).removesuffix(f"@{revision}")),
    }
    return Model(
        name=without_credentials(str(name)) if name else None,
        backend=without_credentials(backend),
        traits={key: value or UNKNOWN for key, value in recorded.items()} | traits_in(args),
    )
