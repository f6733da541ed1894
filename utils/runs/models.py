"""Which model made a run, from all that lm-eval's results record of it."""

import re
from collections.abc import Mapping
from typing import Any

from ..records.hashing import digest
from ..records.model_names import model_in, server_in, without_credentials
from ..records.setting import UNKNOWN
from ..records.setup import NAMES_BY_KEY
from .run import Model

# Model args that cannot make it another model, or that the signature or another trait covers.
_NOT_TRAITS = {
    *NAMES_BY_KEY,
    "batch_size", "max_batch_size", "max_batch_tokens", "max_num_seqs", "device", "device_map",
    "parallelize", "tp_plan", "max_memory_per_gpu", "max_cpu_memory", "gpu_memory_utilization",
    "mem_fraction_static", "swap_space", "offload_folder", "low_cpu_mem_usage", "enforce_eager",
    "enable_prefix_caching", "tensor_parallel_size", "data_parallel_size",
    "pipeline_parallel_size", "tp_size", "dp_size", "trust_remote_code", "cache_dir",
    "download_dir", "local_files_only", "num_concurrent", "max_retries", "timeout",
    "verify_certificate", "ca_cert_path", "max_length", "max_model_len", "context_length",
    "max_gen_toks", "seed", "random_seed", "enable_thinking", "chat_template_args", "eos_string",
    "base_url", "dtype", "revision", "pretrained", "model", "path", "engine", "token",
    "use_auth_token",
}  # fmt: skip
# "token" also covers the tokenizer's arguments, which serve to count tokens.
_CREDENTIAL = re.compile(r"key|token|secret|passw|auth|credential|header|cookie", re.IGNORECASE)
# The text of any other argument is shown only as a hash, since it might be a credential too.
_SAFE_TO_SHOW = {
    "peft", "delta", "lora_local_path", "subfolder", "gguf_file", "quantization", "autogptq",
    "kv_cache_dtype", "attn_implementation", "bnb_4bit_quant_type",
}  # fmt: skip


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
        traits={key: value or UNKNOWN for key, value in recorded.items()}
        | {key: shown for key in sorted(args) if (shown := _as_trait(key, args[key]))},
    )


def _as_trait(key: str, value: object) -> str | None:
    """A model arg in a form that is safe to print. None if it is unset, or tells no model apart."""
    word = str(value)
    if key in _NOT_TRAITS or key.startswith("user_") or word in ("", "None"):
        return None
    if word.lower() in ("true", "false"):  # no credential, even under a name such as add_bos_token
        return word.capitalize()
    if key not in _SAFE_TO_SHOW and _CREDENTIAL.search(key):
        return None
    if key in _SAFE_TO_SHOW or re.fullmatch(r"-?\d{1,6}(\.\d+)?", word):
        return without_credentials(word)
    return f"#{digest(value)}"
