"""Name a model and its server from a backend's arguments, without any credential in them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .hashing import digest

_USUAL_ENDPOINT = re.compile(r"(/v1)?((/chat)?/completions|/messages|/generate)?/?$")


def model_in(args: Mapping[str, Any]) -> str | None:
    """The name of the model that a backend's arguments name, or hold as an object."""
    for key in ("peft", "delta", "pretrained", "model", "path", "engine"):
        value = args.get(key)
        if name := value if isinstance(value, str | Path) else getattr(value, "name_or_path", None):
            revision = args.get("revision")
            return (
                without_credentials(str(name))
                if revision in (None, "main")
                else f"{without_credentials(str(name))}@{revision}"
            )
    return None


def server_in(args: Mapping[str, Any]) -> str | None:
    """The host and port of `base_url`. A path may hold a key, so an unusual one is hashed."""
    if not (url := args.get("base_url")):
        return None
    try:
        parts = urlsplit(str(url))
        host = f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        host = None
    if not host:
        return f"#{digest(url)}"
    path = _USUAL_ENDPOINT.sub("", parts.path, count=1)
    return f"{host}/#{digest(path)}" if path else host


def without_credentials(name: str) -> str:
    """A name that is a URL loses its user, password and query."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", name) if "://" in name else name
