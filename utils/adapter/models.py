"""Call lm-eval's model classes, and watch what they do not return.

`generate_until` gives only texts, and only when all are done. A run also needs each result as soon
as it exists, and why each reply ended. Each patch here lasts for one `with` block.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from inspect import signature
from typing import Any, NamedTuple
from unittest.mock import patch

from ..records.generation import Generation
from ..records.request import Request
from .contract import required
from .instances import to_instance
from .model_types import ApiModel, LanguageModel

Arguments = Sequence[Any]  # a request's prompt, and its generation arguments or its choice
OnResult = Callable[[Arguments, Any], None]  # takes those, and a text or a likelihood
OnOutputs = Callable[[Any], None]  # takes an engine's own outputs for one batch


def class_names(lm: LanguageModel) -> list[str]:
    """The full names of the model's class and its bases, the nearest first.

    Classes are told by name, since importing one of lm-eval's backends needs its engine.
    """
    return [f"{base.__module__}.{base.__name__}" for base in type(lm).__mro__]


def is_stock(method: Callable[..., object]) -> bool:
    """Whether a method is lm-eval's or the pack's, and not that of a user's subclass."""
    return method.__module__.partition(".")[0] in ("lm_eval", "seekqa")


def method_for(lm: LanguageModel, request: Request) -> Callable[..., list[Any]]:
    """The model's method that answers requests of this kind."""
    method: Callable[..., list[Any]] = required(
        lm, "loglikelihood" if request.choice else "generate_until"
    )
    return method


def call_model(lm: LanguageModel, requests: list[Request]) -> list[Any]:
    """What the model returns for requests of one kind. It shows no progress bar of its own."""
    method = method_for(lm, requests[0])
    instances = [to_instance(request) for request in requests]
    if "disable_tqdm" in signature(method).parameters:
        return list(method(instances, disable_tqdm=True))
    return list(method(instances))


@dataclass(frozen=True)
class ResultHook:
    """Stands in for a model's `cache_hook`, to which backends hand each result at once."""

    on_result: OnResult
    on_outputs: OnOutputs

    def add_partial(self, request_type: str, arguments: Arguments, result: object) -> None:
        self.on_result(arguments, result)


def reporting_results(
    lm: LanguageModel, on_result: OnResult, on_outputs: OnOutputs = lambda outputs: None
) -> AbstractContextManager[object]:
    """Within the block, `on_result` gets each result early, and lm-eval's cache gets none."""
    # A user's class may have skipped the constructor that makes the hook.
    return patch.object(lm, "cache_hook", ResultHook(on_result, on_outputs), create=True)


def report_reply(lm: Any, arguments: Arguments, text: str, output: object) -> None:
    """For a model that has no engine to watch: hand a reply to its hook, as lm-eval's classes do.

    If the hook is the pack's, it also gets the `output` from which the text was made.
    """
    if isinstance(lm.cache_hook, ResultHook):
        lm.cache_hook.on_outputs([output])
    lm.cache_hook.add_partial("generate_until", arguments, text)


@contextmanager
def watching_engine(
    lm: LanguageModel, watch: Callable[[Any, Mapping[str, Any]], None]
) -> Iterator[None]:
    """Within the block, `watch` gets each batch of a local engine's outputs, and its options."""
    if hasattr(lm, "llm"):  # `trtllm` calls its engine directly
        owner, name = lm.llm, "generate"
    else:
        owner, name = lm, "_model_generate"
    generate = required(owner, name)

    def generate_and_show(*args: object, **options: object) -> object:
        outputs = generate(*args, **options)
        watch(outputs, options)
        return outputs

    with patch.object(owner, name, generate_and_show):
        yield


def with_attribute(owner: object, name: str, value: object) -> AbstractContextManager[object]:
    """Within the block, an attribute of the model or of its config has another value."""
    return patch.object(owner, name, value)


def hf_silenced() -> AbstractContextManager[object]:
    """Within the block, `hf` gives no warnings.

    It warns of any model that it is given as an object, and of the `max_length` that holds an
    encoder-decoder to its reply length.
    """
    return patch("lm_eval.models.huggingface.eval_logger.warning")


class ApiOptions(NamedTuple):
    """The arguments of an API backend's constructor that it keeps private."""

    batch_size: int
    concurrency: int
    reply_length: int
    seed: int


def api_options(api: ApiModel) -> ApiOptions:
    return ApiOptions(
        batch_size=required(api, "_batch_size"),
        concurrency=max(1, required(api, "_concurrent")),
        reply_length=required(api, "_max_gen_toks"),
        seed=required(api, "_seed"),
    )


def use_key(api: ApiModel, key: str) -> None:
    """Make an API backend send this key, in whichever header it has for one.

    Its `api_key` reads the environment and cannot be set. Its `header` is made of that only once.
    """
    vars(api).pop("header", None)
    vars(api).pop("api_key", None)
    with patch.object(type(api), "api_key", key):
        required(api, "header")


def request_body(
    api: ApiModel, generation: Generation, messages: object, seed: int | None
) -> dict[str, Any]:
    """The JSON that an API backend would send for these messages."""
    create_payload = required(api, "_create_payload")
    own_copy = deepcopy(generation)  # It takes keys out of what it gets.
    return dict(
        create_payload(messages, generate=True, gen_kwargs=own_copy, seed=seed, eos=api.eos_string)
    )
