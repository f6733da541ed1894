"""What the runs of one command have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ..backends.base import Backend
from ..backends.journal import Journal
from ..backends.store import Entries, Store
from ..messages import log
from ..records.hashing import short_hash
from ..records.setup import NAMES_BY_KEY
from .progress import Progress


class Evaluation:
    """One model on one or more tasks, as one command asks for it. Each task has its own `Run`."""

    def __init__(
        self, command: Mapping[str, object], cache: Entries | None, uses_journal: bool, rank: int
    ) -> None:
        """`command` has the tasks and flags, by which a repeat of the command is known.

        Replies are kept in `cache` if there is one, and else in a journal if `uses_journal`.
        """
        self._command = command
        self._cache = cache
        self._needs_journal = uses_journal  # until the first run has tried to open it
        self._journal: Journal | None = None
        self.progress = Progress(is_hidden=rank != 0)
        # What the runs have learnt of the model.
        self.first_model: str | None = None  # the name in the first reply that had one
        self.has_probed_for_reasoning = False
        self.found_by_probe: str | None = None  # the words for a fault that the probe has shown
        self.has_failed_requests = False

    def open_store(self, task_name: str, backend: Backend, is_repeatable: bool) -> Store:
        """The store for one run.

        `is_repeatable` says that a request always gives the same reply.
        """
        model = [backend.identity()]
        if self._cache is not None and is_repeatable:
            return Store(self._cache, [*model, backend.weights()])
        if self._needs_journal:
            self._needs_journal = False
            self._journal = self._open_journal(backend)
        if self._journal is None:
            return Store(None, model)
        # Two tasks may share a prompt. Unbroken, each would draw its own reply to it.
        return Store(self._journal, [*model, backend.weights(), task_name])

    def close(self, are_results_saved: bool) -> None:
        """Delete the journal once lm-eval has saved the results.

        It stays if a request has failed, so that a repeat of the command asks only for that one.
        """
        if self._journal is None:
            return
        if are_results_saved and not self.has_failed_requests:
            self._journal.delete()
        else:
            self._journal.close()

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """An error in the block ends the evaluation. A repeat may come from this same process."""
        try:
            yield
        except BaseException:
            self.close(are_results_saved=False)
            raise

    def _open_journal(self, backend: Backend) -> Journal | None:
        """The journal of this command.

        Its name leaves out the weights, so that any replies of earlier ones are deleted with it. It
        leaves out `ignore_faults`, so that a user who adds that goes on from the same replies.
        """
        settings = {key: backend.given.get(key) for key in NAMES_BY_KEY if key != "ignore_faults"}
        name = short_hash([self._command, backend.identity(), settings], 16)
        try:
            return Journal(name, backend.rank)
        except OSError as error:
            log.warning(f"An interrupted run will lose its replies ({error}). Set XDG_CACHE_HOME.")
            return None
