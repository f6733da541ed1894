"""Make a `Run` of replies that were generated outside lm-eval, by scoring them with a task."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.context_files import context_texts
from ..data.fields import require_unique
from ..harness.defining.loading import load_task
from ..harness.prompting.budget import ContextCounter
from ..harness.prompting.prompts import measure
from ..harness.scoring.scorecard import first_text
from ..harness.scoring.signing import measured_fields
from ..messages import SeekqaError
from ..protocols.scoring import Doc, Scores
from ..records.findings import CUT_OFF, review
from ..records.hashing import digest
from ..records.question import Question
from ..records.setting import UNKNOWN, as_word
from ..records.setup import OUTSIDE, UNKNOWN_OUTSIDE, Setup
from ..records.signature import signature
from .differences import WINDOW
from .reply_files import ReplyRow, name_of, read_replies
from .results_files import results_beside, task_of_samples
from .run import Model, Run, Source, Total
from .samples import logged_prompt
from .saved import read_runs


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
    has_reasoning = any(item.reply.reasoning is not None for item in replies)
    questions = [
        _question(task, *item, think_end_token, has_reasoning, counter) for item in answered
    ]
    review(questions, task.description.headline)
    declared = _declared(task, settings, think_end_token, counter)
    setup = _setup(task, questions, _as_logged(source, task_name, declared) | declared)
    return ScoredReplies(
        run=Run(
            task=task.task_name,
            description=task.description,
            model=Model(setup.model_name, OUTSIDE),
            setup=setup,
            totals=_totals(task, [question.values for question in questions]),
            signature_text=signature(task.task_name, setup),
            source=Source(path),
            read_questions=lambda: questions,
        ),
        task=task,
        missing=missing,
        unknown=[identifier for identifier in ids if identifier not in asked],
        doubts=list(_doubts(task, path, [(doc, reply) for _, doc, reply in answered])),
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


def _question(
    task: Any,
    number: int,
    doc: Doc,
    reply: ReplyRow,
    think_end_token: str | None,
    has_reasoning: bool,
    counter: ContextCounter | None,
) -> Question:
    cluster, scoring = doc[task.description.cluster], task.scoring
    received = reply.reply.split_at(think_end_token)
    text = received.text
    own: Scores = {}
    if task.definition.yaml.get("takes_context") and reply.row.fields.get("context") is not None:
        doc = doc | {"context": "\n".join(context_texts(reply.row, "context"))}
        own = measure(task.definition, doc, doc["context"], counter)
    if reply.is_sample:
        doc = doc | {"context": reply.row.fields["doc"].get("context", doc["context"])}
    if think_end_token or has_reasoning:
        own[CUT_OFF] = float(received.is_cut_off(think_end_token, ""))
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
        received,
    )


def _declared(
    task: Any, given: dict[str, Any], think_end_token: str | None, counter: ContextCounter | None
) -> dict[str, Any]:
    """What the user said of how the replies were made."""
    setup = replace(task.definition.setup, context=task.context and task.context.context)
    declared = {
        name: setup[name]
        for name in UNKNOWN_OUTSIDE
        if given.get(name) is not None or name in setup.labelled
    }
    if setup.budget:
        declared["budget_tokenizer"] = counter.budget_tokenizer if counter else UNKNOWN
    return declared | ({"think_end_token": digest(think_end_token)} if think_end_token else {})


def _as_logged(source: object, task: str, declared: dict[str, Any]) -> dict[str, Any]:
    """For lm-eval's samples file, the set-up in the results file that stands beside it."""
    is_own = isinstance(source, Path) and task_of_samples(source) == task
    results = results_beside(source) if isinstance(source, Path) and is_own else None
    if not results:
        return {}
    logged = read_runs(results)[task].setup
    for name in declared.keys() - {"think_end_token", "budget_tokenizer"}:
        if logged[name] not in (UNKNOWN, declared[name]):
            raise SeekqaError(
                f"{source} was made with {name} {as_word(logged[name])}, as {results.name} "
                f"records, and not with {as_word(declared[name])}. Leave out --{name}."
            )
    # A window counts only if it cut something, and scoring does not measure that again.
    return {name: logged[name] for name in {*UNKNOWN_OUTSIDE, "budget_tokenizer"} - set(WINDOW)}


def _setup(task: Any, questions: list[Question], known: dict[str, Any]) -> Setup:
    definition, rows = task.definition, [question.number for question in questions]
    measured = measured_fields(
        definition, task.description, task.dataset, rows, len(task.eval_docs)
    )
    setup: Setup = replace(
        definition.setup,
        **measured | dict.fromkeys(UNKNOWN_OUTSIDE, UNKNOWN) | known,
        stop_seed=definition.setup.stop_seed if "stop_seed" in task.features else None,
        backend_cuts=UNKNOWN,
        made_by=OUTSIDE,
    )
    return setup


def _totals(task: Any, rows: list[Scores]) -> dict[str, Total]:
    aggregations, directions = task.aggregation(), task.higher_is_better()

    def figure(name: str) -> float | None:
        value = aggregations[name]([row[name] for row in rows if name in row])
        return None if isinstance(value, str) else float(value)

    totals = {}
    for name in dict.fromkeys(name for row in rows for name in row if not name.endswith("_stderr")):
        value, stderr = figure(name), figure(f"{name}_stderr")  # the latter fills in `counts`
        counts = task.scorecard.counts.get(name, {})
        totals[name] = Total(value, stderr, higher_is_better=directions.get(name, True), **counts)
    return totals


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
