"""Name a model and its server, and keep their credentials out of all that is printed or saved."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .description import digest
from .setup import NAMES_BY_KEY

_USUAL_ENDPOINT = re.compile(r"(/v1)?((/chat)?/completions|/messages|/generate)?/?$")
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
# Saved with a run, since --metadata may give them too and a repeat of the run needs them.
SAVED_MODEL_ARGS = ("tokenizer", "max_length", "think_end_token")
_SAFE_TO_REPEAT = {"tokenizer", "tokenizer_backend", "tokenizer_revision", "think_end_token"}


def model_in(args: Mapping[str, Any]) -> str | None:
    """The name of the model that a backend's arguments name, or hold as an object."""
    for key in ("peft", "delta", "pretrained", "model", "path", "engine"):
        value = args.get(key)
        if name := value if isinstance(value, str | Path) else getattr(value, "name_or_path", None):
            shown, revision = without_credentials(str(name)), args.get("revision")
            return shown if revision in (None, "main") else f"{shown}@{revision}"
    return None


def is_another_name(answered: str | None, asked: str | None) -> bool:
    """Whether a response's name for its model is more than a date added to the one asked for."""
    suffix = r"([-@_]\d{4}(-?\d\d-?\d\d)?)?([-:]latest)?$"
    return bool(answered) and re.sub(suffix, "", answered or "") != re.sub(suffix, "", asked or "")


def server_in(args: Mapping[str, Any]) -> str | None:
    """The host and port of `base_url`. A path may hold a key, so an unusual one is hashed."""
    if not (url := args.get("base_url")):
        return None
    try:
        parts = urlsplit(without_credentials(str(url)))
        host = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        host = None
    if not host:
        return f"#{digest(url)}"
    path = _USUAL_ENDPOINT.sub("", parts.path, count=1)
    return f"{host}/#{digest(path)}" if path else host


def traits_in(args: Mapping[str, Any]) -> dict[str, str]:
    """The other arguments that may make it another model."""
    return {key: shown for key in sorted(args) if (shown := _as_trait(key, args[key]))}


def printable_args(args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that cannot be a credential, as they were given."""
    known = (_NOT_TRAITS | _SAFE_TO_SHOW | _SAFE_TO_REPEAT) - {"token", "use_auth_token"}
    return {
        key: safe_url(value) if "://" in str(value) and isinstance(value, str) else value
        for key, value in args.items()
        if key in known or not (_as_trait(key, value) or "#").startswith("#")
    }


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


def without_credentials(name: str) -> str:
    """A name that is a URL loses its user, password and query."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", name) if "://" in name else name


_NAMES_A_SECRET = re.compile(
    r"key$|^(?:auth_|access_|hf_|api_)?token$|secret|passw|^auth|credential|cookie|^headers?$",
    re.IGNORECASE,
)
_SHORTEST = 6  # a placeholder such as "EMPTY" or "x" would be found in ordinary text
_HIDDEN = "[hidden]"
_ROUTE = re.compile(
    r"|\[hidden]|v\d(beta)?|api|openai|deployments|chat|completions|messages|generate"
)


class Secrets:
    def __init__(self, *holders: Mapping[str, Any]) -> None:
        """`holders` are model args and HTTP headers."""
        found = {word for holder in holders for word in _secrets_in(holder)}
        name = " ".join(str(model_in(holder)) for holder in holders)  # a URL may repeat it
        kept = (word for word in found if len(word) >= _SHORTEST and word not in f"Bearer {name}")
        self._secrets = sorted(kept, key=len, reverse=True)

    def hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, safe_url(secret) if "://" in secret else _HIDDEN)
        return text

    def hide_in(self, args: dict[str, Any], keys: Iterable[str]) -> None:
        for key in args.keys() & keys:
            if (shown := self.hidden(str(args[key]))) != str(args[key]):
                args[key] = shown

    def hide_in_logs(self) -> None:
        stock = logging.getLogRecordFactory()

        def make_record(*args: Any, **options: Any) -> logging.LogRecord:
            record = stock(*args, **options)
            if self.hidden(text := f"{record.msg} {record.args}") != text:
                record.msg, record.args = self.hidden(record.getMessage()), None
            return record

        logging.setLogRecordFactory(make_record if self._secrets else stock)

    @contextmanager
    def hidden_in_logs(self) -> Iterator[None]:
        stock = logging.getLogRecordFactory()
        self.hide_in_logs()
        try:
            yield
        finally:
            logging.setLogRecordFactory(stock)


def _secrets_in(holder: Mapping[str, Any]) -> Iterator[str]:
    for key, value in holder.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _NAMES_A_SECRET.search(str(key)):
            yield from value.split()  # as in "Bearer KEY"
        elif isinstance(value, str) and "://" in value and safe_url(value) != value:
            shown = re.split("[/:@?&=#]", safe_url(value))
            yield from {value, *re.split("[/:@?&=#]", value)}.difference(shown)


def safe_url(url: str) -> str:
    """Its host and API route. A key may stand anywhere else, and under any name."""
    scheme, _, rest = url.partition("://")
    place, *query = re.split("[?#]", rest, maxsplit=1)
    host, *path = place.split("/")
    route = (part if _ROUTE.fullmatch(part) else _HIDDEN for part in path)
    return f"{scheme}://{'/'.join([host.rpartition('@')[2], *route])}{f'?{_HIDDEN}' * bool(query)}"
