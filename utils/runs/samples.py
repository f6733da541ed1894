"""Read an lm-eval samples file into a run's questions."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ..data.fields import Record
from ..messages import SeekqaError
from ..metrics.answer import opened_by
from ..protocols.scoring import Scoring
from ..records.description import Description
from ..records.reply import DOC_KEY, Reply
from ..records.setup import Setup
from ..records.states import CUT_OFF, REPLY_RULES, Question, review
from .files import RERUN, NoSamplesError, read_samples, samples_path
from .models import task_metadata
from .old_formats import format_3
from .old_formats.format_3 import RECALL

_NUMBER_OR_NULL, _TEXT_OR_NUMBER = int | float | None, str | int


class _Reading(NamedTuple):
    description: Description
    keeps_text: bool
    may_hide_failures: bool  # for a run that saved no record of its replies
    has_todays_rules: bool
    has_earlier_recall: bool
    setup: Setup


def has_todays_rules(metadata: Mapping[str, Any]) -> bool:
    """Whether a run's lenient scores and findings are what today's rules would give."""
    return metadata.get("reply_rules") == REPLY_RULES


def read_questions(
    results_path: Path | None,
    results: Mapping[str, Any],
    task: str,
    description: Description,
    setup: Setup,
    keeps_text: bool,
) -> list[Question]:
    metadata = task_metadata(results, task)
    reading = _Reading(
        description,
        keeps_text,
        format_3.may_hide_failures(results, metadata),
        has_todays_rules(metadata),
        format_3.has_earlier_recall(metadata),
        setup,
    )
    parse = partial(_parse_all, reading=reading)
    if results_path is None:
        if rows := results.get("samples", {}).get(task):
            return parse(rows, where=f"the results given, {task}")[0]
        raise NoSamplesError("The results given hold no samples. Evaluate with log_samples=True.")
    path = samples_path(results_path, results, task)
    questions, sha256 = read_samples(path, partial(parse, where=str(path)))
    # lm-eval's count is wrong after some flags, but its hash of what it logged is not.
    expected = results.get("n-samples", {}).get(task, {}).get("effective")
    is_whole = sha256 == results["task_hashes"].get(task) or expected in (None, len(questions))
    if not (questions and is_whole):
        raise SeekqaError(
            f"{path} has {len(questions)} samples, but the run scored {expected}: the file is "
            f"half-written or was edited. {RERUN}"
        )
    return questions


def _parse_all(rows: Iterable[Any], where: str, reading: _Reading) -> tuple[list[Question], str]:
    """The questions, and the hash that lm-eval takes of the rows."""
    description, questions, hashes = reading.description, [], hashlib.sha256()
    contexts: dict[str, str] = {}  # one copy of each, since the questions on a text all repeat it
    for number, fields in enumerate(rows, 1):
        row = Record(fields, f"{where}: line {number}")
        hashed = f"{fields.get('doc_hash')}{fields.get('prompt_hash')}{fields.get('target_hash')}"
        hashes.update(hashed.encode(errors="replace"))
        if fields.get("filter", description.filter) == description.filter:
            questions.append(question := _parse(row, reading))
            _complete(question, row, reading)
            question.context = contexts.setdefault(question.context, question.context)
    if reading.has_earlier_recall and not all(RECALL in item.values for item in questions):
        for question in questions:  # of an outside run in which only some rows had a context
            question.values.pop(RECALL, None)
    review(questions, description.headline)
    return questions, hashes.hexdigest()


def _parse(row: Record, reading: _Reading) -> Question:
    description, keeps_text = reading.description, reading.keeps_text
    doc = row.child("doc")
    doc.fields = {"title": "", "question": "", **doc.fields}  # a user's docs may do without
    doc.get("title", str, "text")
    doc.get("question", str, "text")
    cluster = str(doc.get(description.cluster, _TEXT_OR_NUMBER, "text"))
    if description.per_annotation:
        identifier, context = None, doc.get("abstract", str, "text")
        doc.fields["answers"] = [doc.get("answer", str, "text")]
    else:
        identifier, context = doc.get("id", str, "text"), doc.get("context", str, "text")
        doc.get("answers", list, "a list")
    for name in ("context", "background", *(() if keeps_text else ("history",))):
        doc.fields.pop(name, None)

    names = _without_errors(*row.fields.get("metrics") or description.averaged)
    values = {name: row.fields[name] for name in names if name in row.fields}
    for name in (*description.averaged, "trimmed"):
        if not isinstance(values.get(name), _NUMBER_OR_NULL):
            row.fail(f"the field {name!r} must be a number, but is {values[name]!r}")
    reply = _chosen_answer(row, description.choices) if description.choices else logged_reply(row)
    return Question(
        number=row.fields.get("doc_id", 0),
        id=identifier,
        cluster=cluster,
        doc=doc.fields,
        context=context,
        prompt=logged_prompt(row) if keeps_text else "",
        reply=reply,
        answer=description.scoring.answer(reply),
        values=values,
        target=str(row.fields.get("target")),
        received=logged_record(row, reply, reading.may_hide_failures),
    )


@cache
def _without_errors(*metrics: str) -> list[str]:
    return [name for name in metrics if not name.endswith("_stderr")]


def _complete(question: Question, row: Record, reading: _Reading) -> None:
    """Add what the run did not log: any score after --predict_only, and what today's rules give."""
    about, lenient = reading.description, reading.description.lenient_metric
    try:
        if about.packs_scorer and question.id and about.headline not in question.values:
            question.values |= about.packs_scorer(question.doc, [question.reply])
        elif lenient and not (reading.has_todays_rules and lenient in question.values):
            question.values[lenient] = _lenient_value(about.scoring, question)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        row.fail(f"a field of its doc is missing or damaged ({error!r})")
    if reading.has_earlier_recall and question.values.get(RECALL) is not None:
        prompt = logged_prompt(row)
        question.values[RECALL] = format_3.todays_recall(question, prompt, reading.setup.trim)
    is_counted = (
        reading.has_todays_rules or CUT_OFF in question.values or reading.setup.think_end_token
    )
    if not is_counted and (end := opened_by(logged_prompt(row))):
        question.values[CUT_OFF] = float(bool(question.reply) and end not in question.reply)


