"""A question of a run, and the states that can make its score the setup's doing.

Warnings, a table's marks and the report's filters all come from `STATES`, and so agree.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from ..metrics.answer import (
    END_TOKEN,
    THINK_END,
    Reasoning,
    find_reasoning,
    has_unclosed_thought,
    has_unopened_thought,
    line_has_ended,
)
from ..protocols.scoring import Doc
from .reply import Reply

# Raise it when the rules for lenient answers or for states change. The commands then apply the
# new rules to the samples of earlier runs.
REPLY_RULES = 4
CUT_OFF = "reasoning_cut_off"  # a metric of runs that know where reasoning must end


class State(NamedTuple):
    name: str  # of the report's filter
    words: str  # what follows a share or a count, as in "3% of" or "2 of 70"
    tolerated: float  # a larger share of the questions marks the score
    advice: str = ""  # `{}` stands for the finding's detail


STATES = {
    "failed": State("failed", "requests failed", 0, "They score as empty. The server said: {!r}."),
    "failed_history": State("broken history", "questions had a failed turn in their history", 0),
    "empty": State("empty", "replies are empty", 0.05),
    "cut_off": State(
        "reasoning cut off",
        "replies were cut off in their reasoning",
        0.01,
    ),
    "reasoning": State(
        "reasoning scored",
        "replies had their reasoning scored as the answer",
        0.01,
        "If {!r} ends it, give that as think_end_token.",
    ),
    "end_token": State("end token", "answers hold an end token", 0.01, "It is {!r}."),
    "answer_cut": State("answer cut short", "answers were cut short", 0.01, "The cause: {}."),
    # Here it is not the share that is tolerated, but the gap to the lenient score.
    "format": State(
        "lost to format", "replies lost score to their format", 0.05, "One reads {!r}."
    ),
    "trimmed": State("trimmed", "contexts were trimmed", 0.01),
    "prompt_cut": State(
        "cut by the server",
        "prompts were cut by the server",
        0,
    ),
}


@dataclass(slots=True)
class Question:
    number: int  # its place among the task's docs
    id: str | None  # lm-eval's own qasper tasks have none, and a row for each annotation
    cluster: str
    doc: Doc
    context: str
    reply: str  # the text that was scored, after any filter
    answer: str
    values: dict[str, Any]  # by metric
    received: Reply
    prompt: str = ""  # empty unless the run was read with its text
    target: str = ""
    states: dict[str, str] = field(default_factory=dict)  # each with its detail, if it has one


def trimmed_range(context: str, prompt: str, trim: str | None) -> tuple[int, int]:
    """The part that the window took. A context is saved whole, so its prompt must tell."""
    start, end = 0, len(context)
    if trim != "start":
        start = bisect_left(range(end), True, key=lambda at: context[: at + 1] not in prompt)
    if trim != "end":
        end = bisect_left(range(end), True, key=lambda at: context[at:] in prompt)
    # By chance, the text after the cut may begin as the trimmed text did.
    while start and context[:start] + context[end:] not in prompt:
        start -= 1
    return start, max(start, end)


@dataclass(frozen=True)
class Finding:
    """The number of questions that are in one state."""

    kind: str
    count: int
    total: int
    detail: str = ""  # the most common among them, or for "format" one such reply
    gap: float | None = None  # for "format", the lenient score minus the headline

    def __str__(self) -> str:
        return f"{self.count} of {self.total} {STATES[self.kind].words}"

    @property
    def share(self) -> float:
        return self.count / self.total

    @property
    def marks_the_score(self) -> bool:
        return (self.share if self.gap is None else self.gap) > STATES[self.kind].tolerated


def warnings_of(findings: Sequence[Finding], format_advice: str | None) -> Iterator[str]:
    for finding in findings:
        state = STATES[finding.kind]
        advice = [state.advice.format(finding.detail), format_advice if finding.gap else None]
        if finding.marks_the_score:
            yield " ".join(filter(None, [f"{finding}.", *advice]))


def review(questions: Sequence[Question], headline: str) -> None:
    """Set the states of a run's questions. It takes them all, to learn how the model reasons."""
    texts = [item.received.with_special_tokens or item.reply for item in questions]
    reasoning = find_reasoning(texts) or Reasoning(THINK_END, set(), set())
    for place, question in enumerate(questions):
        states = question.states = dict(filter(None, [_fault(question, place, reasoning)]))
        if (_lenient_gain(question, headline) or 0) > 0:
            states["format"] = ""
        if question.received.is_prompt_cut:
            states["prompt_cut"] = str(question.received.prompt_tokens)
        elif question.values.get("trimmed"):
            states["trimmed"] = ""
        if question.doc.get("failed_turns"):
            states["failed_history"] = ""


def _fault(question: Question, place: int, reasoning: Reasoning) -> tuple[str, str] | None:
    """A reply that went wrong has one cause: the first of these that applies."""
    received, text = question.received, question.reply
    if received.error:
        return "failed", received.error
    if received.ran_out_before_answering:
        return "cut_off", ""
    if question.values.get(CUT_OFF) or place in reasoning.unfinished or has_unclosed_thought(text):
        return "cut_off", reasoning.end
    # The metrics themselves drop a whole <think> block, if its tags are in the text.
    is_dropped = THINK_END in text and reasoning.end == THINK_END and not has_unopened_thought(text)
    if has_unopened_thought(text) or (place in reasoning.finished and not is_dropped):
        return "reasoning", reasoning.end
    if question.values.get("empty", not question.answer):
        return "empty", ""
    if token := END_TOKEN.search(question.answer):
        return "end_token", token[0]
    # A base model always runs to the limit, but its answer is its first line.
    if received.ending in ("length", "filtered") and not line_has_ended(text):
        return "answer_cut", "max_gen_toks" if received.ending == "length" else "a content filter"
    return None


def count_states(questions: Sequence[Question], headline: str) -> list[Finding]:
    findings = []
    for state in STATES:
        details = Counter(item.states[state] for item in questions if state in item.states)
        if details and state == "format":
            findings.append(_format_finding(questions, headline, details.total()))
        elif details:
            [(detail, _)] = details.most_common(1)
            findings.append(Finding(state, details.total(), len(questions), detail))
    return findings


def _lenient_gain(question: Question, headline: str) -> float | None:
    lenient = question.values.get(f"{headline}_lenient")
    if lenient is None:
        return None
    # What an end token costs is counted under its own name.
    return 0.0 if "end_token" in question.states else float(lenient - question.values[headline])


def _format_finding(questions: Sequence[Question], headline: str, count: int) -> Finding:
    gains = [
        (gain, question.reply)
        for question in questions
        if (gain := _lenient_gain(question, headline)) is not None
    ]
    _, example = max(gains, key=lambda pair: (pair[0], -len(pair[1])))
    return Finding("format", count, len(gains), example[:200], fmean(gain for gain, _ in gains))
