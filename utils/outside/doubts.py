"""Warnings that saved replies may not be what they are scored as."""

from collections.abc import Iterator

from ..harness.task import SeekqaTask
from ..protocols.scoring import Doc
from ..run.prompts import with_last_turns
from ..saved.files import logged_prompt
from .matching import Answered
from .reply_files import Kind

_PLACE_OF_CONTEXT = "\0"


def doubts_about(task: SeekqaTask, answered: list[Answered], made_for: str | None) -> Iterator[str]:
    """Warnings that the replies may be another task's, or in another order.

    `made_for` is the task that their file is named after, if it is a samples file. Tasks share
    question ids, so only that name, the docs and the prompts can tell them apart.
    """
    name = task.task_name
    if made_for not in (None, name):
        yield f"These are {made_for}'s replies scored as {name}, not a {name} score."
    else:
        foreign = sum(_is_sample_of_another_task(task, item) for item in answered)
        if foreign:
            yield (
                f"{foreign} of {len(answered)} samples were logged with other docs or prompts than "
                f"{name}'s. These are another task's replies scored as {name}, not a {name} score."
            )
    replies = [item.given for item in answered]
    if any(reply.id is None and reply.row.fields.get("gold") is None for reply in replies):
        yield (
            "These replies have neither ids nor gold answers, so they were matched by position and "
            "their order could not be checked."
        )


def _is_sample_of_another_task(task: SeekqaTask, answered: Answered) -> bool:
    """Whether the row is an lm-eval sample whose doc or prompt this task would not have made."""
    row = answered.given.row
    if answered.given.kind is not Kind.SAMPLE or "arguments" not in row.fields:
        return False
    logged = row.fields["doc"]
    doc = _with_logged_settings(task, answered.doc, logged)
    for key in (doc.keys() & logged.keys()) - {"stop_seed"}:
        if doc[key] != logged[key]:
            return True
    # The window may have trimmed the context, and examples or a template may surround the text.
    text = task.doc_to_text(doc | {"context": _PLACE_OF_CONTEXT})
    prompt = logged_prompt(row)
    return any(part.strip() not in prompt for part in text.split(_PLACE_OF_CONTEXT))


def _with_logged_settings(task: SeekqaTask, doc: Doc, logged: Doc) -> Doc:
    """The task's doc, with each change that a run's settings may have made to the logged one."""
    if task.setup.own_history:
        doc = doc | {"history": logged.get("history", [])}
    elif "history" in doc and "history" in logged:
        doc = with_last_turns(doc, len(logged["history"]))
    # A budget keeps only a start of the context, and the `context` setting replaces it.
    if task.description.takes_context or doc["context"].startswith(logged.get("context", "")):
        doc = doc | {"context": logged.get("context")}
    if logged.get("original_question"):
        doc = doc | {"question": logged["question"]}
    return doc
