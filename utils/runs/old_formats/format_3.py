"""Read a run of format 3, whose signature spells "unknown" as "none". Older runs pass here too."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...records.findings import Finding
from ...records.setting import UNKNOWN
from ...records.setup import OUTSIDE, UNKNOWN_OUTSIDE, Setup

_REPLY_RULES = 2


def upgraded(setup: Setup) -> Setup:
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
