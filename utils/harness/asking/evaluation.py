"""What the pack's tasks share during one call of lm-eval's `evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from ...messages import log
from ..internals import EvaluateCall, running_evaluation, without_cache

Adjustment = Callable[[], AbstractContextManager[Any]]


class Evaluation:
    """It wraps the model's `generate_until` from the first task's start to the last one's end."""

    def __init__(self, call: EvaluateCall | None = None) -> None:
        """Without a call, it stands for prompts that are built with no model."""
        self.call = call or EvaluateCall(None, None, {})
        self.model = without_cache(self.call.lm)
        self.loaded: dict[str, Any] = {}  # tokenizers and configs
        # Changes to the model last only while it generates, so no failure can leave one behind.
        self.while_generating: dict[str, Adjustment] = {}
        self._said: set[str] = set()
        self._tasks: set[str] = set()
        self._wrapping = ExitStack()
        if call:
            self._stock_generate = self.model.generate_until
            self._wrapping.enter_context(patch.object(self.model, "generate_until", self._generate))

    @classmethod
    def join(cls, task: str) -> "Evaluation":
        """The evaluation that is building its requests now."""
        call = running_evaluation()
        wrapper = without_cache(call.lm).generate_until if call else None
        found = getattr(wrapper, "__self__", None)
        if isinstance(found, cls) and call and found.call.frame is not call.frame:
            found.end()  # an earlier one, which failed outside the pack's code
            found = None
        evaluation = found if isinstance(found, cls) else cls(call)
        evaluation._tasks.add(task)
        return evaluation

    def leave(self, task: str) -> None:
        self._tasks.discard(task)
        if not self._tasks:
            self.end()

    def end(self) -> None:
        self._wrapping.close()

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

    def _generate(self, requests: list[Any], *args: Any, **options: Any) -> Any:
        with self.ending_on_failure(), ExitStack() as adjustments:
            if any(request.task_name in self._tasks for request in requests):
                for adjustment in self.while_generating.values():
                    adjustments.enter_context(adjustment())
            return self._stock_generate(requests, *args, **options)
