"""What a command says about one task's run."""

from dataclasses import dataclass

from ..protocols.scoring import Doc
from .generation import Generation
from .prompt import Prompting


@dataclass(frozen=True)
class RunOptions:
    """Which questions a run asks, and how."""

    rows: list[int]  # which of the task's docs are asked, by all ranks together
    docs: list[tuple[int, Doc]]  # this rank's share of them, each after its number in the run
    prompting: Prompting
    generation: Generation  # the task's, with the user's changes; empty for likelihoods
