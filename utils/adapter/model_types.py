"""What the backends use of lm-eval's model classes. Little of it is documented."""

from collections.abc import Sized
from typing import Any, Protocol

from ..records.prompt import Message, Prompt
from ..records.tokenizer import Tokenizer


class LanguageModel(Protocol):
    """Any of lm-eval's `LM` classes. Several ranks are several processes that share a run."""

    rank: int
    world_size: int
    device: Any  # torch's

    def generate_until(self, requests: list[Any]) -> list[str]: ...

    def chat_template(self, chat_template: bool) -> str | None: ...

    def all_gather(self, tensor: Any) -> Any: ...

    def gather_object(self, obj: object, dst: int) -> list[Any] | None: ...


class EngineModel(LanguageModel, Protocol):
    """`vllm`, `sglang` and `trtllm`."""

    model: Any  # the engine, or for `trtllm` the model's name
    tokenizer: Tokenizer
    max_length: int
    add_bos_token: bool | None

    def tok_encode(self, string: str) -> list[int]: ...


class TensorRTModel(EngineModel, Protocol):
    """`trtllm`, whose `max_length` counts the prompt alone."""

    max_output_len: int


class HuggingFaceModel(EngineModel, Protocol):
    """`hf`, whose `model` is a transformers or peft model."""

    pretrained: object  # the checkpoint's name, or the model if the user has loaded it
    peft: str | None
    revision: str | None
    backend: str  # "causal" or "seq2seq"
    truncation: bool
    max_gen_toks: int
    eot_token_id: int

    def tok_batch_encode(self, strings: list[str]) -> tuple[Any, Sized]: ...

    def tok_decode(self, tokens: list[int], skip_special_tokens: bool = True) -> str: ...


class ApiModel(LanguageModel, Protocol):
    """`local-completions`, and all other subclasses of `TemplateAPI`."""

    model: str | None
    base_url: str
    header: dict[str, str]
    timeout: int
    verify_certificate: bool
    max_retries: int
    max_length: int  # one less than the user gave
    tokenizer: Tokenizer | None
    tokenized_requests: bool
    eos_string: str | None

    def tok_encode(self, string: str) -> list[int]: ...

    def apply_chat_template(self, chat_history: list[Message]) -> Prompt: ...

    def create_message(self, messages: list[Any]) -> object: ...

    def model_call(self, messages: list[Any], *, generate: bool, gen_kwargs: object) -> object: ...

    def parse_generations(self, outputs: object, contexts: list[Prompt]) -> list[object]: ...
