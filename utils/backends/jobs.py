"""The unit of work that a run hands to a backend, and the way back for its result."""

from typing import NamedTuple, Protocol

from ..records.request import Request, Result


class Job(NamedTuple):
    """One of a request's repeats."""

    request: Request
    key: str = ""  # under which its result is kept; empty if it is not to be kept
    repeat: int = 0


class Receiver(Protocol):
    """What a backend hands its results to."""

    def keep(self, job: Job, result: Result) -> None:
        """Take a result early, while its batch is still running, so that a kill cannot lose it."""

    def accept(self, job: Job, result: Result) -> list[Job]:
        """Take a job's final result, and return the jobs that follow from it."""
