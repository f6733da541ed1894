"""The fault of a few-shot run in which no example fits the window."""

from ..plan import Plan
from .fault import Fault


class NoShotFits(Fault):
    """The score would be a zero-shot one under a few-shot name. If only some fit, it is marked."""

    name = "no room for few-shot examples"

    def in_setup(self, plan: Plan) -> str | None:
        setup = plan.setup
        if not setup.shots or self.run.backend.holds_on_any_rank(plan.shows_any_shot()):
            return None
        return (
            f"None of the {setup.shots} few-shot examples fits beside any question, in a window of "
            f"{setup.window} tokens. Raise window or max_length, or give --num_fewshot 0"
        )
