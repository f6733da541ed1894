"""What a fault is, and what it can look at."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ...backends.base import Backend
from ...records.prompt import Prompting
from ...records.reply import Reply
from ...records.request import Request
from ...records.setup import Setup
from ..evaluation import Evaluation
from ..plan import Plan
from ..reasoning import ReasoningEnd
from ..task import Task


class Exchange(NamedTuple):
    """A request, and one reply to it."""

    request: Request
    reply: Reply


@dataclass(frozen=True)
class Circumstances:
    """All that is known of a run, apart from its replies."""

    task: Task
    backend: Backend
    prompting: Prompting
    reasoning: ReasoningEnd
    evaluation: Evaluation


class Fault:
    """One way in which a setup can make a score wrong. Each run has its own object of each kind.

    A fault that can be corrected overrides `corrected`, and is then signed under `corrected`.

    Any other overrides one or more of the methods whose names start with `in_`. Each returns None,
    or else the words for the user: what was seen, and the remedy. Those words stop the run. If the
    user goes on regardless, the score is marked as "scored despite" the fault's `name`.
    """

    name: ClassVar[str]

    def __init__(self, run: Circumstances) -> None:
        self.run = run

    def corrected(self, request: Request, reply: Reply) -> Reply:
        """The reply as it would be without this fault."""
        return reply

    def in_setup(self, plan: Plan) -> str | None:
        """Look for it before anything is asked."""
        return None

    def in_reply(self, exchange: Exchange) -> str | None:
        """Look for it in each reply, as that arrives."""
        return None

    def in_first_replies(self, exchanges: list[Exchange]) -> str | None:
        """Look for it in the trial's replies, and again when the run has a dozen."""
        return None

    def in_trial(self, exchanges: list[Exchange]) -> str | None:
        """Look for it once, in the trial's replies, of which the last has the longest prompt.

        This is the place for a test that needs further requests.
        """
        return None

    def spoils(self, kept: Reply) -> bool:
        """Whether it would bring this fault into the run to reuse a reply of an earlier one."""
        return False

    def corrected_at_end(self, request: Request, reply: Reply) -> Reply:
        """The reply with any correction or note that only the whole run has made possible."""
        return reply

    def signed(self, setup: Setup) -> Setup:
        """The setup with what the search for this fault has shown, or has left open."""
        return setup
