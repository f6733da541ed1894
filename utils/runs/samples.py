"""One line of an lm-eval samples file, reduced to what the commands need."""

import json
from dataclasses import dataclass
from typing import Any

from ..data.fields import Record
from ..description import Description
from ..protocols.scoring import Doc


@dataclass(frozen=True)
class Sample:
    number: int  # the doc's place in its task
    doc: Doc
    context: str
    prompt: str  # empty unless the run keeps its text
    reply: str
    answer: str
    target: str
    logged: dict[str, Any]  # each metric's value


def parse_sample(
    description: Description, row: Record, passages: dict[str, str], keeps_text: bool
) -> Sample:
    """`passages` keeps one copy of each, since the questions on one passage all repeat it."""
    doc = row.child("doc")
    own = ("answer", "abstract") if description.per_annotation else ("id", "context")
    doc.fields = {"title": "", "question": ""} | doc.fields  # a user's docs may do without
    for name in ("title", "question", *own):
        doc.get(name, str, "text")
    doc.get(description.cluster, str | int, "text")
    if not description.per_annotation:
        doc.get("answers", list, "a list")
    context = doc.fields[own[1]]
    dropped = {own[1], "background"} if keeps_text else {own[1], "background", "history"}

    names = row.fields.get("metrics") or description.averaged
    logged = {name: row.fields[name] for name in names if name in row.fields}
    for name in logged.keys() & {*description.averaged, "trimmed"}:
        if not isinstance(logged[name], int | float | None):
            row.fail(f"the field {name!r} must be a number, but is {logged[name]!r}")
    reply = _chosen_answer(row, description.choices) if description.choices else logged_reply(row)
    return Sample(
        number=row.fields.get("doc_id", 0),
        doc={key: value for key, value in doc.fields.items() if key not in dropped},
        context=passages.setdefault(context, context),
        prompt=logged_prompt(row) if keeps_text else "",
        reply=reply,
        answer=description.scoring.answer(reply),
        target=str(row.fields.get("target")),
        logged=logged,
    )


def logged_reply(row: Record) -> str:
    replies = row.get("filtered_resps", list, "a list")
    if len(replies) != 1:
        row.fail(f"'filtered_resps' holds {len(replies)} replies, not 1")
    first = next(iter(replies[0]), "") if isinstance(replies[0], list) else replies[0]  # of repeats
    return Record({"filtered_resps": first}, row.where).reply("filtered_resps")


def _chosen_answer(row: Record, choices: list[str]) -> str:
    try:
        scores = [float(choice[0]) for choice in row.get("filtered_resps", list, "a list")]
        return max(zip(scores, choices, strict=True), key=lambda each: each[0])[1]
    except (TypeError, ValueError, LookupError):
        row.fail(f"'filtered_resps' does not hold the log-likelihoods of {' and '.join(choices)}")


def logged_prompt(row: Record) -> str:
    try:
        arguments = row.fields["arguments"]
        prompt = (
            arguments["gen_args_0"]["arg_0"] if isinstance(arguments, dict) else arguments[0][0]
        )
        if isinstance(prompt, str):
            return prompt
        messages = json.loads(prompt[0]) if isinstance(prompt[0], str) else prompt  # a chat API's
        return "\n\n".join(f"[{each['role']}]\n{each['content']}" for each in messages)
    except (TypeError, ValueError, LookupError):
        row.fail("'arguments' does not hold a prompt")
