"""Pick the backend class that knows the habits of one of lm-eval's model classes."""

from collections.abc import Mapping

from ..adapter.callers import EvaluateCall
from ..adapter.models import class_names
from .function import FunctionBackend
from .lm_eval_backend import Dummy, LmEvalBackend
from .local.engines import Engine, SGLang, TensorRT
from .local.huggingface import HuggingFace
from .servers.gguf import Gguf
from .servers.litellm_library import LiteLLMLibrary
from .servers.server import Server
from .shared import SharedByTasks

# Each class serves the lm-eval class that is named here, and that class's subclasses.
KNOWN: dict[str, type[LmEvalBackend]] = {
    "lm_eval.models.huggingface.HFLM": HuggingFace,
    "lm_eval.models.vllm_causallms.VLLM": Engine,
    "lm_eval.models.sglang_causallms.SGLangLM": SGLang,
    "lm_eval.models.trtllm_causallms.TRTLLM": TensorRT,
    "lm_eval.models.gguf.GGUFLM": Gguf,
    "lm_eval.models.litellm_llms.LiteLLMChatCompletion": LiteLLMLibrary,
    "lm_eval.models.api_models.TemplateAPI": Server,
    "lm_eval.models.dummy.DummyLM": Dummy,
    "seekqa.adapter.function.Function": FunctionBackend,
}


def find_backend(
    call: EvaluateCall, metadata: Mapping[str, object], shared: SharedByTasks
) -> LmEvalBackend:
    """The backend for one task, whose `metadata` may add to the model args."""
    for name in class_names(call.lm):
        if name in KNOWN:
            return KNOWN[name](call, metadata, shared)
    return LmEvalBackend(call, metadata, shared)
