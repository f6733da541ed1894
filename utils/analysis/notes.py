"""What a run's score and signature cannot vouch for, in words that every command shares."""

from collections.abc import Iterator

from ..records.setting import UNKNOWN
from ..runs.run import Run

ANSWER_TYPE_NOTE = (
    "An answer type is the one that all annotators gave. The authors' answer_f1_<type> groups by "
    "the best-matching reference instead, and so has other figures."
)


def doubts(run: Run) -> Iterator[str]:
    if run.may_be_partial:
        yield (
            f"{run.source.where} may be partial: its lm-eval does not record the use of --samples."
        )
    # lm-eval's own tasks are never fitted to a window, and report no `trimmed`.
    if run.setup.backend_cuts is UNKNOWN and "trimmed" in run.totals:
        yield f"It is not known whether {run.model}'s backend cut any prompt."
    if run.setup.forced:
        yield f"{run.model}'s backend overrode the protocol: {run.setup.forced}."
