"""Bring the samples of formats up to 3 to today's form."""

from collections.abc import Iterable, Iterator

from ...data.corpora import QASPER
from ...data.fields import Record
from ...data.sources import read_split
from ...messages import SeekqaError
from ...metrics.answer import opened_by
from ...protocols.contexts import EVIDENCE_RECALL, evidence_recall
from ...protocols.qasper import group_fields
from ...protocols.scoring import Doc
from ...records.description import STOCK_TASKS
from ...records.question import trimmed_range
from ...records.reply import DOC_KEY
from ...records.setup import OUTSIDE, Setup
from ...records.states import CUT_OFF
from ..files import Saved, logged_prompt, logged_reply, task_metadata
from .setups import uses_an_api


def todays_samples(
    task: str, results: Saved, setup: Setup, rows: Iterable[Record]
) -> Iterator[Record]:
    """The rows of a samples file, changed in place to today's format.

    Up to format 3, a sample has only its reply's text and no record of it. Its `evidence_recall`
    followed an earlier rule.
    """
    saved = task_metadata(results, task)
    run_format = saved.get("run_format", 0)
    if run_format > 3:
        yield from rows
        return

    has_replies = task != "qasper_bool"  # That one has likelihoods.
    has_failures = any(finding.get("kind") == "failed" for finding in saved.get("findings") or [])
    may_hide_failures = has_replies and (has_failures or uses_an_api(results))
    keeps_recall = run_format == 3
    if setup.made_by == OUTSIDE:  # Its recall counts only if every row had a context.
        rows = list(rows)
        keeps_recall = keeps_recall and all(EVIDENCE_RECALL in row.fields for row in rows)
    lacks_groups = run_format in (1, 2) and task not in STOCK_TASKS
    groups = _groups_from_data(setup) if lacks_groups else {}

    for row in rows:
        doc = row.child("doc").fields
        row.fields["doc"] = groups.get(doc.get("id"), {}) | doc
        prompt = logged_prompt(row)
        reply = logged_reply(row) if has_replies else ""
        # lm-eval saved a failed request as it did an empty reply.
        if row.fields.get("failed", may_hide_failures and not reply):
            row.fields["doc"][DOC_KEY] = {"error": "not recorded; the reply came back empty"}
        if not setup.think_end_token:
            _add_cut_off(row, prompt, reply)
        if row.fields.get(EVIDENCE_RECALL) is not None:
            recall = _todays_recall(row, prompt, setup.trim) if keeps_recall else None
            row.fields[EVIDENCE_RECALL] = recall
        yield row


def _add_cut_off(row: Record, prompt: str, reply: str) -> None:
    """Add the metric that says whether the reply ended inside its reasoning.

    That is known only after a prompt that ends in <think>: the reply then lacks </think>.
    """
    closing_tag = opened_by(prompt)
    if closing_tag and CUT_OFF not in row.fields:
        row.fields[CUT_OFF] = float(bool(reply) and closing_tag not in reply)
        row.fields["metrics"] = [*row.fields.get("metrics", []), CUT_OFF]


def _todays_recall(row: Record, prompt: str, trim: str) -> float | None:
    """The row's `evidence_recall` by today's rule, on the part of its context that was sent."""
    doc = row.child("doc")
    shown = doc.text("context")
    if row.fields.get("trimmed") and shown not in prompt:
        start, end = trimmed_range(shown, prompt, trim)
        shown = shown[:start] + shown[end:]
    # A variant's prompt may leave the context out. An outside run has no prompt.
    if prompt and shown not in prompt:
        shown = prompt
    return evidence_recall(doc.fields, shown)


def _groups_from_data(setup: Setup) -> dict[str | None, Doc]:
    """By question id, the fields that say which groups it is in.

    It is empty unless the QASPER file that the run read is still there, unchanged.
    """
    if not setup.location:
        return {}
    location = "sample" if setup.origin == "sample" else setup.location
    try:
        loaded = read_split(QASPER, str(setup.split), location)
    except SeekqaError:
        return {}
    if not loaded.file.sha256.startswith(str(setup.data)):
        return {}
    return {
        question_id: fields
        for paper in loaded.records
        for question_id, fields in group_fields(paper).items()
    }
