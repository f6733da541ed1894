"""Parse QuAC's dialogues, from the official layout or that of the Hugging Face Hub.

The official file has SQuAD's layout: {"data": [{"title": ..., "paragraphs": [...]}]}. Each of an
entry's "paragraphs" is one dialogue: a passage, and the questions that were asked about it. The
Hub has a flat row for each dialogue, with its turns in parallel lists.
"""

from collections.abc import Sequence
from typing import TypedDict

from .fields import Json, Record, numbered, only_object, require_unique, rows_of

_HUB_FIELDS = {"dialogue_id", "turn_ids"}
# An object with any of these keys is a single entry or row, and not the wrapper {"data": [...]}.
_DIALOGUE_FIELDS = {"paragraphs", *_HUB_FIELDS}


class Turn(TypedDict):
    """One question of a dialogue, with its answers."""

    id: str
    question: str
    given_answer: str  # QuAC's `orig_answer`: what the questioner saw, and what history shows
    references: list[str]  # the answers that a reply is scored against


class Dialogue(TypedDict):
    """A section of a Wikipedia article, and the questions that were asked about it, in order."""

    id: str
    title: str
    background: str
    section_title: str
    passage: str
    turns: list[Turn]


def parse_dialogues(values: list[Json], name: str) -> list[Dialogue]:
    """Return the dialogues in the JSON values of the file called `name`."""
    dialogues = []
    for entry in _entries(values, name):
        if entry.fields.keys() & _HUB_FIELDS:
            dialogues.append(_hub_dialogue(entry))
        else:
            for paragraph in entry.children("paragraphs", "part"):
                dialogues.append(_official_dialogue(entry, paragraph))

    dialogue_ids = [dialogue["id"] for dialogue in dialogues]
    require_unique(dialogue_ids, "dialogue", name)
    question_ids = [turn["id"] for dialogue in dialogues for turn in dialogue["turns"]]
    require_unique(question_ids, "question", name)
    return dialogues


def _entries(values: list[Json], name: str) -> list[Record]:
    """Return the entries under the official file's "data", or else the file's rows."""
    whole_file = only_object(values)
    if whole_file is not None and _DIALOGUE_FIELDS.isdisjoint(whole_file):
        rows = Record(whole_file, name).get("data", list, "a list of dialogues")
    else:
        rows = rows_of(values)
    return numbered(rows, f"{name}: dialogue")


def _official_dialogue(entry: Record, paragraph: Record) -> Dialogue:
    """Parse one of an entry's "paragraphs". The titles and the background are the entry's."""
    dialogue_id = paragraph.identify("id")
    turns = []
    for turn in paragraph.children("qas", "question"):
        turn_id = turn.identify("id")
        given_answer = turn.child("orig_answer").text("text")
        references = [answer.text("text") for answer in turn.children("answers", "answer")]
        turns.append(_turn(turn, turn_id, given_answer, references))
    title = entry.optional_text("title")
    return _dialogue(entry, dialogue_id, title, paragraph.text("context"), turns)


def _hub_dialogue(row: Record) -> Dialogue:
    dialogue_id = row.identify("dialogue_id")
    # Each of these lists has one item for each turn.
    columns: dict[str, Sequence[object]] = {
        "turn_ids": row.texts("turn_ids"),
        "question": row.texts("questions"),
        "orig_answers": row.children("orig_answers", "orig_answer", columns=["texts"]),
        "answers": row.children("answers", "answer", columns=["texts"]),
    }
    turns = []
    for turn in row.zipped("question", columns):
        turn_id = turn.identify("turn_ids")
        orig_answer: Record = turn.fields["orig_answers"]
        answers: Record = turn.fields["answers"]
        turns.append(_turn(turn, turn_id, orig_answer.text("texts"), answers.texts("texts")))
    title = row.optional_text("wikipedia_page_title")
    return _dialogue(row, dialogue_id, title, row.text("context"), turns)


def _turn(turn: Record, turn_id: str, given_answer: str, references: list[str]) -> Turn:
    """Finish a turn of either layout. The arguments are what the layouts store differently."""
    if not references:
        turn.fail("'answers' is empty, so the question cannot be scored")
    return Turn(
        id=turn_id,
        question=turn.text("question"),
        given_answer=given_answer,
        references=references,
    )


def _dialogue(
    entry: Record, dialogue_id: str, title: str, context: str, turns: list[Turn]
) -> Dialogue:
    """Finish a dialogue of either layout. The arguments are what the layouts store differently."""
    return Dialogue(
        id=dialogue_id,
        title=title,
        background=entry.optional_text("background"),
        section_title=entry.optional_text("section_title"),
        # QuAC appends this word to every passage, so that "no answer" is a span like any other.
        passage=context.removesuffix(" CANNOTANSWER"),
        turns=turns,
    )
