"""What the tasks of one lm-eval run share, and that ends with it."""

from contextlib import ExitStack
from typing import Any

from ..messages import log
from .internals import Evaluation, running_evaluation, without_cache


class Run:
    def __init__(self, evaluation: Evaluation | None) -> None:
        self.lm, _, self.model_args, self._identity = evaluation or Evaluation(None, [], {}, None)
        self.model = without_cache(self.lm)
        self.loaded: dict[str, Any] = {}  # tokenizers and configs
        self.until_the_end = ExitStack()
        self._said: set[str] = set()
        self._members = 0

    @classmethod
    def join(cls) -> "Run":
        """The run that is building its requests now. Outside one, a run with no model."""
        evaluation = running_evaluation()
        others = [getattr(task, "run", None) for task in evaluation.tasks] if evaluation else []
        ours = (run for run in others if isinstance(run, cls) and run._belongs_to(evaluation))
        run = next(ours, None) or cls(evaluation)
        run._members += 1
        return run

    def leave(self) -> None:
        self._members -= 1
        if not self._members:
            self.until_the_end.close()

    def warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message)

    def _belongs_to(self, evaluation: Evaluation | None) -> bool:
        return evaluation is not None and self._identity is evaluation.identity
