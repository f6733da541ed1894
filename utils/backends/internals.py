"""All that leans on what lm-eval keeps private or does not document.

`tests/harness/test_internals.py` holds each use to the installed release.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

from lm_eval.api.model import LM, CachingLM, hash_args
from lm_eval.config import evaluate_config
from lm_eval.tasks.manager import TaskManager
from lm_eval.utils import simple_parse_args_string

from ..messages import SeekqaError, log
from ..records.credentials import Secrets

UNSUPPORTED_RELEASE = "This release of lm-eval may be too new for seekqa: install lm-eval==0.4.13."


class EvaluateCall(NamedTuple):
    """A running call of lm-eval's `evaluate`."""

    frame: FrameType | None  # tells this call from any other
    lm: Any  # as lm-eval calls it, so through `--use_cache`
    model_args: dict[str, Any]
    seeds: tuple[int | None, ...] = (None, None, None)  # of random, numpy and torch, as in --seed
    is_command_line: bool = False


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
    is_command_line = any(frame.f_code.co_name == "cli_evaluate" for frame in _callers())
    return EvaluateCall(inner, lm, args, tuple(seeds), is_command_line)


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


def cache_entries(lm: Any) -> Any:
    """The mapping behind `--use_cache`, or None."""
    return lm.dbdict if isinstance(lm, CachingLM) else None


def stock_cache_key(kind: str, arguments: Any) -> str:
    return str(hash_args(kind, arguments))


@contextmanager
def intercepting_requests(lm: Any, dispatch: Callable[..., Any]) -> Iterator[None]:
    """Hand `dispatch` the kind of each call, the method that lm-eval meant, and the requests."""
    with ExitStack() as swaps:
        for kind in ("generate_until", "loglikelihood"):
            swaps.enter_context(patch.object(lm, kind, partial(dispatch, kind, getattr(lm, kind))))
        yield


def stock_method(lm: Any, kind: str) -> Any:
    """The model's own method, also while `intercepting_requests` stands in its place."""
    method = getattr(lm, kind)
    return method.args[1] if isinstance(method, partial) and method.args[:1] == (kind,) else method


def reporting_results(lm: Any, report: Callable[[Any, Any], None]) -> Any:
    """Backends hand each result to their cache hook as soon as they have it, with its request."""
    hook = SimpleNamespace(add_partial=lambda kind, arguments, result: report(arguments, result))
    return patch.object(lm, "cache_hook", hook, create=True)


@contextmanager
def watching_engine(lm: Any, watch: Callable[[Any, dict[str, Any]], None]) -> Iterator[None]:
    """Hand `watch` each batch of a local engine's outputs, before lm-eval makes text of them."""
    owner, name = (lm.llm, "generate") if hasattr(lm, "llm") else (lm, "_model_generate")
    stock: Any = getattr(owner, name, None)

    def generate(*args: Any, **options: Any) -> Any:
        outputs = stock(*args, **options)
        watch(outputs, options)
        return outputs

    with patch.object(owner, name, generate, create=True):
        yield


def without_max_new_tokens(generation_config: Any) -> Any:
    """`hf` drops this key from a request, so only the model's own config can unset it."""
    return patch.object(generation_config, "max_new_tokens", None)


def batching_of(lm: Any) -> tuple[int, int]:
    """How many prompts an API backend sends in one request, and how many requests at a time."""
    return lm._batch_size, max(1, lm._concurrent)


def default_reply_length(lm: Any) -> int:
    """Of an API backend, for a task that sets none."""
    return int(lm._max_gen_toks)


def request_body(lm: Any, generation: dict[str, Any]) -> dict[str, Any]:
    """What an API backend would send for these generation arguments. Empty if it will not say."""
    # With concurrency, earlier releases sent no end-of-text string, and so added an idle stop. That
    # is in the keys of their caches.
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


_RUNNING = "seekqa_evaluation"  # on the model, where the next task finds it

Answer = Callable[[str, list[Any]], list[Any]]  # from a kind and requests of it to their results


class Evaluation:
    """From the first task's start to the last one's end, it takes their requests from lm-eval."""

    def __init__(self, call: EvaluateCall | None = None) -> None:
        """Without a call, it stands for prompts that are built with no model."""
        self.call = call or EvaluateCall(None, None, {})
        self.model = without_cache(self.call.lm)
        self.loaded: dict[str, Any] = {}  # tokenizers and configs
        self.answer: Answer | None = None  # set by the first task, and used for all
        self.secrets = Secrets()
        self._said: set[str] = set()
        self._tasks: set[str] = set()
        self._changes = ExitStack()
        if call:
            self._changes.enter_context(intercepting_requests(call.lm, self._dispatch))

    @classmethod
    def join(cls, task: str) -> "Evaluation":
        """The evaluation that is building its requests now."""
        call = running_evaluation()
        found = call and vars(call.lm).get(_RUNNING)
        if call and found and found.call.frame is not call.frame:
            found.end()  # an earlier one, which failed outside the pack's code
            found = None
        evaluation: Evaluation = found or cls(call)
        if call:
            vars(call.lm)[_RUNNING] = evaluation
        evaluation._tasks.add(task)
        return evaluation

    def hide(self, headers: dict[str, str]) -> None:
        """Keep the model's credentials out of the log, and out of lm-eval's results file."""
        self.secrets = Secrets(self.call.model_args, headers)
        undo = self.secrets.hide_in_logs()
        if self.call.is_command_line:  # where asyncio may log a failed request as late as the exit
            self.secrets.hide_in(self.call.model_args)
        else:  # the model args and the process are the caller's own
            self._changes.callback(undo)

    def leave(self, task: str) -> None:
        self._tasks.discard(task)
        if not self._tasks:
            self.end()

    def end(self) -> None:
        self._changes.close()
        if self.call.lm:
            vars(self.call.lm).pop(_RUNNING, None)

    @contextmanager
    def ending_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.end()
            raise

    def warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message)

    def _dispatch(self, kind: str, stock: Callable[..., Any], requests: list[Any]) -> list[Any]:
        """Other tasks' requests go their usual way."""
        assert self.answer
        ours = [request for request in requests if request.task_name in self._tasks]
        others = [request for request in requests if request.task_name not in self._tasks]
        with self.ending_on_failure():
            own, usual = (
                iter(self.answer(kind, ours) if ours else []),
                iter(stock(others) if others else []),
            )
        return [next(own if request.task_name in self._tasks else usual) for request in requests]
