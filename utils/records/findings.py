"""Decide each question's state, and count the states.

A run's warnings, a table's cautions and the report's filters all come from these, and so agree.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from ..metrics.answer import has_unclosed_thought, has_unopened_thought
from ..metrics.reasoning import find_reasoning
from .question import Question, State

# Raise it when the rules for lenient answers or for states change. The commands then apply the
# new rules to the samples of earlier runs.
REPLY_RULES = 3
FORMAT_GAP = 0.05
CUT_OFF = "reasoning_cut_off"  # a metric of runs that know where reasoning must end
_TOLERATED_SHARE = 0.2
_THINK_END = "</think>"


@dataclass(frozen=True)
class Finding:
    """The number of questions that are in one state."""

    kind: State
    count: int
    total: int
    detail: str = ""  # for reasoning, the text that ends it; for "format", one such reply
    gap: float | None = None  # for "format", the lenient score minus the headline

    @property
    def share(self) -> float:
        return self.count / self.total


def review(questions: Sequence[Question], headline: str) -> None:
    """Set the states of a run's questions. It takes them all, to learn how the model reasons."""
    reasoning = find_reasoning([question.reply for question in questions])
    end = reasoning.end if reasoning else _THINK_END
    for place, question in enumerate(questions):
        is_unfinished = reasoning is not None and place in reasoning.unfinished
        if end == _THINK_END:  # the metrics themselves drop a whole <think> block
            shows_reasoning = has_unopened_thought(question.reply)
        else:
            shows_reasoning = reasoning is not None and place in reasoning.finished
        # A reply that went wrong has one cause: the first of these that applies.
        states = question.states = {}
        if question.has_failed:
            states["failed"] = ""
        elif is_unfinished or question.values.get(CUT_OFF) or has_unclosed_thought(question.reply):
            states["cut_off"] = end
        elif shows_reasoning:
            states["reasoning"] = end
        elif not question.answer:
            states["empty"] = ""
        if (_lenient_gain(question, headline) or 0) > 0:
            states["format"] = ""
        if question.values.get("trimmed"):
            states["trimmed"] = ""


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
    return None if lenient is None else float(lenient - question.values[headline])


def _format_finding(questions: Sequence[Question], headline: str, count: int) -> Finding:
    gains = [
        (gain, question.reply)
        for question in questions
        if (gain := _lenient_gain(question, headline)) is not None
    ]
    _, example = max(gains, key=lambda pair: (pair[0], -len(pair[1])))
    return Finding("format", count, len(gains), example[:200], fmean(gain for gain, _ in gains))


@dataclass(frozen=True)
class Advisor:
    """Puts findings into words, with the next step."""

    headline: str
    max_gen_toks: int
    think_end_token: object  # the one in force, if any
    format_advice: str | None

    def warnings(self, findings: Sequence[Finding]) -> Iterator[str]:
        return (self._warning(finding) for finding in findings if self._is_notable(finding))

    def _is_notable(self, finding: Finding) -> bool:
        if finding.kind == "format":
            return (finding.gap or 0) > FORMAT_GAP
        # The metrics `empty` and `trimmed` already show these, and a few unclosed <think> blocks.
        if finding.kind == "empty" or (finding.detail == _THINK_END and not self.think_end_token):
            return finding.share > _TOLERATED_SHARE
        return finding.kind != "trimmed"

    def _warning(self, finding: Finding) -> str:
        some, room = f"{finding.count} of {finding.total}", "--gen_kwargs max_gen_toks=N,until=[]"
        add_token = (
            f"think_end_token={finding.detail!r} to --model_args (for `seekqa score`, "
            "--think_end_token)"
        )
        match finding.kind:
            case "failed":
                return (
                    f"{some} replies are empty. Each may be a failed "
                    "request, and is scored as an empty answer. Ask for them again; under "
                    "--use_cache, a repeated run of lm-eval asks only for these."
                )
            case "cut_off":
                token = self.think_end_token
                lack = (
                    f"lack the think_end_token {token!r}" if token else "end inside their reasoning"
                )
                return (
                    f"{some} replies {lack}, so they were probably cut off by "
                    f"max_gen_toks={self.max_gen_toks} or a stop string. Raise max_gen_toks, as in "
                    + (f"{room}." if token else f"{room}, and add {add_token}.")
                )
            case "reasoning":
                return (
                    f"{some} replies begin with reasoning, which was scored as the answer. Add "
                    f"{add_token}, and give it room with {room}."
                )
            case "empty":
                return (
                    f"{some} answers are empty. Likely causes: the model ends or meets a stop "
                    "string at once (a chat model needs --apply_chat_template), or a server spent "
                    "the reply on hidden reasoning (raise --gen_kwargs max_gen_toks=N)."
                )
        return (
            f"{self.headline}_lenient is {finding.gap:.3f} above {self.headline}, so the form of "
            f"the replies costs score. One reads {finding.detail!r}. {self.format_advice or ''}"
        ).rstrip()
