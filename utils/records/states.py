"""The states of a question: what can make its score the setup's doing, and not the model's.

Warnings, a table's marks and the report's filters all come from `STATES`, and so agree.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..metrics.answer import (
    END_TOKEN,
    THINK_END,
    Reasoning,
    find_reasoning,
    has_unclosed_thought,
    has_unopened_thought,
    line_has_ended,
)
from .question import Question

# Raise it when the rules for lenient answers or for states change. The commands then apply the
# new rules to the samples of earlier runs.
REPLY_RULES = 4
CUT_OFF = "reasoning_cut_off"  # a metric of runs that know where reasoning must end


class State(NamedTuple):
    """How one state is worded, and how much of it a score can bear without a mark."""

    name: str  # of the report's filter
    words: str  # what follows a share or a count, as in "3% of" or "2 of 70"
    tolerated: float  # a larger share of the questions marks the score
    advice: str = ""  # `{}` stands for the detail that is most common among those questions


STATES = {
    "failed": State(
        name="failed",
        words="requests failed",
        tolerated=0,
        advice="They score as empty. The server said: {!r}.",
    ),
    "failed_history": State(
        name="broken history", words="questions had a failed turn in their history", tolerated=0
    ),
    "empty": State(name="empty", words="replies are empty", tolerated=0.05),
    "cut_off": State(
        name="reasoning cut off", words="replies were cut off in their reasoning", tolerated=0.01
    ),
    "reasoning": State(
        name="reasoning scored",
        words="replies had their reasoning scored as the answer",
        tolerated=0.01,
        advice="If {!r} ends it, give that as think_end_token.",
    ),
    "end_token": State(
        name="end token", words="answers hold an end token", tolerated=0.01, advice="It is {!r}."
    ),
    "answer_cut": State(
        name="answer cut short",
        words="answers were cut short",
        tolerated=0.01,
        advice="The cause: {}.",
    ),
    "format": State(
        name="lost to format",
        words="replies lost score to their format",
        tolerated=0.05,  # Here it is no share, but the gap to the lenient score.
        advice="One reads {!r}.",
    ),
    "trimmed": State(name="trimmed", words="contexts were trimmed", tolerated=0.01),
    "unranked": State(name="not ranked", words="questions are not in the ranking", tolerated=0),
    "shots_dropped": State(
        name="examples dropped", words="prompts lost few-shot examples", tolerated=0.01
    ),
    "prompt_cut": State(
        name="cut by the server", words="prompts were cut by the server", tolerated=0
    ),
}


def review(questions: Sequence[Question], headline: str, shots: int | None) -> None:
    """Set the states of a run's questions.

    `headline` is the task's main metric, and `shots` the number of examples that were asked for.

    It takes them all at once, since only many replies show how a model marks its reasoning.
    """
    texts = [question.received.with_special_tokens or question.reply for question in questions]
    reasoning = find_reasoning(texts) or Reasoning(THINK_END, finished=set(), unfinished=set())
    for place, question in enumerate(questions):
        question.states = _state_of_reply(question, place, reasoning)
        gain = lenient_gain(question, headline)
        if gain is not None and gain > 0:
            question.states["format"] = ""
        if question.received.is_prompt_cut:
            question.states["prompt_cut"] = str(question.received.prompt_tokens)
        elif question.values.get("trimmed"):
            question.states["trimmed"] = ""
        shots_shown = question.values.get("shots_shown")
        if shots and shots_shown is not None and shots_shown < shots:
            question.states["shots_dropped"] = ""
        if question.doc.get("is_unranked"):
            question.states["unranked"] = ""
        if question.doc.get("failed_turns"):
            question.states["failed_history"] = ""


def _state_of_reply(question: Question, place: int, reasoning: Reasoning) -> dict[str, str]:
    """What went wrong with the reply, as one state with its detail. Empty if nothing did.

    Several states may apply, as a failed request is also empty. Only the first of them counts.
    `reasoning` lists, by their places, the run's replies that finish their reasoning or do not.
    """
    received = question.received
    text = question.reply
    if received.error:
        return {"failed": received.error}
    if received.ran_out_before_answering:
        return {"cut_off": ""}
    if question.values.get(CUT_OFF) or place in reasoning.unfinished or has_unclosed_thought(text):
        return {"cut_off": reasoning.end}

    # The metrics themselves skip a whole <think> block, so that one is not scored.
    is_skipped = reasoning.end == THINK_END and THINK_END in text
    if has_unopened_thought(text) or (place in reasoning.finished and not is_skipped):
        return {"reasoning": reasoning.end}

    if question.values.get("empty", not question.answer):
        return {"empty": ""}
    end_token = END_TOKEN.search(question.answer)
    if end_token:
        return {"end_token": end_token[0]}

    # A base model always runs to the limit. That does no harm once its first line has ended.
    if received.ending == "length" and not line_has_ended(text):
        return {"answer_cut": "max_gen_toks"}
    if received.ending == "filtered" and not line_has_ended(text):
        return {"answer_cut": "a content filter"}
    return {}


def lenient_gain(question: Question, headline: str) -> float | None:
    """How much higher its lenient score is than its strict one. None if it has no lenient score."""
    lenient = question.values.get(f"{headline}_lenient")
    if lenient is None:
        return None
    if "end_token" in question.states:  # What that costs is counted under its own name.
        return 0.0
    return float(lenient - question.values[headline])
