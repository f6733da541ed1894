"""Read a run of format 3. Older runs pass through here too.

Its signature spells "unknown" as "none", and it keeps nothing of a reply but the text. Its
`evidence_recall` counts runs of words, and not words.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...protocols.contexts import evidence_recall
from ...records.reply import Reply
from ...records.setting import UNKNOWN
from ...records.setup import OUTSIDE, UNKNOWN_OUTSIDE, Setup
from ...records.states import Finding, Question
from ..models import uses_an_api

_REPLY_RULES = 2
RECALL = "evidence_recall"


def upgraded(task: str, setup: Setup, results: Mapping[str, Any]) -> Setup:
    generation = results["configs"][task].get("generation_kwargs") or {}
    is_hf = "model_sha" in (results.get("config") or {})
    if is_hf and setup.sampling and "top_k" not in f"{setup.forced} {[*generation]}":
        # transformers' default, which was not signed.
        forced = sorted([*filter(None, (setup.forced or "").split(",")), "top_k=50"])
        setup = replace(setup, forced=",".join(forced))
    if setup.budget:
        setup = replace(setup, budget_tokenizer=UNKNOWN)
    if setup.made_by != OUTSIDE:
        return setup
    # Its user could declare these three alone, and they are signed only if declared.
    unknown = UNKNOWN_OUTSIDE - {"context", "budget", "think_end_token"}
    return replace(setup, **dict.fromkeys(unknown, UNKNOWN))


def findings(metadata: Mapping[str, Any], in_totals: list[Finding]) -> list[Finding]:
    """For a run without samples: those that it saved, which leave out trimmed contexts."""
    if metadata.get("reply_rules") != _REPLY_RULES or metadata.get("findings") is None:
        return in_totals
    trimmed = [finding for finding in in_totals if finding.kind == "trimmed"]
    return [*(Finding(**fields) for fields in metadata["findings"]), *trimmed]


def may_hide_failures(results: Mapping[str, Any], metadata: Mapping[str, Any]) -> bool:
    """Whether an empty reply may be a failed request, since lm-eval saved those alike."""
    kinds = [finding.get("kind") for finding in metadata.get("findings") or []]
    return uses_an_api(results) or "failed" in kinds


def reply(sample: Mapping[str, Any], text: str, may_hide_failures: bool) -> Reply:
    has_failed = sample.get("failed", may_hide_failures and not text)
    return Reply(text, error="not recorded; the reply came back empty" if has_failed else None)


def has_earlier_recall(metadata: Mapping[str, Any]) -> bool:
    return bool(metadata.get("run_format") == 3 and metadata["description"].get("takes_context"))


def todays_recall(question: Question, prompt: str, trim: str) -> float | None:
    start, end = replace(question, prompt=prompt).trimmed_range(trim)
    shown = question.context[:start] + question.context[end:]
    # A variant's prompt may leave the context out. An outside run has no prompt.
    return evidence_recall(question.doc, shown if shown in prompt or not prompt else prompt)
