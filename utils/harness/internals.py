"""All that leans on what lm-eval keeps private or does not document.

`tests/harness/test_internals.py` holds each use to the installed release.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from types import FrameType
from typing import Any, NamedTuple
from unittest.mock import patch

from lm_eval.api.model import LM, CachingLM, hash_args
from lm_eval.tasks.manager import TaskManager
from lm_eval.utils import simple_parse_args_string

from ..messages import SeekqaError

UNSUPPORTED_RELEASE = "This release of lm-eval may be too new for seekqa: install lm-eval==0.4.13."


class EvaluateCall(NamedTuple):
    """A running call of lm-eval's `evaluate`."""

    frame: FrameType | None  # tells this call from any other
    lm: Any  # as lm-eval calls it, so through `--use_cache`
    model_args: dict[str, Any]
    seeds: tuple[int | None, ...] = (None, None, None)  # of random, numpy and torch, as in --seed


def running_evaluation() -> EvaluateCall | None:
    """lm-eval tells a task nothing of the model, so read its callers' public parameters."""
    frames: dict[str, FrameType] = {}
    for frame in _callers():
        if frame.f_globals.get("__name__") == "lm_eval.evaluator":
            frames.setdefault(frame.f_code.co_name, frame)
    inner, outer = frames.get("evaluate"), frames.get("simple_evaluate")
    if inner is None or not isinstance(lm := inner.f_locals.get("lm"), LM | CachingLM):
        return None
    given = outer.f_locals if outer else {}
    args = given.get("model_args") or {}
    args = simple_parse_args_string(args) if isinstance(args, str) else args
    seeds = (given.get(f"{name}_seed") for name in ("random", "numpy_random", "torch_random"))
    return EvaluateCall(inner, lm, args, tuple(seeds))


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


def without_cache(lm: Any) -> Any:
    return lm.lm if isinstance(lm, CachingLM) else lm


def forget_cached(lm: Any, arguments: Any, is_stale: Callable[[Any], bool]) -> None:
    if isinstance(lm, CachingLM):
        key = hash_args("generate_until", arguments)
        if key in lm.dbdict and is_stale(lm.dbdict[key]):
            del lm.dbdict[key]


def cache_entries(lm: Any) -> Any:
    """The mapping behind `--use_cache`, or None."""
    return lm.dbdict if isinstance(lm, CachingLM) else None


def postprocessing_modules(lm: Any) -> list[Any]:
    """The modules in which the backend calls the function that drops a reply's reasoning."""
    modules = dict.fromkeys(sys.modules.get(each.__module__) for each in type(lm).__mro__)
    return [module for module in modules if hasattr(module, "postprocess_generated_text")]


def request_body(lm: Any, generation: dict[str, Any]) -> dict[str, Any]:
    """What an API backend would send for these generation arguments. Empty if it will not say."""
    # Only the backend's sequential path passes its end-of-text string on.
    options = {"seed": lm._seed} | ({"eos": lm.eos_string} if lm._concurrent <= 1 else {})
    messages = [{"role": "user", "content": ""}]
    try:
        body = lm._create_payload(
            messages, generate=True, gen_kwargs=deepcopy(generation), **options
        )
    except (TypeError, LookupError, AttributeError, AssertionError):  # a subclass wants other input
        return {}
    return dict(body.get("sampling_params", body))


@contextmanager
def preset_command_line(
    arguments: list[str], task_manager: Callable[..., Any], api_collator: type
) -> Iterator[None]:
    """lm-eval has no flag or plugin hook for these, so its names are swapped while it runs."""
    from lm_eval.config.evaluate_config import EvaluatorConfig

    stock_process_tasks, stock_from_cli = EvaluatorConfig.process_tasks, EvaluatorConfig.from_cli
    with ExitStack() as swaps:

        def process_tasks(config: Any, *args: Any, **kwargs: Any) -> Any:
            if "completions" in config.model:
                swaps.enter_context(patch("lm_eval.models.api_models.Collator", api_collator))
            with patch("lm_eval.tasks.TaskManager", lambda **kw: task_manager(config.tasks, **kw)):
                return stock_process_tasks(config, *args, **kwargs)

        def from_cli(flags: Any) -> Any:
            config = stock_from_cli(flags)
            in_file = EvaluatorConfig.load_yaml_config(flags.config) if flags.config else {}
            if config.model == "hf-fast" and "batch_size" not in {*vars(flags), *in_file}:
                config.batch_size = "auto"
            return config

        swaps.enter_context(patch.object(EvaluatorConfig, "from_cli", from_cli))
        swaps.enter_context(patch.object(EvaluatorConfig, "process_tasks", process_tasks))
        swaps.enter_context(patch("sys.argv", arguments))
        yield


def apply_filters_to(task: Any, requests: list[Any]) -> None:
    for pipeline in task._filters:
        pipeline.apply(requests)
