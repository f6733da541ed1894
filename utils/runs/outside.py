"""Make a `Run` of replies that were generated outside lm-eval, by scoring them with a task."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.context_files import CONTEXT_KEYS, Context, contexts_in
from ..data.corpora import QASPER
from ..data.fields import Record, require_unique
from ..harness.defining.loading import load_task
from ..harness.prompting.contexts import with_last_turns
from ..harness.prompting.prompts import measure
from ..harness.scoring.scorecard import first_text
from ..messages import SeekqaError
from ..protocols.qasper import passages_by_id
from ..protocols.scoring import Doc, Scores
from ..records.findings import CUT_OFF, review
from ..records.question import Question
from ..records.setup import OUTSIDE
from ..records.signature import signature
from .outside_setup import (
    check_context,
    declared_settings,
    logged_settings,
    logged_setup,
    outside_setup,
)
from .reply_files import ReplyRow, name_of, read_replies
from .results_files import task_of_samples
from .run import Model, Run, Source, totals_of
from .samples import logged_prompt

_EVIDENCE = "predicted_evidence"


@dataclass(frozen=True)
class ScoredReplies:
    run: Run  # of the questions that have a reply
    task: Any
    missing: list[str]  # the ids of questions without a reply
    unknown: list[str]  # the ids of replies to no question
    doubts: list[str]  # whether the replies belong to these questions


def score_replies(
    source: Path | Iterable[Any],
    task_name: str,
    settings: dict[str, Any],
    include_path: str | Path | None,
    think_end_token: str | None,
    reply_key: str | None,
) -> ScoredReplies:
    replies, path = read_replies(source, reply_key), name_of(source)
    sample = next((reply.row for reply in replies if reply.is_sample), None)
    if sample and settings.get("stop_seed") is None:
        settings = settings | {"stop_seed": sample.fields["doc"].get("stop_seed")}
    if (logged := logged_setup(source, task_name)) and logged.own_history:
        settings = {"own_history": True} | settings
    task = load_task(task_name, settings, include_path)
    docs, replies = task.eval_docs.to_list(), _under_one_filter(replies, task.description.filter)
    ids = [_id_of(reply, docs, path) for reply in replies]
    require_unique(ids, "reply", path)
    by_id, asked = dict(zip(ids, replies, strict=True)), {doc["id"] for doc in docs}
    answered = [(row, doc, by_id[doc["id"]]) for row, doc in enumerate(docs) if doc["id"] in by_id]
    if not answered:
        raise SeekqaError(
            f"{path}: all {len(ids)} ids are unknown to {task_name} on this data, and all its "
            f"{len(docs)} questions are missing. Check --task, --data and --split."
        )
    missing = [doc["id"] for doc in docs if doc["id"] not in by_id]
    _check_no_row_was_swallowed(replies, set(missing))
    counter = task.named_counter() if settings.get("tokenizer") else None
    declared = declared_settings(task, settings, think_end_token, counter)
    known = (logged_settings(source, logged, declared) if logged else {}) | declared
    setup = outside_setup(task, [number for number, _, _ in answered], known)
    doubts = list(_doubts(task, path, [(doc, reply) for _, doc, reply in answered]))
    contexts = _contexts(task, [reply.row for _, _, reply in answered], doubts)
    has_reasoning = any(item.reply.reasoning is not None for item in replies)
    questions = []
    for (number, doc, reply), context in zip(answered, contexts, strict=True):
        own: Scores = {}
        if context is not None:
            check_context(reply.row, context, doc, setup, counter)
            doc = doc | {"context": context if isinstance(context, str) else "\n".join(context)}
            own = measure(task.definition, doc, doc["context"], counter)
        received = reply.reply.split_at(think_end_token)
        if think_end_token or has_reasoning:
            own[CUT_OFF] = float(received.is_cut_off(think_end_token, ""))
        doc = with_last_turns(doc, task.definition.setup.history_turns)
        questions.append(_question(task, number, doc, reply._replace(reply=received), own))
    review(questions, task.description.headline)
    return ScoredReplies(
        run=Run(
            task=task.task_name,
            description=task.description,
            model=Model(setup.model_name, OUTSIDE),
            setup=setup,
            totals=totals_of(task, [question.values for question in questions]),
            signature_text=signature(task.task_name, setup),
            source=Source(path),
            read_questions=lambda: questions,
        ),
        task=task,
        missing=missing,
        unknown=[identifier for identifier in ids if identifier not in asked],
        doubts=doubts,
    )


def _under_one_filter(replies: list[ReplyRow], wanted: str) -> list[ReplyRow]:
    """A samples file repeats each question under every filter of its task."""
    filters = [reply.row.fields.get("filter") if reply.is_sample else wanted for reply in replies]
    kept = wanted if wanted in filters else next(iter(filters), wanted)
    return [reply for reply, name in zip(replies, filters, strict=True) if name == kept]


def _check_no_row_was_swallowed(replies: list[ReplyRow], missing: set[str]) -> None:
    """In a table, a quotation mark that opens a cell runs over the next lines until it closes."""
    for reply in replies if missing else []:
        for cell in reply.row.fields.values():
            later_lines = cell.partition("\n")[2] if isinstance(cell, str) else ""
            if lost := missing.intersection(re.split(r"[\r\n\t,;]", later_lines)):
                reply.row.fail(
                    f"a quotation mark opens a cell that takes in the row of {min(lost)!r}",
                    "Write the file with a CSV library, or as JSON Lines.",
                )


def _contexts(task: Any, rows: list[Record], doubts: list[str]) -> list[Context | None]:
    """What each row says that its model was shown. Unless all say, none counts."""
    nothing: list[Context | None] = [None] * len(rows)
    if task.description.corpus != QASPER.name:
        return nothing
    passages = passages_by_id(task.dataset.records(task.definition.split))
    if task.scoring.prediction_text:  # it scores the evidence, which may be named by ids too
        for row, texts in zip(rows, contexts_in(rows, [_EVIDENCE], passages), strict=True):
            row.fields |= {} if texts is None else {_EVIDENCE: texts}
        given = [text for row in rows for text in row.fields.get(_EVIDENCE) or []]
        if given and set(given).isdisjoint(passages.values()):
            doubts.append(
                f"No {_EVIDENCE} is a passage of the papers, and only a whole passage can match. "
                "Give the `passages` or `passage_ids` of `seekqa export`."
            )
    contexts = contexts_in(rows, CONTEXT_KEYS, passages) if task.contexts else nothing
    if 0 < (missing := contexts.count(None)) < len(rows):
        doubts.append(
            f"{missing} of {len(rows)} rows have no context, so no evidence_recall is given. Give "
            "each row its context; in JSON, [] says that nothing was retrieved."
        )
    return nothing if missing else contexts


def _question(task: Any, number: int, doc: Doc, reply: ReplyRow, own: Scores) -> Question:
    cluster, scoring, text = doc[task.description.cluster], task.scoring, reply.reply.text
    if reply.is_sample:  # its run may have chosen the context or the history
        logged = reply.row.fields["doc"]
        doc = doc | {key: logged[key] for key in ("context", "history") if key in logged}
    if reply.is_whole_answer:
        text = text.replace("\n", " ")
    if reply.is_authors and scoring.score_prediction:
        if reply.is_whole_answer:
            reply.row.fields["predicted_answer"] = text
        text = scoring.prediction_text(doc, reply.row) if scoring.prediction_text else text
        row = task.scorecard.row(scoring.score_prediction(doc, reply.row), own, text, cluster)
    else:
        is_filtered = reply.is_sample and reply.row.fields.get("filter", "none") != "none"
        scored = text if is_filtered else task.filtered(doc, text)[0]
        scores = task.config.process_results(doc, [scored])
        row, text = task.scorecard.row(scores, own, scored, cluster), first_text(scored)
    return Question(
        number,
        doc["id"],
        str(cluster),
        doc,
        doc["context"],
        text,
        scoring.answer(text),
        row,
        reply.reply,
    )


def _doubts(task: Any, path: str, answered: list[tuple[Doc, ReplyRow]]) -> Iterator[str]:
    # Tasks share question ids, so only the file's name, docs and prompts can tell them apart.
    name = task.task_name
    if (ran := task_of_samples(Path(path))) not in (None, name):
        yield f"These are {ran}'s replies scored as {name}, not a {name} score."
    elif differing := sum(not _is_own_sample(task, doc, reply) for doc, reply in answered):
        yield (
            f"{differing} of {len(answered)} samples were logged with other docs or prompts than "
            f"{name}'s. These are another task's replies scored as {name}, not a {name} score."
        )
    if any(
        reply.position is not None and reply.row.fields.get("gold") is None for _, reply in answered
    ):
        yield (
            "These replies have neither ids nor gold answers, so they were matched by position and "
            "their order could not be checked."
        )


def _is_own_sample(task: Any, doc: Doc, reply: ReplyRow) -> bool:
    if not reply.is_sample or "arguments" not in reply.row.fields:
        return True
    logged = reply.row.fields["doc"]
    if task.definition.setup.own_history:
        doc = doc | {"history": logged.get("history", [])}
    elif "history" in doc and "history" in logged:
        doc = with_last_turns(doc, len(logged["history"]))
    # A budget keeps only a start of the context, and the `context` setting replaces it.
    if task.description.takes_context or doc["context"].startswith(logged.get("context", "")):
        doc = doc | {"context": logged.get("context")}
    if any(logged.get(key, value) != value for key, value in doc.items() if key != "stop_seed"):
        return False
    # The window may have trimmed the context, and shots or a template may stand around the text.
    frame = task.doc_to_text(doc | {"context": "\0"}).split("\0")
    prompt = logged_prompt(reply.row)
    return all(part.strip() in prompt for part in frame)


def _id_of(reply: ReplyRow, docs: list[Doc], path: str) -> str:
    if reply.position is None:
        return str(reply.id)
    if not 0 <= reply.position < len(docs):
        return str(reply.position)
    doc = docs[reply.position]
    if reply.row.fields.get("gold") not in (None, doc["answers"], str(doc["answers"])):
        raise SeekqaError(
            f"{path}: prediction {reply.position} has other gold answers than the question in "
            f"that place, {doc['id']!r}. OpenCompass matches by position: give the --data that "
            "it ran on, and join the shards of a split run, numbering them through."
        )
    return str(doc["id"])
