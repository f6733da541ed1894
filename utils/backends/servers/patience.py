"""How often a failed request is tried again, and after what pause."""

from dataclasses import dataclass
from random import SystemRandom

from .failures import Failure

_FIRST_PAUSE = 0.5  # seconds; each further one is twice as long
_LONGEST_PAUSE = 20
_FEW_ATTEMPTS = 3
_PAUSES_FOR_A_SERVER = (4, 8, 16)
_PAUSES_FOR_A_REFUSAL = (1,)
_JITTER = SystemRandom()  # which leaves the seeded generator alone


@dataclass(frozen=True)
class Patience:
    """When to give up on a request. The defaults are for a user who gave no `max_retries`."""

    attempts: int = 7  # about 40 seconds in all
    # Under a rate limit, attempts do not count. It waits until the server has answered nothing for
    # this many seconds, as most limits are by the minute.
    longest_silence: float = 70

    @classmethod
    def of_user(cls, max_retries: int) -> "Patience":
        """For a user who has set `max_retries`, and so wants no long wait."""
        return cls(attempts=max_retries, longest_silence=10)

    def is_spent(self, failure: Failure, attempts: int, silence: float, is_known: bool) -> bool:
        """Whether to give up, after this many attempts and this many seconds without any reply.

        `is_known` says that the server has answered some request before.
        """
        if not failure.may_pass:
            return True
        if failure.is_rate_limit:
            return attempts >= _FEW_ATTEMPTS and silence > self.longest_silence
        # Each timeout is a long wait already, and an address that has never worked is likely wrong.
        is_unreachable = failure.status is None and not is_known
        if failure.is_timeout or is_unreachable:
            return attempts >= min(self.attempts, _FEW_ATTEMPTS)
        return attempts >= self.attempts


def pause_before_round(failure: Failure, rounds: int) -> float | None:
    """The seconds to wait before a question that has failed is asked again, at the end of a call.

    `rounds` is how often that has been done. None says to give up. A server that ran out of memory
    may recover, and gets half a minute. A filter will refuse again, and a timeout is too long a
    wait.
    """
    if failure.is_timeout:
        return None
    is_of_server = failure.is_server_error or (failure.status == 200 and failure.ending is None)
    pauses = _PAUSES_FOR_A_SERVER if is_of_server else _PAUSES_FOR_A_REFUSAL
    return min(pauses[rounds], _LONGEST_PAUSE) if rounds < len(pauses) else None


def pause_after(attempts: int) -> float:
    """The seconds to wait after this many failed attempts.

    They vary a little, so that requests that failed together do not come back together.
    """
    pause: float = min(_FIRST_PAUSE * 2 ** (attempts - 1), _LONGEST_PAUSE)
    return pause * _JITTER.uniform(1, 1.5)
