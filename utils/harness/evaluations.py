"""Give all of the pack's tasks in one call of lm-eval's `evaluate` the same shared state."""

from collections.abc import Mapping
from weakref import WeakValueDictionary

from ..adapter.callers import EvaluateCall
from ..adapter.function import Function
from ..backends.lm_eval_backend import LmEvalBackend
from ..backends.registry import find_backend
from ..backends.shared import SharedByTasks
from ..run.evaluation import Evaluation


class CallState:
    """The state of one call of `evaluate`.

    It lives for as long as any of its runs is unfinished.
    """

    def __init__(self, call: EvaluateCall) -> None:
        self._call = call
        self._shared_by_backends = SharedByTasks()
        self._is_model_checked = False
        # A model object has no name under which a later process could find its replies.
        uses_journal = call.is_named or isinstance(call.lm, Function)
        self.evaluation = Evaluation(
            call.command, call.cache, uses_journal=uses_journal, rank=call.lm.rank
        )

    def backend_for(self, metadata: Mapping[str, object]) -> LmEvalBackend:
        """The backend for a task with this metadata."""
        backend = find_backend(self._call, metadata, self._shared_by_backends)
        if self._call.saver:  # From Python, the log is the caller's own business.
            backend.secrets.hide_in_logs()
        if not self._is_model_checked:
            self._is_model_checked = True
            backend.check_model()
        return backend

    def note_finished_run(self) -> None:
        """After the last run, see to it that the kept replies go once the results are saved."""
        if self.evaluation.progress.is_complete:
            self._call.after_saving(self.evaluation.close)


# By the id of the call's frame. Each state holds its frame, so no other can get that id meanwhile.
_states: WeakValueDictionary[int, CallState] = WeakValueDictionary()


def state_of(call: EvaluateCall) -> CallState:
    """The state that an earlier task of this call has made, or else a new one."""
    return _states.setdefault(id(call.frame), CallState(call))