def _lenient_value(scoring: Scoring, question: Question) -> Any:
    assert scoring.metric and scoring.lenient_answer
    answer, strict = scoring.lenient_answer(question.reply), scoring.metric.name
    # Most answers are plain, and then score as logged, unless the formula has changed since.
    if answer == question.answer and strict in question.values and not scoring.version:
        return question.values[strict]
    return scoring.metric.value(question.doc, answer)


def logged_reply(row: Record) -> str:
    replies = row.get("filtered_resps", list, "a list")
    if len(replies) != 1:
        row.fail(f"'filtered_resps' holds {len(replies)} replies, not 1")
    first = next(iter(replies[0]), "") if isinstance(replies[0], list) else replies[0]  # of repeats
    if isinstance(first, str):
        return first
    return Record({"filtered_resps": first}, row.where).reply("filtered_resps")


def logged_record(row: Record, text: str, may_hide_failures: bool = False) -> Reply:
    if DOC_KEY not in row.child("doc").fields:
        return format_3.reply(row.fields, text, may_hide_failures)
    return Reply.restored(row.child("doc").child(DOC_KEY).fields, text)


def _chosen_answer(row: Record, choices: list[str]) -> str:
    try:
        scores = [float(choice[0]) for choice in row.get("filtered_resps", list, "a list")]
        return max(zip(scores, choices, strict=True), key=lambda pair: pair[0])[1]
    except (TypeError, ValueError, LookupError):
        row.fail(f"'filtered_resps' does not hold the log-likelihoods of {' and '.join(choices)}")


def logged_prompt(row: Record) -> str:
    """Empty for a run that was made outside."""
    if "arguments" not in row.fields:
        return ""
    try:
        arguments = row.fields["arguments"]
        prompt = (
            arguments["gen_args_0"]["arg_0"] if isinstance(arguments, dict) else arguments[0][0]
        )
        if isinstance(prompt, str):
            return prompt
        messages = json.loads(prompt[0]) if isinstance(prompt[0], str) else prompt  # a chat API's
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)
    except (TypeError, ValueError, LookupError):
        row.fail("'arguments' does not hold a prompt")
