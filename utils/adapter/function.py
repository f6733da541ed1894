"""A user's function, in the form in which lm-eval takes a model."""

from collections.abc import Callable
from typing import Any, NoReturn

from lm_eval.api.model import LM

from ..messages import SeekqaError
from ..records.request import Row


class Function(LM):
    """It only carries the function. The pack's tasks call that through `FunctionBackend`."""

    def __init__(self, answer: Callable[[Row], Any], concurrency: int, resumes: bool) -> None:
        """`resumes` is the user's word that the function has not changed since its last run."""
        super().__init__()
        self.answer = answer
        self.concurrency = concurrency
        self.resumes = resumes

    def generate_until(self, requests: object) -> NoReturn:
        raise SeekqaError("A function can answer only seekqa's tasks, and not lm-eval's others.")

    loglikelihood = generate_until
    loglikelihood_rolling = generate_until
