"""Decide each question's state, and count the states.

A run's warnings, a table's cautions and the report's filters all come from these, and so agree.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from ..metrics.answer import END_TOKEN, has_unclosed_thought, has_unopened_thought, line_has_ended
from ..metrics.reasoning import Reasoning, find_reasoning
from .question import Question, State

# Raise it when the rules for lenient answers or for states change. The commands then apply the
# new rules to the samples of earlier runs.
REPLY_RULES = 3
FORMAT_GAP = 0.05
CUT_OFF = "reasoning_cut_off"  # a metric of runs that know where reasoning must end
THINK_END = "</think>"


@dataclass(frozen=True)
class Finding:
    """The number of questions that are in one state."""

    kind: State
    count: int
    total: int
    # The server's words, the token that ends reasoning or was left in, the server's limit on
    # prompts, or for "format" one such reply.
    detail: str = ""
    gap: float | None = None  # for "format", the lenient score minus the headline

    @property
    def share(self) -> float:
        return self.count / self.total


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


def _fault(question: Question, place: int, reasoning: Reasoning) -> tuple[State, str] | None:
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
        return "answer_cut", received.ending
    return None


def count_states(questions: Sequence[Question], headline: str) -> list[Finding]:
    findings = []
    for state in get_args(State):
        details = Counter(item.states[state] for item in questions if state in item.states)
        if details and state == "format":
            findings.append(_format_finding(questions, headline, details.total()))
        elif details:
            [(detail, _)] = details.most_common(1)
            findings.append(Finding(state, details.total(), len(questions), detail))
    return findings


def find_in_totals(figures: Mapping[str, float | None], headline: str, total: int) -> list[Finding]:
    """What a run's totals show, if it has neither samples nor saved findings."""
    metrics: dict[State, str] = {"cut_off": CUT_OFF, "empty": "empty", "trimmed": "trimmed"}
    findings = [
        Finding(state, round((figures.get(metric) or 0) * total), total)
        for state, metric in metrics.items()
    ]
    strict, lenient = figures.get(headline), figures.get(f"{headline}_lenient")
    if strict is not None and lenient is not None and (gap := lenient - strict) > 0:
        # At least this many replies lost score, since none can lose more than 1.
        findings.append(Finding("format", math.ceil(gap * total), total, gap=gap))
    return [finding for finding in findings if finding.count]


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
