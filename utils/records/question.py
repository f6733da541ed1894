"""One question of a run, with its reply and its scores."""

from bisect import bisect_left
from dataclasses import dataclass, field

from ..protocols.scoring import Doc, Scores
from .reply import Reply


@dataclass(slots=True)
class Question:
    """A question that has been asked and scored, in a live run or in a saved one."""

    number: int  # its place among the task's docs
    id: str | None  # lm-eval's own qasper tasks have none, and a row for each annotation
    cluster: str  # its paper or dialogue
    doc: Doc
    context: str  # only for a saved run, whose docs are read without it to save memory
    reply: str  # the text that was scored, after any filter
    answer: str  # what the scorer takes from that text, such as its first line
    values: Scores  # by metric
    received: Reply
    prompt: str = ""  # empty unless the run was read with its text
    target: str = ""
    states: dict[str, str] = field(default_factory=dict)  # each with its detail, if it has one


def trimmed_range(context: str, prompt: str, trim: str | None) -> tuple[int, int]:
    """Where the part of the context that was trimmed from the prompt starts and ends.

    A sample has the whole context and the prompt as sent. The part that was lost lies between the
    longest start and the longest end of the context that the prompt holds. `trim` is the part that
    was removed: "start", "end", or else the middle.
    """
    start = 0 if trim == "start" else _length_of_kept_start(context, prompt)
    end = len(context) if trim == "end" else _place_of_kept_end(context, prompt)
    # The kept start may run on into the trimmed text by chance. So shorten it until the two kept
    # parts, joined, are in the prompt.
    while start and context[:start] + context[end:] not in prompt:
        start -= 1
    return start, max(start, end)


def _length_of_kept_start(context: str, prompt: str) -> int:
    """Bisect for the first character with which the context's start is no longer in the prompt."""
    places = range(len(context))
    return bisect_left(places, True, key=lambda place: context[: place + 1] not in prompt)


def _place_of_kept_end(context: str, prompt: str) -> int:
    """Bisect for the first character from which all the rest of the context is in the prompt."""
    places = range(len(context))
    return bisect_left(places, True, key=lambda place: context[place:] in prompt)
