"""Ask a model that answers a list of requests in one call."""

from collections import deque
from collections.abc import Callable

from ..adapter.model_types import LanguageModel
from ..messages import SeekqaError
from ..records.reply import Reply
from ..records.request import Request, Result
from .jobs import Job, Receiver

CallModel = Callable[[list[Job], Receiver], list[Result]]

# Chunks double from the first size to the largest: a short run then loses little to a kill, and a
# long one still fills the engine's batches.
_FIRST_CHUNK = 16
_LARGEST_CHUNK = 512


class ChunkedAsker:
    """Hands a model its jobs chunk by chunk, and checks any failure before it is accepted."""

    def __init__(self, lm: LanguageModel, call_model: CallModel) -> None:
        self._lm = lm
        self._call_model = call_model
        self._control: Request | None = None  # a request that has worked

    def ask(
        self, jobs: list[Job], receiver: Receiver, filler: Request, in_small_chunks: bool
    ) -> None:
        """Ask the jobs, and those that follow from them, until no rank has any left.

        Ranks may wait for each other inside the model, so all make calls of equal length. One that
        has too few jobs pads its call with `filler`, and drops those results.
        """
        waiting = deque(jobs)
        size = _FIRST_CHUNK if in_small_chunks else len(jobs) + 1
        while call_length := most_on_any_rank(self._lm, min(size, len(waiting))):
            chunk = [waiting.popleft() for _ in range(min(call_length, len(waiting)))]
            padding = [Job(filler)] * (call_length - len(chunk))
            results = self._call_model(chunk + padding, receiver)
            waiting += self._accept(chunk, results[: len(chunk)], receiver)
            if size < _LARGEST_CHUNK:
                size = min(2 * size, _LARGEST_CHUNK)

    def _accept(self, jobs: list[Job], results: list[Result], receiver: Receiver) -> list[Job]:
        """Hand the results to `receiver`, and return the jobs that follow from them.

        A job that has failed is first tried once more.
        """
        following = []
        failed_jobs = []
        latest_results = []  # of the failed jobs
        for job, result in zip(jobs, results, strict=True):
            if _has_failed(result):
                failed_jobs.append(job)
                latest_results.append(result)
            else:
                self._control = job.request
                following += receiver.accept(job, result)

        # Other ranks would not join a second call.
        if failed_jobs and self._control and self._lm.world_size == 1:
            latest_results = self._ask_again(failed_jobs, self._control, receiver)
        for job, result in zip(failed_jobs, latest_results, strict=True):
            following += receiver.accept(job, result)
        return following

    def _ask_again(self, jobs: list[Job], control: Request, receiver: Receiver) -> list[Result]:
        """The results of a second try, along with a request that has worked before.

        If that one fails too, the fault is the backend's, and no question may be scored for it.
        """
        control_result, *results = self._call_model([Job(control), *jobs], receiver)
        if _has_failed(control_result):
            raise SeekqaError("The backend has stopped answering. Repeat the command to go on.")
        return results


def most_on_any_rank(lm: LanguageModel, count: int) -> int:
    """The largest of the counts that the ranks give. All ranks must call this."""
    if lm.world_size == 1:
        return count
    import torch

    counts = lm.all_gather(torch.tensor(count, device=lm.device))
    return int(counts.max())


def _has_failed(result: Result) -> bool:
    return isinstance(result, Reply) and bool(result.error)
