"""The order in which a server gets its jobs."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from ..jobs import Job


class Batch(NamedTuple):
    """The jobs of one HTTP request."""

    jobs: list[Job]
    held_back: list[Job]  # others on the same texts, which are to be released once it is answered


class JobQueue:
    """Sends one question on each paper or dialogue ahead of the others.

    Once that one is answered, the server has the text in its prefix cache. The others then go
    before any new text, while it is still there.
    """

    def __init__(self, jobs: Iterable[Job]) -> None:
        by_cluster = defaultdict(list)
        for job in jobs:
            by_cluster[job.request.cluster].append(job)
        self._new_texts: deque[list[Job]] = deque(by_cluster.values())
        self._released: deque[Job] = deque()

    def __bool__(self) -> bool:
        return bool(self._released or self._new_texts)

    def release(self, jobs: Iterable[Job]) -> None:
        """Add jobs whose text the server has just read."""
        self._released.extend(jobs)

    def next_batch(self, size: int) -> Batch:
        """Take at most `size` jobs off the queue."""
        batch = Batch(jobs=[], held_back=[])
        while self and len(batch.jobs) < size:
            if self._released:
                batch.jobs.append(self._released.popleft())
            else:
                first, *others = self._new_texts.popleft()
                batch.jobs.append(first)
                batch.held_back.extend(others)
        return batch
