"""One request to a model, with the results that come back for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..protocols.scoring import Doc
from .generation import Generation
from .prompt import Prompt
from .reply import Reply

Row = dict[str, Any]  # a question as `seekqa export` gives it, with no label

UNSCORED = -1  # the number of a request whose reply gets no score


class Choice(NamedTuple):
    """An answer whose likelihood is asked for. Only lm-eval's `qasper_bool` has such."""

    place: int  # among the question's choices
    text: str


class Likelihood(NamedTuple):
    """The result for a `Choice`."""

    log_probability: float
    is_greedy: bool


Result = Reply | Likelihood


@dataclass(eq=False)
class Request:
    """A prompt, and how the model is to go on from it. A request is equal only to itself."""

    prompt: Prompt
    generation: Generation  # as it is sent; empty for a `choice`
    choice: Choice | None = None
    repeats: int = 1  # how many replies are wanted

    # What it asks about. A request that only tests the backend needs none of these.
    task: str = ""
    doc: Doc = field(default_factory=dict)
    number: int = UNSCORED  # the doc's place among those that the run asks
    cluster: str = ""  # the paper or dialogue. Requests of one cluster mostly share a prefix.
    row: Row | None = None  # only for a user's function, which takes it in place of the prompt

    # Hints that let `hf-fast` save work.
    is_settled: Callable[[str], bool] | None = None  # whether a partial reply can no longer change
    conversation: object = None  # the same object for all turns of a dialogue with own history
    goes_on: bool = False  # whether another turn of that dialogue will follow

    # What the run fills in.
    results: dict[int, Result] = field(default_factory=dict)  # by the number of the repeat
    filtered: dict[str, object] = field(default_factory=dict)  # by the name of the task's filter

    @property
    def arguments(self) -> tuple[Prompt, Generation | str]:
        """All that decides the result, as lm-eval's backends take it."""
        if self.choice:
            return self.prompt, self.choice.text
        return self.prompt, self.generation

    @property
    def is_answered(self) -> bool:
        return len(self.results) == self.repeats

    @property
    def reply(self) -> Reply:
        """The first repeat's reply, which is the one that a run keeps a record of."""
        result = self.results[0]
        assert isinstance(result, Reply), "a request for a choice gets no reply"
        return result

    @property
    def responses(self) -> list[str | Likelihood]:
        """For each repeat, what a task's filters take: a reply's text, or a likelihood."""
        ordered = [self.results[repeat] for repeat in sorted(self.results)]
        return [result.text if isinstance(result, Reply) else result for result in ordered]


def first_text(filtered: object) -> str:
    """The text that a filter made of a request's replies. If it kept several, the first."""
    if isinstance(filtered, list):
        return str(filtered[0]) if filtered else ""
    return str(filtered)
