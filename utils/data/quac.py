"""Parse QuAC's dialogues, from the official layout or the Hub's."""

from typing import Any, TypedDict

from .fields import Record, numbered, require_unique, rows_of

_DIALOGUE_FIELDS = {"paragraphs", "dialogue_id", "turn_ids"}


class Turn(TypedDict):
    id: str
    question: str
    given_answer: str  # `orig_answer`: what the questioner saw, and what history shows
    references: list[str]


class Dialogue(TypedDict):
    id: str
    title: str
    background: str
    section_title: str
    passage: str
    turns: list[Turn]


def parse_dialogues(values: list[Any], name: str) -> list[Dialogue]:
    first, dialogues = values[0] if len(values) == 1 else None, []
    if isinstance(first, dict) and not _DIALOGUE_FIELDS & first.keys():
        values = [Record(first, name).get("data", list, "a list of dialogues")]
    for entry in numbered(rows_of(values), f"{name}: dialogue"):
        if {"dialogue_id", "turn_ids"} & entry.fields.keys():
            dialogues.append(_from_hub(entry))
        else:
            dialogues += [_official(entry, body) for body in entry.children("paragraphs", "part")]
    require_unique((dialogue["id"] for dialogue in dialogues), "dialogue", name)
    require_unique((turn["id"] for d in dialogues for turn in d["turns"]), "question", name)
    return dialogues


def _official(entry: Record, body: Record) -> Dialogue:
    identifier, turns = body.identify("id"), []
    for turn in body.children("qas", "question"):
        key, given = turn.identify("id"), turn.child("orig_answer").text("text")
        references = [answer.text("text") for answer in turn.children("answers", "answer")]
        turns.append(_turn(turn, key, given, references))
    return _dialogue(entry, identifier, entry.optional_text("title"), body.text("context"), turns)


def _from_hub(row: Record) -> Dialogue:
    identifier, turns = row.identify("dialogue_id"), []
    columns: dict[str, list[Any]] = {
        "turn_ids": row.texts("turn_ids"),
        "question": row.texts("questions"),
        "orig_answers": row.children("orig_answers", "orig_answer", ["texts"]),
        "answers": row.children("answers", "answer", ["texts"]),
    }
    for turn in row.zipped("question", columns):
        key, given = turn.identify("turn_ids"), turn.fields["orig_answers"].text("texts")
        turns.append(_turn(turn, key, given, turn.fields["answers"].texts("texts")))
    title = row.optional_text("wikipedia_page_title")
    return _dialogue(row, identifier, title, row.text("context"), turns)


def _turn(turn: Record, key: str, given: str, references: list[str]) -> Turn:
    if not references:
        turn.fail("'answers' is empty, so the question cannot be scored")
    return Turn(id=key, question=turn.text("question"), given_answer=given, references=references)


def _dialogue(entry: Record, key: str, title: str, context: str, turns: list[Turn]) -> Dialogue:
    return Dialogue(
        id=key,
        title=title,
        background=entry.optional_text("background"),
        section_title=entry.optional_text("section_title"),
        passage=context.removesuffix(" CANNOTANSWER"),
        turns=turns,
    )
