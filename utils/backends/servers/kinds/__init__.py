"""The kinds of server. A new one is one module with a subclass of `ServerKind`, listed here."""

from .kind import Entry, Inquiry, ServerKind
from .litellm import LiteLLM
from .llama_cpp import LlamaCpp
from .ollama import Ollama, OllamaBehindProxy
from .transformers_serve import TransformersServe
from .vllm import SGLang, Vllm

UNKNOWN_KIND = ServerKind()
# Those that are known by their list of models alone come first, since the others cost a request.
KINDS = [
    Vllm(),
    SGLang(),
    LlamaCpp(),
    TransformersServe(),
    Ollama(),
    OllamaBehindProxy(),
    LiteLLM(),
]


def kind_of(entry: Entry, server: Inquiry) -> ServerKind:
    """The kind of the server that lists a model as `entry`."""
    for kind in KINDS:
        if kind.recognises(entry, server):
            return kind
    return UNKNOWN_KIND
