"""Find the question that each saved reply answers."""

import re
from dataclasses import dataclass, replace

from ..data.fields import require_unique
from ..protocols.scoring import Doc
from ..records.setting import whole_number
from .batch_requests import batch_id
from .reply_files import Kind, ReplyRow


@dataclass(frozen=True)
class Answered:
    """One of the task's questions, with its reply."""

    number: int  # its place among the task's docs
    doc: Doc
    given: ReplyRow


@dataclass(frozen=True)
class Matches:
    """How a file's replies fit a task's questions."""

    answered: list[Answered]  # in the task's order
    missing: list[str]  # the ids of the questions without a reply
    unknown: list[str]  # the ids of the replies without a question


def match_replies(
    replies: list[ReplyRow], docs: list[Doc], wanted_filter: str, where: str
) -> Matches:
    """Give each of the task's docs its reply, and list the ids that are left over on either side.

    `wanted_filter` is the task's first filter, and `where` is what errors call the replies.
    """
    replies = _with_own_ids(replies, docs)
    replies = _without_failed_tries(replies)
    replies = _of_one_filter(replies, wanted_filter)
    ids = [reply.id or _id_by_place(reply, docs) for reply in replies]
    require_unique(ids, "reply", where)

    by_id = dict(zip(ids, replies, strict=True))
    answered = []
    missing = []
    for number, doc in enumerate(docs):
        if doc["id"] in by_id:
            answered.append(Answered(number, doc, by_id.pop(doc["id"])))
        else:
            missing.append(doc["id"])
    if missing:
        _refuse_swallowed_rows(replies, set(missing))
    return Matches(answered, missing, unknown=list(by_id))


def _with_own_ids(replies: list[ReplyRow], docs: list[Doc]) -> list[ReplyRow]:
    """The replies with the task's ids, in place of those that the export made for a batch API."""
    own_ids = {batch_id(doc["id"]): doc["id"] for doc in docs}
    return [replace(reply, id=own_ids.get(reply.id or "", reply.id)) for reply in replies]


def _without_failed_tries(replies: list[ReplyRow]) -> list[ReplyRow]:
    """The replies without the failures of requests that were sent again and then worked."""
    kept = [reply for reply in replies if not reply.reply.error or reply.kind is Kind.SAMPLE]
    kept_ids = {reply.id for reply in kept}
    last_failures = {reply.id: reply for reply in replies if reply.id not in kept_ids}
    return [*kept, *last_failures.values()]


def _of_one_filter(replies: list[ReplyRow], wanted: str) -> list[ReplyRow]:
    """The replies of the wanted filter. A samples file repeats each question for every filter."""

    def filter_of(reply: ReplyRow) -> object:
        return reply.row.fields.get("filter") if reply.kind is Kind.SAMPLE else wanted

    filters = [filter_of(reply) for reply in replies]
    chosen = wanted if wanted in filters else filters[0]
    return [reply for reply in replies if filter_of(reply) == chosen]


def _id_by_place(reply: ReplyRow, docs: list[Doc]) -> str:
    """The id of the question at the row's `idx`, which is all that OpenCompass saves."""
    place = whole_number(f"{reply.row.where}: idx", reply.row.fields["idx"])
    if place not in range(len(docs)):
        return str(place)  # It is then listed among the unknown ids.
    doc = docs[place]
    if reply.row.fields.get("gold") not in (None, doc["answers"], str(doc["answers"])):
        reply.row.fail(
            f"it has other gold answers than the question in place {place}, {doc['id']!r}",
            "OpenCompass matches by position: give the --data that it ran on, and join the shards "
            "of a split run, numbering them through.",
        )
    return str(doc["id"])


def _refuse_swallowed_rows(replies: list[ReplyRow], missing_ids: set[str]) -> None:
    """Raise an error if a missing question's row stands inside a cell of another row.

    In a CSV, a quotation mark that opens a cell takes in the next rows, until it is closed.
    """
    for reply in replies:
        cells = [cell for cell in reply.row.fields.values() if isinstance(cell, str)]
        later_lines = "\n".join(cell.partition("\n")[2] for cell in cells)
        swallowed = missing_ids.intersection(re.split(r"[\r\n\t,;]", later_lines))
        if swallowed:
            reply.row.fail(
                f"a quotation mark opens a cell that takes in the row of {min(swallowed)!r}",
                "Write the file with a CSV library, or as JSON Lines.",
            )
