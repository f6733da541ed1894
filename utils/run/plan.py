"""The plan of a run: which requests it asks, and which of them it scores."""

from ..protocols.scoring import Scores
from ..records.request import Request
from ..records.setup import Setup


class Plan:
    """A plan whose requests are all known from the start."""

    def __init__(self, setup: Setup, requests: list[Request]) -> None:
        self.setup = setup  # with all that is known before the model is asked
        self.first_requests = requests  # those that can be asked at once
        self.scored_requests = requests  # complete only once all have been asked
        self.size = len(requests)  # how many there will be in all

    def follow_up(self, request: Request) -> list[Request]:
        """The requests that can be built now that this one is answered."""
        return []

    def shows_any_shot(self) -> bool:
        """Whether any prompt has kept a few-shot example, given that the run is to have some."""
        return True

    def run_metrics(self) -> list[Scores]:
        """For each scored request, the metrics that only the run can know, such as `trimmed`."""
        return [{} for _ in self.scored_requests]
