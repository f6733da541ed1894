"""One progress bar for all runs of a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm


class Progress:
    """Counts the questions of several runs. It is shown from when the first of them asks."""

    def __init__(self, is_hidden: bool) -> None:
        self._is_hidden = is_hidden
        self._total = 0
        self._unfinished_runs = 0
        self._bar: tqdm[NoReturn] | None = None

    def expect(self, questions: int) -> None:
        """Add a run that will ask this many questions."""
        self._total += questions
        self._unfinished_runs += 1

    @property
    def is_complete(self) -> bool:
        return self._unfinished_runs == 0

    @contextmanager
    def counting(self) -> Iterator[Callable[[], object]]:
        """The block within which one run asks. It gives the function to call for each question."""
        if self._bar is None:
            self._bar = tqdm(
                desc="seekqa", total=self._total, unit="question", disable=self._is_hidden
            )
        try:
            yield self._bar.update
        except BaseException:
            self._bar.close()
            raise
        self._unfinished_runs -= 1
        self._bar.clear()  # Or the run's log would start on the bar's line.
        if self.is_complete:
            self._bar.close()
