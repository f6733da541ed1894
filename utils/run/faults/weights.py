"""The fault of a checkpoint that was loaded only in part."""

from ..plan import Plan
from .fault import Fault


class UnloadedWeights(Fault):
    """Weights are missing, and so random, or are left over. transformers only logs that.

    It is known by what was loaded, and never by the answers: an untrained model is a result too.
    """

    name = "weights that were not loaded"

    def in_setup(self, plan: Plan) -> str | None:
        return self.run.backend.shared.problem_of_weights
