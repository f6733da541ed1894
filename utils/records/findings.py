"""Findings: how many of a run's questions are in each state, and whether that marks the score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from .question import Question
from .states import STATES, lenient_gain

_LONGEST_EXAMPLE = 200  # characters


@dataclass(frozen=True)
class Finding:
    """The number of questions that are in one state."""

    kind: str  # the state's key in `STATES`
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
        size = self.share if self.gap is None else self.gap
        return size > STATES[self.kind].tolerated


def count_states(questions: Sequence[Question], headline: str) -> list[Finding]:
    """A finding for each state that any question is in. `headline` is the task's main metric."""
    findings = []
    for kind in STATES:
        details = [question.states[kind] for question in questions if kind in question.states]
        if not details:
            continue
        if kind == "format":
            findings.append(_format_finding(questions, headline, len(details)))
        else:
            [(most_common, _)] = Counter(details).most_common(1)
            findings.append(Finding(kind, len(details), len(questions), most_common))
    return findings


def _format_finding(questions: Sequence[Question], headline: str, count: int) -> Finding:
    """The finding for the `count` replies that score higher by the lenient rule."""
    gains = []
    replies = []
    for question in questions:
        gain = lenient_gain(question, headline)
        if gain is not None:
            gains.append(gain)
            replies.append(question.reply)
    largest = max(gains)
    worst_replies = [reply for reply, gain in zip(replies, gains, strict=True) if gain == largest]
    example = min(worst_replies, key=len)[:_LONGEST_EXAMPLE]
    return Finding("format", count, total=len(gains), detail=example, gap=fmean(gains))


def warnings_of(findings: Sequence[Finding], format_advice: str | None) -> list[str]:
    """A warning for each finding that marks the score.

    `format_advice` is what the task recommends when replies lose score to their format.
    """
    warnings = []
    for finding in findings:
        if not finding.marks_the_score:
            continue
        sentences = [f"{finding}."]
        advice = STATES[finding.kind].advice
        if advice:
            sentences.append(advice.format(finding.detail))
        if finding.gap and format_advice:
            sentences.append(format_advice)
        warnings.append(" ".join(sentences))
    return warnings
