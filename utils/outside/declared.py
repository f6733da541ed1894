"""What is known of how outside replies were made: from their user, their rows or their run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..data.fields import Record
from ..data.rankings import CONTEXT_KEYS, Context, contexts_in
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..protocols.qasper import passages_by_id
from ..protocols.scoring import Doc
from ..records.reply import Retrieved
from ..records.setting import UNKNOWN, as_word
from ..records.setup import OUTSIDE, PAPER, UNKNOWN_OUTSIDE, Setup
from ..run.budget import ContextCounter
from ..run.retrieval import as_one_text
from .reply_files import PREDICTED_EVIDENCE, Kind, ReplyRow

# A window counts only if it cut something, and scoring does not measure that again.
_OF_THE_WINDOW = {"window", "trim"}
_TAKEN_FROM_RESULTS = {*UNKNOWN_OUTSIDE, "budget_tokenizer", "prompts", "faults"} - _OF_THE_WINDOW
# This share of a context's words may be others than declared: a pipeline may add labels.
_MOST_OTHER_WORDS = 0.2


def known_settings(
    task: SeekqaTask, given: Mapping[str, Any], logged: Setup | None, counter: ContextCounter | None
) -> dict[str, Any]:
    """The settings that say how the model was asked, such as `budget`, by name.

    Each starts as UNKNOWN. It is then filled in from `logged`, which is the setup of the run that
    made the replies, if its results file lies beside them. Last comes what the user has declared,
    in the flags `given` or in a variant's YAML. That must agree with `logged`.
    """
    known = dict.fromkeys([*UNKNOWN_OUTSIDE, "backend_cuts"], UNKNOWN)
    if logged:
        known |= {name: logged[name] for name in _TAKEN_FROM_RESULTS}

    # `task.contexts` has the context as it is signed, with the hash of any file.
    declared = replace(task.setup, context=task.contexts.value if task.contexts else None)
    for name in UNKNOWN_OUTSIDE:
        is_in_flags = given.get(name) is not None
        is_in_yaml = name in declared.labelled
        if not (is_in_flags or is_in_yaml):
            continue
        if logged and logged[name] not in (UNKNOWN, declared[name]):
            remedy = f"Leave out --{name}." if is_in_flags else "Correct the task's YAML."
            raise SeekqaError(
                f"These replies were made with {name} {as_word(logged[name])}, as their results "
                f"file records, not with {as_word(declared[name])}. {remedy}"
            )
        known[name] = declared[name]
    if declared.budget and counter:
        known["budget_tokenizer"] = counter.identity
    elif declared.budget and not known.get("budget_tokenizer"):
        known["budget_tokenizer"] = UNKNOWN
    known["stop_seed"] = declared.stop_seed if "stop_seed" in task.features else None
    known["made_by"] = OUTSIDE
    return known


def retrieved_in(
    task: SeekqaTask, replies: Sequence[ReplyRow], warnings: list[str]
) -> list[Retrieved]:
    """What each row says that its system retrieved, if the task can measure that."""
    if not (task.description.takes_context or task.scoring.score_evidence):
        return [Retrieved() for _ in replies]
    passages = passages_by_id(task.dataset.records(task.split))
    rows = [reply.row for reply in replies]
    contexts = contexts_in(rows, CONTEXT_KEYS, passages)
    try:
        evidence = _predicted_evidence(rows, passages)
    except SeekqaError as error:
        if task.scoring.evidence_as_reply:
            raise
        warnings.append(f"{error} The {PREDICTED_EVIDENCE} is passed over.")
        evidence = [None] * len(rows)
    return [
        reply.reply.retrieved if reply.kind is Kind.SAMPLE else Retrieved(context, texts)
        for reply, context, texts in zip(replies, contexts, evidence, strict=True)
    ]


def _predicted_evidence(rows: list[Record], passages: Mapping[str, str]) -> list[list[str] | None]:
    """Each row's list of paragraphs, with texts in place of passage ids."""
    found = []
    for row, texts in zip(rows, contexts_in(rows, [PREDICTED_EVIDENCE], passages), strict=True):
        if isinstance(texts, str):
            row.fail(f"the field {PREDICTED_EVIDENCE!r} must be a list of texts, but is one text")
        found.append(texts)
    return found


def refuse_undeclared_context(
    row: Record, context: Context, doc: Doc, setup: Setup, counter: ContextCounter | None
) -> None:
    """Raise an error if a row's context contradicts the setup. `doc` has the setup's context."""
    remedy = "Give each row just what the model was shown, or leave out"
    if setup.top_passages and isinstance(context, list) and len(context) > setup.top_passages:
        row.fail(f"its context has {len(context)} passages", f"{remedy} --top_passages.")

    text = as_one_text(context)
    words = text.split()
    if setup.budget:
        size = counter.count(text) if counter else len(words)  # A word is at least one token.
        unit = "tokens" if counter else "words"
        if size > setup.budget:
            problem = f"its context has {size} {unit}, over the budget of {setup.budget}"
            row.fail(problem, f"{remedy} --budget.")

    if setup.context not in (PAPER, UNKNOWN):
        declared_words = set(doc["context"].split())
        other_words = sum(word not in declared_words for word in words)
        if other_words > _MOST_OTHER_WORDS * len(words):
            problem = f"its context is not what context={setup.context} gives"
            row.fail(problem, f"{remedy} --context.")
