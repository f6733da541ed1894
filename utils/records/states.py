"""A question of a run, and the states that can make its score the setup's doing."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, get_args

from ..metrics.answer import (
    END_TOKEN,
    Reasoning,
    find_reasoning,
    has_unclosed_thought,
    has_unopened_thought,
    line_has_ended,
)
from ..protocols.scoring import Doc
from .reply import Reply

# What can make a low score the setup's doing and not the model's. `findings.review` decides.
State = Literal[
    "failed", "cut_off", "reasoning", "empty", "end_token", "answer_cut", "format", "trimmed",
    "prompt_cut", "failed_history",
]  # fmt: skip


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
    states: dict[State, str] = field(default_factory=dict)  # each with its detail, if it has one

    def trimmed_range(self, trim: str | None) -> tuple[int, int]:
        """The part that the window took. The context is saved whole, so the prompt must tell."""
        context, prompt, size = self.context, self.prompt, len(self.context)
        if not self.values.get("trimmed") or context in prompt:
            return size, size
        start, end = 0, size
        if trim != "start":
            start = bisect_left(range(size), True, key=lambda at: context[: at + 1] not in prompt)
        if trim != "end":
            end = bisect_left(range(size), True, key=lambda at: context[at:] in prompt)
        # By chance, the text after the cut may begin as the trimmed text did.
        while start and context[:start] + context[end:] not in prompt:
            start -= 1
        return start, max(start, end)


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


_TOLERATED_SHARE = 0.2
_MORE_ROOM = "--gen_kwargs max_gen_toks=N,until=[]"


@dataclass(frozen=True)
class Advisor:
    headline: str
    think_end_token: object = None  # the one in force, if any
    format_advice: str | None = None
    max_gen_toks: int | None = None  # None for replies that were made outside

    def warnings(self, findings: Sequence[Finding]) -> Iterator[str]:
        return (self._warning(finding) for finding in findings if self._is_notable(finding))

    def _is_notable(self, finding: Finding) -> bool:
        if finding.kind == "format":
            return (finding.gap or 0) > FORMAT_GAP
        # The metrics `empty` and `trimmed` already show these, and a few unclosed <think> blocks.
        if finding.kind == "empty" or (finding.detail == THINK_END and not self.think_end_token):
            return finding.share > _TOLERATED_SHARE
        return finding.kind != "trimmed"

    def _warning(self, finding: Finding) -> str:
        some, detail = f"{finding.count} of {finding.total}", finding.detail
        limit = f"max_gen_toks={self.max_gen_toks}" if self.max_gen_toks else "the reply length"
        add_token = (
            f"think_end_token={detail!r} to --model_args (for `seekqa score`, --think_end_token)"
        )
        match finding.kind:
            case "failed":
                step = (
                    "Under --use_cache, a repeated run asks only for these"
                    if self.max_gen_toks
                    else "Ask these again, and add the new rows to the file"
                )
                return (
                    f"{some} replies are failed requests, and score as empty answers. The server's "
                    f"words: {detail!r}. {step}."
                )
            case "failed_history":
                return (
                    f"{some} questions follow a failed request, so their history lacks an answer."
                )
            case "cut_off" if not detail:
                return (
                    f"{some} replies ran out of tokens while reasoning, or met a stop string, and "
                    f"have no answer. Raise {limit}, as in {_MORE_ROOM}."
                )
            case "cut_off" if self.think_end_token:
                return (
                    f"{some} replies lack the think_end_token {self.think_end_token!r}, so they "
                    f"were cut off by {limit} or a stop string. Raise max_gen_toks, as in "
                    f"{_MORE_ROOM}."
                )
            case "cut_off":
                return (
                    f"{some} replies end inside their reasoning, so they were cut off by {limit} "
                    f"or a stop string. Raise max_gen_toks, as in {_MORE_ROOM}, and add "
                    f"{add_token}."
                )
            case "reasoning":
                return (
                    f"{some} replies begin with reasoning, which was scored as the answer. Add "
                    f"{add_token}, and give it room with {_MORE_ROOM}."
                )
            case "empty":
                return (
                    f"{some} answers are empty. The model may end or meet a stop string at once: "
                    "a chat model needs --apply_chat_template."
                )
            case "end_token":
                return (
                    f"{some} answers hold the end token {detail!r}, which costs them score. Have "
                    "the server stop at it or skip special tokens. The lenient score leaves it out."
                )
            case "answer_cut" if detail == "filtered":
                return f"{some} answers were cut short by the server's content filter."
            case "answer_cut":
                return (
                    f"{some} answers were cut short by {limit} before their first line ended. To "
                    "score them whole, raise it with --gen_kwargs max_gen_toks=N."
                )
            case "prompt_cut":
                return (
                    f"The server cut {some} prompts to {detail} tokens, as its own counts show. "
                    "Raise its context size (in Ollama, num_ctx), or have prompts fitted to it "
                    f"with --metadata max_length={detail},tokenizer=NAME."
                )
        return (
            f"{self.headline}_lenient is {finding.gap:.3f} above {self.headline}, so the form of "
            f"the replies costs score. One reads {detail!r}. {self.format_advice or ''}"
        ).rstrip()
