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
from typing import Any, NamedTuple, TypeVar, cast
from unittest.mock import patch
from weakref import WeakValueDictionary

from lm_eval._cli.utils import key_val_to_dict, try_parse_json
from lm_eval.api.model import LM, CachingLM
from lm_eval.config import evaluate_config
from lm_eval.tasks.manager import TaskManager
from lm_eval.utils import simple_parse_args_string

from ..messages import SeekqaError, log

Shared = TypeVar("Shared")
_FLAGS = (
    "num_fewshot", "limit", "samples", "gen_kwargs", "system_instruction", "apply_chat_template",
    "fewshot_as_multiturn", "torch_random_seed", "fewshot_random_seed",
)  # fmt: skip


@dataclass
class Evaluation:
    """One call of lm-eval's `evaluate`, and what the pack's tasks share during it."""

    frame: FrameType | None = None
    model: Any = None  # None outside a run
    cache: Any = None  # the mapping behind `--use_cache`
    model_args: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int | None, ...] = (None, None, None)  # of random, numpy and torch, as in --seed
    writes_out: bool = False
    tracker: Any = None  # what will save the run, if lm-eval's command started it
    is_named: bool = False  # whether the model was given by name, and not as an object
    command: dict[str, Any] = field(default_factory=dict)  # the tasks and flags that make this run
    loaded: dict[Any, Any] = field(default_factory=dict)  # tokenizers, and what is `shared`
    said: set[str] = field(default_factory=set)

    def shared(self, kind: type[Shared], make: Callable[[], Any] | None = None) -> Shared:
        """The run's one object of this kind, which the first task to need it makes."""
        if kind not in self.loaded:
            self.loaded[kind] = (make or kind)()
        return cast(Shared, self.loaded[kind])

    def after_saving(self, act: Callable[[], None]) -> None:
        """lm-eval's command saves a run later. From Python, the caller has it at once."""
        if self.tracker:
            self.tracker.when_saved = act
        elif self.model.rank == 0:
            act()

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
    args = simple_parse_args_string(args) if isinstance(args, str) else args
    tasks = sorted(inner.f_locals["task_dict"].get("tasks", []))
    names = given.get("model"), args.get("pretrained", "")
    evaluation = Evaluation(
        frame=inner,
        model=lm.lm if isinstance(lm, CachingLM) else lm,
        cache=lm.dbdict if isinstance(lm, CachingLM) else None,
        model_args=args,
        seeds=tuple(given.get(f"{key}_seed") for key in ("random", "numpy_random", "torch_random")),
        writes_out=bool(inner.f_locals.get("write_out")),
        is_named=all(isinstance(name, str) for name in names),
        command={key: given.get(key) for key in _FLAGS} | {"tasks": tasks},
        tracker=given.get("evaluation_tracker") if "cli_evaluate" in frames else None,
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


def with_attribute(owner: Any, name: str, value: Any) -> Any:
    return patch.object(owner, name, value)


def hf_silenced() -> Any:
    """`hf` warns of the `max_length` that holds an encoder-decoder to its reply length."""
    return patch("lm_eval.models.huggingface.eval_logger.warning")


class ApiOptions(NamedTuple):
    batch_size: int
    concurrency: int
    reply_length: int
    seed: int


def api_options(lm: Any) -> ApiOptions:
    return ApiOptions(lm._batch_size, max(1, lm._concurrent), lm._max_gen_toks, lm._seed)


def request_body(lm: Any, generation: dict[str, Any], messages: Any, seed: int) -> dict[str, Any]:
    """What an API backend would send."""
    options = {"gen_kwargs": deepcopy(generation), "seed": seed, "eos": lm.eos_string}
    return dict(lm._create_payload(messages, generate=True, **options))


@contextmanager
def preset_command_line(
    arguments: list[str],
    configure: Callable[[Any, bool], None],
    task_manager: Callable[..., Any],
    tracker: type,
) -> Iterator[None]:
    """lm-eval has no flag or plugin hook for these, so its names are swapped while it runs.

    `configure` gets the parsed config, and whether the user gave a batch size.
    """

    class Config(evaluate_config.EvaluatorConfig):
        @classmethod
        def from_cli(cls, flags: Any) -> Any:
            in_file = cls.load_yaml_config(flags.config) if flags.config else {}
            given = vars(flags).get("output_path") or in_file.get("output_path")
            flags.output_path = given or "runs"
            config = super().from_cli(flags)
            configure(config, "batch_size" in {*vars(flags), *in_file})
            return config

        def process_tasks(self, *args: Any, **options: Any) -> Any:
            with patch("lm_eval.tasks.TaskManager", partial(task_manager, self.tasks)):
                return super().process_tasks(*args, **options)

    with (
        patch.object(evaluate_config, "EvaluatorConfig", Config),
        patch("lm_eval.loggers.EvaluationTracker", tracker),
        patch("sys.argv", arguments),
    ):
        yield


def apply_filters_to(task: Any, requests: list[Any]) -> None:
    for pipeline in task._filters:
        pipeline.apply(requests)
