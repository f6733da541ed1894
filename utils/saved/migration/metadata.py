"""The metadata that today's release would have saved with an older run."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any

from ...data.fields import Record
from ...messages import SeekqaError
from ...protocols.contexts import EVIDENCE_RECALL
from ...records.description import RUN_FORMAT, STOCK_TASKS, Description, of_stock_task
from ...records.findings import Finding
from ...records.hashing import digest
from ...records.setting import Share
from ...records.setup import Setup
from ...records.signature import parse_signature, signature
from ...records.states import CUT_OFF
from ..files import NoSamplesError, Saved, flags_of, task_metadata
from . import format_1, setups

ReadSamples = Callable[[], Iterable[Record]]

# These releases of lm-eval record a run with --samples as complete.
_MISCOUNTING_LM_EVAL = re.compile(r"0\.4\.(9|10|11)\b")


def todays_metadata(task: str, results: Saved, where: str, samples: ReadSamples) -> Saved | None:
    """A task's saved metadata in today's format. None if it is no QASPER or QuAC task.

    `where` names the results file in errors. `samples` reads its rows, which few runs need.
    """
    saved: Saved = task_metadata(results, task)
    run_format = saved.get("run_format", 0)
    if run_format == RUN_FORMAT:
        return saved
    if not run_format and task not in STOCK_TASKS:
        return None
    if run_format not in range(RUN_FORMAT):
        raise SeekqaError(
            f"{where} has run_format {run_format!r}, which this seekqa does not know. "
            "Upgrade seekqa, or use the file as lm-eval wrote it."
        )

    description, setup = _as_described(task, results, run_format)
    if run_format <= 2:
        description, setup = setups.from_format_2(task, description, setup, results)
    if run_format <= 3:
        setup = setups.from_format_3(task, setup, results)
    setup, may_be_partial = _with_doc_choice(setup, saved, results, samples)

    findings = _findings_in_totals(results["results"].get(task) or {}, description, setup)
    has_findings = saved.get("findings") is not None
    if has_findings:
        # Format 3 left trimmed contexts out of its findings.
        missing = [found for found in findings if found["kind"] == "trimmed" and run_format == 3]
        findings = [*saved["findings"], *missing]
    return {
        **saved,
        "description": asdict(description),
        "signature": signature(task, setup),
        "signed_as": saved.get("signature"),
        "doc_choice": setup.doc_choice,
        "may_be_partial": may_be_partial,
        "findings": findings,
        "are_findings_partial": not has_findings,
        "outdated_metrics": [EVIDENCE_RECALL] if run_format == 3 else [],
    }


def _as_described(task: str, results: Saved, run_format: int) -> tuple[Description, Setup]:
    """The description and setup that the run saved, or before format 2 those that it implies."""
    saved = task_metadata(results, task)
    if run_format == 0:
        setup = setups.of_stock_run(task, results)
    else:
        # Some signatures have a field `unhashed`, which no longer exists.
        setup = parse_signature(re.sub(r"\|unhashed:[^|]*", "", saved.get("signature", "")))
    if run_format >= 2:
        fields = {key: value for key, value in saved["description"].items() if key != "place"}
        return Description(**fields), setup

    if task in STOCK_TASKS:
        description = of_stock_task(task, results["configs"][task])
    else:
        description = format_1.describe(task, results)
    setup = replace(setup, definition=description.definition)
    return description, setups.from_format_1(setup, results)


def _with_doc_choice(
    setup: Setup, saved: Saved, results: Saved, samples: ReadSamples
) -> tuple[Setup, bool]:
    """The setup with which questions were asked, and whether a run that seems whole may not be."""
    may_miscount = _MISCOUNTING_LM_EVAL.match(str(results.get("lm_eval_version")))
    if not setup.docs or not (setup.is_partial or may_miscount):
        return setup, False
    if setup.is_partial and saved.get("doc_choice"):
        return replace(setup, doc_choice=saved["doc_choice"]), False
    if setup.is_partial and flags_of(results).get("limit"):
        first_rows = list(range(setup.docs.asked))
        return replace(setup, doc_choice=str(digest(first_rows))), False

    try:
        rows = sorted({row.fields.get("doc_id", 0) for row in samples()})
    except NoSamplesError:
        if not setup.is_partial:
            return replace(setup, doc_choice="all"), True
        return replace(setup, doc_choice=f"unknown, of the run at {results.get('date')}"), False
    choice = "all" if len(rows) == setup.docs.total else str(digest(rows))
    return replace(setup, docs=Share(len(rows), setup.docs.total), doc_choice=choice), False


def _findings_in_totals(
    totals: Saved, description: Description, setup: Setup
) -> list[dict[str, Any]]:
    """The findings that the results file alone shows, for when there are no samples."""

    def figure(metric: str) -> float:
        value = totals.get(f"{metric},{description.filter}")
        return value if isinstance(value, int | float) else math.nan

    size = setup.docs.asked if setup.docs else 0
    findings = []
    for kind, metric in {"cut_off": CUT_OFF, "empty": "empty", "trimmed": "trimmed"}.items():
        if figure(metric) > 0:
            findings.append(Finding(kind, round(figure(metric) * size), size))
    gap = figure(f"{description.headline}_lenient") - figure(description.headline)
    if gap > 0:
        # Only the gap is known. No reply can lose more than 1, so the count is a low estimate.
        findings.append(Finding("format", math.ceil(gap * size), size, gap=gap))
    return [asdict(finding) for finding in findings if finding.count]
