"""Keep watch over a run for faults of its setup, and act on each that is found.

Wrong, empty or rambling answers are no fault. They are the model's result.
"""

from collections.abc import Iterable

from ..backends.jobs import Job
from ..backends.store import Kept, Store
from ..messages import SeekqaError
from ..records.reply import Reply
from ..records.request import Request
from ..records.setup import Setup
from .faults import FAULTS
from .faults.fault import Circumstances, Exchange, Fault
from .plan import Plan

# The trial has only three replies. So the first replies are judged again once there are this many.
_SECOND_LOOK = 12


class Watch:
    """Shows each stage of one run to every `Fault`.

    A fault that cannot be corrected stops the run. With `ignore_faults`, it marks the score
    instead.
    """

    def __init__(self, circumstances: Circumstances, store: Store) -> None:
        self.circumstances = circumstances
        self.ignored_faults: set[str] = set()  # the names of those that the run has gone on despite
        self._store = store
        self._faults = [kind(circumstances) for kind in FAULTS]
        self._first: dict[str, Exchange] = {}  # the run's first replies, by their keys in the store

    def before_asking(self, plan: Plan) -> None:
        for fault in self._faults:
            self._act_on(fault, fault.in_setup(plan), spoiled_keys=[])

    def receive(self, job: Job, reply: Reply) -> Reply:
        """Look at a reply as it arrives, and return it with all corrections made."""
        for fault in self._faults:
            reply = fault.corrected(job.request, reply)
        exchange = Exchange(job.request, reply)
        if len(self._first) < _SECOND_LOOK and job.key not in self._first:
            self._first[job.key] = exchange
            if len(self._first) == _SECOND_LOOK:
                self._look_at_first_replies()
        for fault in self._faults:
            self._act_on(fault, fault.in_reply(exchange), spoiled_keys=[job.key])
        return reply

    def after_trial(self, exchanges: list[Exchange]) -> None:
        self._look_at_first_replies()
        for fault in self._faults:
            self._act_on(fault, fault.in_trial(exchanges), spoiled_keys=self._first)

    def may_reuse(self, kept: Kept) -> bool:
        """Whether a result of an earlier run may serve this one.

        If a fault may have spoiled it, it serves only with `ignore_faults`, and marks the score.
        """
        names = set(kept.faults)
        if isinstance(kept.result, Reply):
            names.update(fault.name for fault in self._faults if fault.spoils(kept.result))
        if names and not self.circumstances.task.setup.ignore_faults:
            return False
        self.ignored_faults |= names
        return True

    def correct_replies(self, requests: list[Request]) -> None:
        """Rewrite each reply by what the whole run has shown, such as a marker of reasoning."""
        self.circumstances.reasoning.learn_from_replies([request.reply for request in requests])
        for request in requests:
            for repeat, reply in request.results.items():
                assert isinstance(reply, Reply)
                for fault in self._faults:
                    reply = fault.corrected_at_end(request, reply)
                request.results[repeat] = reply

    def signed(self, setup: Setup) -> Setup:
        for fault in self._faults:
            setup = fault.signed(setup)
        return setup

    def _look_at_first_replies(self) -> None:
        exchanges = list(self._first.values())
        self.circumstances.reasoning.learn_from_replies([reply for _, reply in exchanges])
        for fault in self._faults:
            self._act_on(fault, fault.in_first_replies(exchanges), spoiled_keys=self._first)

    def _act_on(self, fault: Fault, words: str | None, spoiled_keys: Iterable[str]) -> None:
        """Stop the run or mark its score, if there are `words` to say that the fault was found."""
        if words is None:
            return
        task = self.circumstances.task
        self._store.spoil(spoiled_keys, fault.name)
        if not task.setup.ignore_faults:
            raise SeekqaError(
                f"{task.task_name}: {words}. To go on regardless, add ignore_faults=true to "
                "--metadata."
            )
        if fault.name not in self.ignored_faults:
            self.circumstances.backend.shared.warn_once(f"{task.task_name}: {words}.")
        self.ignored_faults.add(fault.name)
