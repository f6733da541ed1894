"""What in a run's replies makes a low score more likely the set-up's doing than the model's.

A run logs these as warnings and saves them. The commands find them in an older run's samples.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple

from ..metrics.answer import has_unclosed_thought, has_unopened_thought
from ..metrics.reasoning import find_reasoning

# Raise it when the rules for lenient answers or for findings change. The commands then apply the
# new rules to the samples of earlier runs.
REPLY_RULES = 2
FORMAT_GAP = 0.05
CUT_OFF = "reasoning_cut_off"  # a metric of runs that know where reasoning must end
_TOLERATED_SHARE = 0.2
_THINK_END = "</think>"

Kind = Literal["failed", "cut_off", "reasoning", "empty", "format"]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    count: int
    total: int
    # For "failed" what failed; for reasoning the text that ends it; for "format" one such reply.
    detail: str = ""
    gap: float | None = None  # for "format", the lenient score minus the headline

    @property
    def share(self) -> float:
        return self.count / self.total


class Scored(NamedTuple):
    reply: str
    answer: str
    values: Mapping[str, Any]  # by metric
    has_failed: bool = False


def find(rows: Sequence[Scored], headline: str, failed: Finding | None = None) -> list[Finding]:
    """Each reply counts under one kind at most, except that any may lose score to its format.

    `failed` takes the place of the rows' own count, if more requests were sent than are scored.
    """
    replies, total = [row.reply for row in rows], len(rows)
    failures = {place for place, row in enumerate(rows) if row.has_failed}
    cut_off = {
        place
        for place, row in enumerate(rows)
        if row.values.get(CUT_OFF) or has_unclosed_thought(row.reply)
    }
    scored, end = set(), _THINK_END
    if reasoning := find_reasoning(replies):
        scored, end, cut_off = reasoning.finished, reasoning.end, cut_off | reasoning.unfinished
    if end == _THINK_END:  # the metrics themselves drop a whole <think> block
        scored = {place for place, reply in enumerate(replies) if has_unopened_thought(reply)}
    empty = {place for place, row in enumerate(rows) if not row.answer}
    found = [
        failed or Finding("failed", len(failures), total, "API"),
        Finding("cut_off", len(cut_off - failures), total, end),
        Finding("reasoning", len(scored - cut_off), total, end),
        Finding("empty", len(empty - failures - cut_off - scored), total),
        *_format_findings(rows, headline),
    ]
    return [each for each in found if each.count]


def find_in_totals(figures: Mapping[str, float | None], headline: str, total: int) -> list[Finding]:
    """What a run's totals show, if it has neither samples nor saved findings."""
    cut_off, empty = (round((figures.get(name) or 0) * total) for name in (CUT_OFF, "empty"))
    found = [Finding("cut_off", cut_off, total, _THINK_END), Finding("empty", empty, total)]
    strict, lenient = figures.get(headline), figures.get(f"{headline}_lenient")
    if strict is not None and lenient is not None and (gap := lenient - strict) > FORMAT_GAP:
        # At least this many replies lost score, since none can lose more than 1.
        found.append(Finding("format", math.ceil(gap * total), total, gap=gap))
    return [each for each in found if each.count]


def _format_findings(rows: Sequence[Scored], headline: str) -> Iterator[Finding]:
    lenient = f"{headline}_lenient"
    gaps = [
        (row.values[lenient] - row.values[headline], row.reply)
        for row in rows
        if row.values.get(lenient) is not None
    ]
    if gaps and (gap := fmean(gap for gap, _ in gaps)) > FORMAT_GAP:
        _, reply = max(gaps, key=lambda each: (each[0], -len(each[1])))
        yield Finding("format", sum(gap > 0 for gap, _ in gaps), len(gaps), reply[:200], gap)


@dataclass(frozen=True)
class Advisor:
    """Puts findings into words, with the next step."""

    headline: str
    max_gen_toks: int
    think_end_token: object  # the one in force, if any
    format_advice: str | None

    def warnings(self, findings: Sequence[Finding]) -> Iterator[str]:
        for each in findings:
            # The metric `empty` already shows a few empty answers and unclosed <think> blocks.
            is_usual = each.kind == "empty" or (
                each.detail == _THINK_END and not self.think_end_token
            )
            if each.share > _TOLERATED_SHARE or not is_usual:
                yield self._warning(each)

    def _warning(self, finding: Finding) -> str:
        some, room = f"{finding.count} of {finding.total}", "--gen_kwargs max_gen_toks=N,until=[]"
        add_token = (
            f"think_end_token={finding.detail!r} to --model_args (for `seekqa score`, "
            "--think_end_token)"
        )
        match finding.kind:
            case "failed":
                return (
                    f"{some} replies from the {finding.detail} are empty. Each may be a failed "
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
