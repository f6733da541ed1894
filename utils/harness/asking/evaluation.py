"""What the pack's tasks share during one call of lm-eval's `evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ...messages import log
from ...records.secrets import Secrets
from ..internals import EvaluateCall, intercepting_requests, running_evaluation, without_cache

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
