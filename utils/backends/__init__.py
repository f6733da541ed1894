"""Ask the running model how it reads a prompt and what it does with a request."""

from collections.abc import Mapping
from typing import Any

from ..adapter.internals import Evaluation
from .base import Backend, Dummy
from .local.engines import Engine, SGLang, TensorRT, Transformers
from .servers.server import Gguf, Server

# Each class serves the lm-eval class that is named here, and that class's subclasses.
KNOWN: dict[str, type[Backend]] = {
    "lm_eval.models.huggingface.HFLM": Transformers,
    "lm_eval.models.vllm_causallms.VLLM": Engine,
    "lm_eval.models.sglang_causallms.SGLangLM": SGLang,
    "lm_eval.models.trtllm_causallms.TRTLLM": TensorRT,
    "lm_eval.models.gguf.GGUFLM": Gguf,
    "lm_eval.models.api_models.TemplateAPI": Server,
    "lm_eval.models.dummy.DummyLM": Dummy,
}


def find_backend(evaluation: Evaluation, metadata: Mapping[str, Any]) -> Backend:
    # Classes are matched by name, since importing one of lm-eval's backends needs its engine.
    names = (f"{base.__module__}.{base.__name__}" for base in type(evaluation.model).__mro__)
    return next((KNOWN[name] for name in names if name in KNOWN), Backend)(evaluation, metadata)
