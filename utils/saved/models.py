"""Which model made a saved run, as far as its results file says."""

from collections.abc import Mapping
from typing import Any

from ..records.model_args import is_another_name, model_name_in, server_in, traits_in
from ..records.own_settings import users_settings
from ..records.setting import UNKNOWN
from ..records.urls import without_credentials
from .files import Saved, flags_of, model_args
from .run import Model

_COMMIT_DIGITS = 12


def model_of(results: Saved, metadata: Saved) -> Model:
    """The model of one task's run. `metadata` is that task's, in today's format."""
    backend = str(flags_of(results).get("model") or results.get("model_source") or "unknown")
    asked = _asked_name(results, metadata, backend)
    answered = metadata.get("answered_by")
    name = metadata.get("model") or asked
    asked_as = None
    if is_another_name(answered, asked):
        asked_as = asked
        name = metadata.get("model_name") or answered

    recorded = _recorded_traits(results, metadata, backend, asked)
    traits = {key: value or UNKNOWN for key, value in recorded.items()}
    return Model(
        name=without_credentials(str(name)) if name else None,
        backend=without_credentials(backend),
        traits=traits | traits_in(model_args(results)) | users_settings(metadata),
        asked_as=without_credentials(asked_as) if asked_as else None,
    )


def _is_hf_object(results: Saved) -> bool:
    """Whether lm-eval was given a loaded `hf` model. It then saves its name as the backend's."""
    flags = flags_of(results)
    return "model_sha" in flags and flags.get("model_args") is None


def _asked_name(results: Saved, metadata: Saved, backend: str) -> str | None:
    """The name by which the weights were asked for, which `model_name` does not change."""
    name = metadata.get("backend_model") or model_name_in(model_args(results))
    if name:
        return str(name)
    return backend if _is_hf_object(results) else None


def _recorded_traits(
    results: Saved, metadata: Saved, backend: str, asked: str | None
) -> Mapping[str, Any]:
    """The traits that any run may record. Each is None if this one does not."""
    flags = flags_of(results)
    args = model_args(results)
    answered = metadata.get("answered_by")
    dtype = flags.get("model_dtype") or args.get("dtype")
    revision = str(args.get("revision") or flags.get("model_revision") or "main")

    server = metadata.get("server") or server_in(args)
    if metadata.get("model_name"):  # A cluster serves one named model from many addresses.
        server = None
    base = None
    if "peft" in args or "delta" in args:
        base = model_name_in(args | {"peft": None, "delta": None, "revision": None})
    weights = None
    if asked and not answered:
        weights = without_credentials(asked.removesuffix(f"@{revision}"))
    return {
        "backend": None if _is_hf_object(results) else backend,
        "server": server,
        "revision": revision,
        "base": base,
        "dtype": None if dtype in (None, "auto") else str(dtype).removeprefix("torch."),
        "commit": str(flags.get("model_sha") or "")[:_COMMIT_DIGITS],
        "weights": weights,
        "answered": answered,
        "served": metadata.get("served_weights"),
    }
