"""One line of an lm-eval samples file, reduced to what a comparison needs."""

import re
from dataclasses import dataclass
from typing import Any

from ..catalog import BUILTIN_TASKS, TASKS
from ..data.fields import Record
from ..metrics.answer import first_line

_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_WORDING: dict[str, type] = {"title": str, "question": str}
_DOC_FIELDS: dict[str, dict[str, type]] = {
    "builtin": {**_WORDING, "answer": str},
    "qaspercut": {
        **_WORDING,
        "id": str,
        "answers": list,
        "paper_id": str,
        "annotator_answers": list,
    },
    "quac": {
        **_WORDING,
        "id": str,
        "answers": list,
        "dialogue_id": str,
        "turn": int,
        "num_turns": int,
    },
}
_LOGGED = {"target", "trimmed", *(task.headline for task in TASKS.values())}


@dataclass(frozen=True)
class Sample:
    doc: dict[str, Any]  # without its context, which is most of a run's size
    first_sentence: str
    reply: str
    answer: str
    logged: dict[str, Any]  # the target, `trimmed` and the headline metric


def parse_sample(task: str, row: Record) -> Sample:
    doc = row.child("doc")
    for name, kind in _DOC_FIELDS[TASKS[task].family if task in TASKS else "builtin"].items():
        doc.get(name, kind, f"of type {kind.__name__}")
    if task in BUILTIN_TASKS:
        context = doc.text("abstract")
        reply = _chosen_answer(row) if task == "qasper_bool" else logged_reply(row)
        answer = first_line(reply)
    else:
        context = doc.get("context", str, "text")
        reply = logged_reply(row)
        answer = TASKS[task].answer_of(reply)
    for bulky in ("context", "history", "background"):
        doc.fields.pop(bulky, None)
    logged = {name: row.fields[name] for name in _LOGGED if name in row.fields}
    for name in logged.keys() - {"target"} if task in TASKS else ():
        if not isinstance(logged[name], int | float | None):
            row.fail(f"the field {name!r} must be a number, but is {logged[name]!r}")
    return Sample(doc.fields, _first_sentence(context), reply, answer, logged)


def logged_reply(row: Record) -> str:
    replies = row.texts("filtered_resps")
    if len(replies) != 1:
        row.fail(f"'filtered_resps' holds {len(replies)} replies, not 1")
    return replies[0]


def _chosen_answer(row: Record) -> str:
    try:
        no, yes = (float(choice[0]) for choice in row.get("filtered_resps", list, "a list"))
    except (TypeError, ValueError, LookupError):
        row.fail("'filtered_resps' does not hold the log-likelihoods of no and yes")
    return "Yes" if yes > no else "No"


def _first_sentence(context: str) -> str:
    context = context.lstrip()
    end = _SENTENCE_END.search(context)
    return context[: end.end()].rstrip() if end else context
