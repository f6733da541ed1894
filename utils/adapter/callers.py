"""Find what lm-eval does not pass to a task, among the parameters of the task's callers.

A task is told nothing of the model, its arguments or the seeds. They are all public parameters of
`evaluate` and `simple_evaluate`, which are on the call stack while the task builds its requests.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

from lm_eval import simple_evaluate
from lm_eval.api.model import LM, CachingLM
from lm_eval.tasks.manager import TaskManager
from lm_eval.utils import simple_parse_args_string

from ..messages import SeekqaError
from ..records.generation import Generation
from ..records.setup import OWN_PREFIX
from .contract import lm_eval_has_changed, required
from .saving import Saver, take_over_saving

_EVALUATOR = "lm_eval.evaluator"
_COMMAND_LINE = "lm_eval._cli"
# The parameters of `simple_evaluate` that decide what a run asks.
_FLAGS = (
    "num_fewshot", "limit", "samples", "gen_kwargs", "system_instruction", "apply_chat_template",
    "fewshot_as_multiturn", "torch_random_seed", "fewshot_random_seed",
)  # fmt: skip
# For each function of lm-eval's evaluator that may be on the stack, the parameters that are read.
PARAMETERS = {
    "evaluate": ("lm", "task_dict", "write_out"),
    "simple_evaluate": (
        "model", "model_args", "evaluation_tracker", "random_seed", "numpy_random_seed", *_FLAGS,
    ),
}  # fmt: skip


class Seeds(NamedTuple):
    """The first three values of `--seed`. They are not known if `evaluate` was called directly."""

    random: int | None
    numpy: int | None
    torch: int | None


@dataclass(frozen=True)
class EvaluateCall:
    """The call of lm-eval's `evaluate` that is under way."""

    frame: FrameType  # the same object for all tasks of the call
    lm: LM  # without the wrapper that `--use_cache` adds
    cache: MutableMapping[str, Any] | None  # the database of `--use_cache`
    model_args: Mapping[str, Any]
    is_named: bool  # whether the model was given by name, and not as an object
    seeds: Seeds
    gen_kwargs: Generation  # the flag of that name
    command: Mapping[str, object]  # the tasks and flags, which tell a repeat of this call
    writes_out: bool
    saver: Saver | None  # what will save the run, if a command or `seekqa.evaluate` started it

    def after_saving(self, act: Callable[[bool], None]) -> None:
        """Call `act` with whether the results are safe, once that is known.

        From Python, the caller of the first rank has them at once.
        """
        if self.saver:
            self.saver.after_saving = act
        else:
            act(self.lm.rank == 0)


def running_call() -> EvaluateCall:
    """The innermost call of `evaluate`. If there is none, no run can be checked, so this raises."""
    frames = _evaluator_frames()
    if "evaluate" not in frames:
        raise SeekqaError(
            "seekqa's tasks try the model before they ask it, and the model was not found. Run "
            "them through lm-eval's evaluate or simple_evaluate, or use seekqa.export for the "
            "prompts and seekqa.score for the replies."
        )
    inner = frames["evaluate"].f_locals
    outer = frames["simple_evaluate"].f_locals if "simple_evaluate" in frames else {}

    lm = inner["lm"]
    cache = None
    if isinstance(lm, CachingLM):
        cache = required(lm, "dbdict")
        lm = required(lm, "lm")

    model_args = outer.get("model_args") or {}
    if isinstance(model_args, str):
        model_args = simple_parse_args_string(model_args)
    has_backend_name = isinstance(outer.get("model"), str)
    has_model_object = not isinstance(model_args.get("pretrained", ""), str)

    command = {name: outer.get(name) for name in _FLAGS}
    command["tasks"] = sorted(inner["task_dict"].get("tasks", []))

    tracker = outer.get("evaluation_tracker")
    if not (isinstance(tracker, Saver) or _is_on_command_line()):
        tracker = None  # Saving is the business of whoever called lm-eval from Python.
    return EvaluateCall(
        frame=frames["evaluate"],
        lm=lm,
        cache=cache,
        model_args=model_args,
        is_named=has_backend_name and not has_model_object,
        seeds=Seeds(
            outer.get("random_seed"), outer.get("numpy_random_seed"), outer.get("torch_random_seed")
        ),
        gen_kwargs=outer.get("gen_kwargs") or {},
        command=command,
        writes_out=bool(inner["write_out"]),
        saver=take_over_saving(tracker) if tracker else None,
    )


def refuse_unknown_options(names: Iterable[str]) -> None:
    """Raise an error for any name that is no parameter of `simple_evaluate`."""
    parameters = inspect.signature(simple_evaluate).parameters
    for name in names:
        if name not in parameters:
            raise SeekqaError(
                f"{name} is neither a setting nor an argument for this kind of model. If it is a "
                f"setting of your own, call it {OWN_PREFIX}{name}."
            )


def refuse_template_that_class_lacks() -> None:
    """Raise an error for --apply_chat_template with a model class that has no templates at all.

    lm-eval would end in a traceback on reading its `tokenizer_name`, before any task can start.
    """
    frame = _evaluator_frames().get("simple_evaluate")
    if frame is None or not frame.f_locals["apply_chat_template"]:
        return
    for value in frame.f_locals.values():
        lm = value.lm if isinstance(value, CachingLM) else value
        if isinstance(lm, LM) and type(lm).tokenizer_name is LM.tokenizer_name:
            raise SeekqaError(
                f"lm-eval's {type(lm).__name__} cannot apply a chat template. Leave out "
                "--apply_chat_template; or, for a server, use `seekqa run ADDRESS`."
            )


def _evaluator_frames() -> dict[str, FrameType]:
    """The innermost frame of each function of lm-eval's evaluator, by the function's name."""
    frames: dict[str, FrameType] = {}
    for frame in _callers():
        if frame.f_globals.get("__name__") != _EVALUATOR:
            continue
        function = frame.f_code.co_name
        if function not in PARAMETERS:
            raise lm_eval_has_changed(f"its evaluator runs tasks from `{function}`")
        for parameter in PARAMETERS[function]:
            if parameter not in frame.f_locals:
                raise lm_eval_has_changed(f"`{function}` has no parameter `{parameter}`")
        frames.setdefault(function, frame)
    return frames


def _is_on_command_line() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame in _callers())
    return any(module.startswith(_COMMAND_LINE) for module in modules)


def loading_task_manager() -> TaskManager:
    """The task manager that is building the calling class, to which it does not pass itself."""
    for frame in _callers():
        for value in frame.f_locals.values():
            if isinstance(value, TaskManager):
                return value
    raise SeekqaError("A family of tasks can be loaded only through lm-eval's TaskManager.")


def _callers() -> Iterator[FrameType]:
    """The frames of the call stack, from the innermost outwards."""
    frame = inspect.currentframe()
    while frame and frame.f_back:
        frame = frame.f_back
        yield frame
