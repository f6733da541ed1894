"""The kinds of server: how each is known, what it can be asked, and which fields it takes.

A new kind is one subclass of `ServerKind`, listed in `KINDS`.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from ...records.hashing import short_hash
from ..weights import stamps_of

Entry = dict[str, Any]  # what a server lists of one model, as in /v1/models

# The names under which servers give their window.
_WINDOW_KEYS = ("max_model_len", "n_ctx", "context_length")


class Inquiry(Protocol):
    """A server that can be asked about itself."""

    def page(self, path: str) -> Any:
        """The JSON at a path such as `/props`. OSError or ValueError if there is none."""

    def load_model(self) -> None:
        """Wait for a first reply, before which some servers load no model."""


@dataclass(frozen=True)
class Stated:
    """What a server says of itself and of the model. None stands for what it does not say."""

    kind: "ServerKind"
    window: int | None = None
    tokenizer_source: str | None = None  # a Hub name or folder that may hold the model's tokenizer
    weights: str | None = None  # a hash of all that it says of them


class ServerKind:
    """This class itself stands for any server that is of no known kind, such as a paid API."""

    name: str | None = None  # as a run saves it
    owner: str | None = None  # what it gives as `owned_by` in its list of models
    # The field that turns off its repetition penalty. Other servers refuse or misread such a field.
    penalty_field: str | None = None

    def lists(self, entry: Entry) -> bool:
        """Whether this entry comes from a server of this kind."""
        return entry.get("owned_by") == self.owner

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        """All that the server tells of the model that it lists as `entry`."""
        return Stated(self, _window_in(entry), tokenizer_source=entry.get("root"))


class Vllm(ServerKind):
    """It gives the window as `max_model_len`, and the model's path or Hub name as `root`."""

    name = "vllm"
    owner = "vllm"
    penalty_field = "repetition_penalty"

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        return Stated(self, _window_in(entry), entry.get("root"), _hash_of_weights(entry))


class SGLang(Vllm):
    """It describes itself as vLLM does."""

    name = "sglang"
    owner = "sglang"


class LlamaCpp(ServerKind):
    """Its model is a GGUF file, from which no tokenizer is loaded."""

    name = "llama.cpp"
    owner = "llamacpp"
    penalty_field = "repeat_penalty"

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        facts = dict(entry)
        with suppress(OSError, ValueError, LookupError):  # A proxy may pass on only /v1.
            props = server.page("/props")
            facts["root"] = props.get("model_path")
            facts["n_ctx"] = props["default_generation_settings"]["n_ctx"]
        return Stated(self, _window_in(facts), weights=_hash_of_weights(facts))


class Ollama(ServerKind):
    """It gives the window and a digest of the weights only for a model that is loaded."""

    name = "ollama"
    owner = "library"

    def describe(self, entry: Entry, server: Inquiry) -> Stated:
        server.load_model()
        facts = dict(entry)
        for loaded in server.page("/api/ps")["models"]:
            if entry["id"] in loaded.values():
                facts |= loaded
        # The empty list is part of the hashes that saved runs have.
        weights = short_hash([[facts.get("digest")], []])
        return Stated(self, _window_in(facts), weights=weights)


UNKNOWN_KIND = ServerKind()
KINDS = [Vllm(), SGLang(), LlamaCpp(), Ollama()]


def kind_of(entry: Entry) -> ServerKind:
    for kind in KINDS:
        if kind.lists(entry):
            return kind
    return UNKNOWN_KIND


def _window_in(facts: Entry) -> int | None:
    for key in _WINDOW_KEYS:
        size = facts.get(key)
        if isinstance(size, int) and size > 0:
            return size
    return None


def _hash_of_weights(facts: Entry) -> str:
    """A hash of the model's path and size, and of its files if the server is on this machine."""
    path = facts.get("root")
    stated = [path or facts["id"], facts.get("n_params"), facts.get("size"), facts.get("digest")]
    return short_hash([stated, stamps_of(path)])
