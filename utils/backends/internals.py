"""All that leans on what lm-eval keeps private or does not document.

`tests/harness/test_internals.py` holds each use to the installed release.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any
from unittest.mock import patch
from weakref import WeakValueDictionary

from lm_eval._cli.utils import key_val_to_dict, try_parse_json
from lm_eval.api.model import LM, CachingLM
from lm_eval.config import evaluate_config
from lm_eval.tasks.manager import TaskManager
from lm_eval.utils import simple_parse_args_string

from ..messages import SeekqaError, log


@dataclass
class Evaluation:
    """One call of lm-eval's `evaluate`, and what the pack's tasks share during it."""

    frame: FrameType | None = None
    model: Any = None  # None outside a run
    cache: Any = None  # the mapping behind `--use_cache`
    model_args: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int | None, ...] = (None, None, None)  # of random, numpy and torch, as in --seed
    writes_out: bool = False
    is_command_line: bool = False
    loaded: dict[str, Any] = field(default_factory=dict)  # such as tokenizers
    said: set[str] = field(default_factory=set)

    def warn_once(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            log.warning(message)


_by_frame: WeakValueDictionary[int, Evaluation] = WeakValueDictionary()


def running_evaluation() -> Evaluation:
    """lm-eval tells a task nothing of the model, so read its callers' public parameters."""
    frames: dict[str, FrameType] = {}
    for frame in _callers():
        if frame.f_globals.get("__name__") in ("lm_eval.evaluator", "lm_eval.__main__", "__main__"):
            frames.setdefault(frame.f_code.co_name, frame)
    inner, outer = frames.get("evaluate"), frames.get("simple_evaluate")
    if inner is None or not isinstance(lm := inner.f_locals.get("lm"), LM | CachingLM):
        return Evaluation()
    given = outer.f_locals if outer else {}
    args = given.get("model_args") or {}
    evaluation = Evaluation(
        frame=inner,
        model=lm.lm if isinstance(lm, CachingLM) else lm,
        cache=lm.dbdict if isinstance(lm, CachingLM) else None,
        model_args=simple_parse_args_string(args) if isinstance(args, str) else args,
        seeds=tuple(given.get(f"{key}_seed") for key in ("random", "numpy_random", "torch_random")),
        writes_out=bool(inner.f_locals.get("write_out")),
        is_command_line="cli_evaluate" in frames,
    )
    return _by_frame.setdefault(id(inner), evaluation)


def loading_task_manager() -> Any:
    """lm-eval does not pass its task manager to the classes that it builds."""
    for frame in _callers():
        for value in frame.f_locals.values():
            if isinstance(value, TaskManager):
                return value
    raise SeekqaError("A family of tasks can be loaded only through lm-eval's TaskManager.")


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def parsed_pairs(text: str) -> dict[str, Any]:
    """JSON or `key=value,key=value`, as lm-eval's command line reads them."""
    return dict(found if isinstance(found := try_parse_json(text), dict) else key_val_to_dict(text))


def reporting_results(lm: Any, report: Callable[[Any, Any], None], **more: Any) -> Any:
    """Backends hand each result to their cache hook as soon as they have it, with its request."""
    hook = SimpleNamespace(add_partial=lambda _, request, result: report(request, result), **more)
    return patch.object(lm, "cache_hook", hook, create=True)


def watching_engine(lm: Any, watch: Callable[[Any, dict[str, Any]], None]) -> Any:
    """Hand `watch` each batch of a local engine's outputs. Nothing else tells why a reply ended."""
    owner, name = (lm.llm, "generate") if hasattr(lm, "llm") else (lm, "_model_generate")
    stock: Any = getattr(owner, name, None)

    def generate(*args: Any, **options: Any) -> Any:
        outputs = stock(*args, **options)
        watch(outputs, options)
        return outputs

    return patch.object(owner, name, generate, create=True)


def without_max_new_tokens(generation_config: Any) -> Any:
    """`hf` drops this key from a request, so only the model's own config can unset it."""
    return patch.object(generation_config, "max_new_tokens", None)


def without_max_length_advice() -> Any:
    """`hf` warns of the `max_length` that holds an encoder-decoder to its reply length."""
    return patch("lm_eval.models.huggingface.eval_logger.warning")


def batching_of(lm: Any) -> tuple[int, int]:
    """How many prompts an API backend sends in one request, and how many requests at a time."""
    return lm._batch_size, max(1, lm._concurrent)


def default_reply_length(lm: Any) -> int:
    """Of an API backend, for a task that sets none."""
    return int(lm._max_gen_toks)


def request_body(lm: Any, generation: dict[str, Any]) -> dict[str, Any]:
    """What an API backend would send for these generation arguments. Empty if it will not say."""
    options = {"gen_kwargs": deepcopy(generation), "seed": lm._seed, "eos": lm.eos_string}
    try:
        body = lm._create_payload([{"role": "user", "content": ""}], generate=True, **options)
    except (TypeError, LookupError, AttributeError, AssertionError):  # a subclass wants other input
        return {}
    return dict(body.get("sampling_params", body))


@contextmanager
def preset_command_line(
    arguments: list[str], configure: Callable[[Any, bool], None], task_manager: Callable[..., Any]
) -> Iterator[None]:
    """lm-eval has no flag or plugin hook for these, so its names are swapped while it runs.

    `configure` gets the parsed config, and whether the user gave a batch size.
    """

    class Config(evaluate_config.EvaluatorConfig):
        @classmethod
        def from_cli(cls, flags: Any) -> Any:
            config = super().from_cli(flags)
            in_file = cls.load_yaml_config(flags.config) if flags.config else {}
            configure(config, "batch_size" in {*vars(flags), *in_file})
            return config

        def process_tasks(self, *args: Any, **options: Any) -> Any:
            with patch("lm_eval.tasks.TaskManager", partial(task_manager, self.tasks)):
                return super().process_tasks(*args, **options)

    with patch.object(evaluate_config, "EvaluatorConfig", Config), patch("sys.argv", arguments):
        yield


def apply_filters_to(task: Any, requests: list[Any]) -> None:
    for pipeline in task._filters:
        pipeline.apply(requests)
