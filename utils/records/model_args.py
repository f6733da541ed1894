"""Name a model and its server from lm-eval's model args, in words that hold no credential."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .hashing import digest
from .setup import NAMES_BY_KEY, OWN_PREFIX
from .urls import safe_url, without_credentials

# The arguments under which backends take a model. An adapter comes first, as it is what differs.
_MODEL_KEYS = ("peft", "delta", "pretrained", "model", "path", "engine")
_IDLE_SUFFIX = re.compile(r"([-:]latest|@main|:free|\.gguf)$")
_DATE_SUFFIX = re.compile(r"[-@_]\d{4}(-?\d\d-?\d\d)?$")  # as in -2026-01-31, @20260131 or -0613
_USUAL_ROUTE = re.compile(r"(/v1)?((/chat)?/completions|/messages|/generate)?/?$")

# A trait is a model arg that may make it another model, as `quantization` does. These are none:
# they change only speed or memory, or a run records them in another place.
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
    "base_url", "dtype", "revision", "pretrained", "model", "path", "engine",
}  # fmt: skip
_HUB_TOKENS = {"token", "use_auth_token"}
# "token" also covers the tokenizer's arguments, which are no traits: they serve to count tokens.
_MAY_NAME_A_CREDENTIAL = re.compile(
    r"key|token|secret|passw|auth|credential|header|cookie", re.IGNORECASE
)
# The traits whose text is shown. Any other text is shown as a hash, as it might be a credential.
_READABLE_TRAITS = {
    "peft", "delta", "lora_local_path", "subfolder", "gguf_file", "quantization", "autogptq",
    "kv_cache_dtype", "attn_implementation", "bnb_4bit_quant_type",
}  # fmt: skip
_SHORT_NUMBER = re.compile(r"-?\d{1,6}(\.\d+)?")  # too short to be a key
# These have "token" in their names, but are no credentials.
_ABOUT_TOKENS = {"tokenizer", "tokenizer_backend", "tokenizer_revision", "think_end_token"}


def model_name_in(args: Mapping[str, object]) -> str | None:
    """The first model's name in the arguments, with any revision. An adapter comes first."""
    for key in _MODEL_KEYS:
        value = args.get(key)
        name = value if isinstance(value, str | Path) else getattr(value, "name_or_path", None)
        if not name:
            continue
        shown = without_credentials(str(name))
        revision = args.get("revision")
        return shown if revision in (None, "main") else f"{shown}@{revision}"
    return None


def is_another_name(answered: str | None, asked: str | None) -> bool:
    """Whether the model that a response names is not the one that was asked for, or named before.

    `gpt-4o`, `openai/GPT-4o` and `gpt-4o-2024-08-06` are spellings of one model. With two different
    dates, they are two.
    """
    if not answered:
        return False
    first = _Spelling.of(answered)
    second = _Spelling.of(asked or "")
    if first.date and second.date and first.date != second.date:
        return True
    shared = min(len(first.path), len(second.path))
    return shared == 0 or first.path[-shared:] != second.path[-shared:]


class _Spelling(NamedTuple):
    """A model's name, without what servers add to it or leave out."""

    path: list[str]  # the parts between its slashes, each without its hyphens and the like
    date: str

    @classmethod
    def of(cls, name: str) -> "_Spelling":
        plain = _IDLE_SUFFIX.sub("", name.lower())
        dated = _DATE_SUFFIX.search(plain)
        date = re.sub(r"\D", "", dated[0]) if dated else ""
        parts = _DATE_SUFFIX.sub("", plain).split("/")
        return cls([re.sub(r"[-_: ]", "", part) for part in parts if part], date)


def server_in(args: Mapping[str, object]) -> str | None:
    """The host and port of `base_url`. A path may hold a key, so an unusual one is hashed."""
    url = args.get("base_url")
    if not url:
        return None
    try:
        parts = urlsplit(without_credentials(str(url)))
        host = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        host = None
    if not host:
        return f"#{digest(url)}"
    unusual_path = _USUAL_ROUTE.sub("", parts.path, count=1)
    if unusual_path:
        return f"{host}/#{digest(unusual_path)}"
    return host


def traits_in(args: Mapping[str, object]) -> dict[str, str]:
    """The arguments that may make it another model, each in a form that is safe to print."""
    traits = {}
    for key in sorted(args):
        shown = _as_trait(key, args[key])
        if shown:
            traits[key] = shown
    return traits


def printable_args(args: Mapping[str, object]) -> dict[str, object]:
    """The arguments that cannot be a credential, as they were given."""
    harmless_keys = _NOT_TRAITS | _READABLE_TRAITS | _ABOUT_TOKENS
    printable = {}
    for key, value in args.items():
        trait = _as_trait(key, value)
        is_readable_trait = trait is not None and not trait.startswith("#")
        if key in harmless_keys or is_readable_trait:
            is_url = isinstance(value, str) and "://" in value
            printable[key] = safe_url(str(value)) if is_url else value
    return printable


def _as_trait(key: str, value: object) -> str | None:
    """A trait's value as it is, or else as `#` and a hash. None if the argument is no trait."""
    word = str(value)
    if key in _NOT_TRAITS or key in _HUB_TOKENS or key.startswith(OWN_PREFIX):
        return None
    if word in ("", "None"):
        return None
    if word.lower() in ("true", "false"):  # no credential, even under a name such as add_bos_token
        return word.capitalize()
    if key in _READABLE_TRAITS:
        return without_credentials(word)
    if _MAY_NAME_A_CREDENTIAL.search(key):
        return None
    if _SHORT_NUMBER.fullmatch(word):
        return word
    return f"#{digest(value)}"
