"""QASPER's papers and QuAC's dialogues as records, from the official layouts or the Hub's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

from ..messages import SeekqaError
from .fields import Record, numbered, require_unique, rows_of
from .official import OFFICIAL_FILES, OfficialFile

_PAPER_FIELDS = {"title", "abstract", "full_text", "qas"}


class Annotation(TypedDict):
    unanswerable: bool
    extractive_spans: list[str]
    yes_no: bool | None
    free_form_answer: str
    evidence: list[str]


class Question(TypedDict):
    id: str
    question: str
    annotations: list[Annotation]


class Section(TypedDict):
    name: str
    paragraphs: list[str]


class Paper(TypedDict):
    id: str
    title: str
    abstract: str
    sections: list[Section]
    questions: list[Question]


class CaptionedPaper(Paper):
    captions: list[str]


def parse_papers(values: list[Any], name: str, captions: bool = False) -> list[Paper]:
    read = _captioned_paper if captions else _paper
    first = values[0] if len(values) == 1 else None
    if isinstance(first, dict) and not _PAPER_FIELDS & first.keys():  # official: keyed by id
        papers = [read(key, Record(row, f"{name}: paper {key!r}")) for key, row in first.items()]
    else:
        rows = numbered(rows_of(values), f"{name}: paper")
        papers = [read(row.identify("id"), row) for row in rows]
    require_unique((paper["id"] for paper in papers), "paper", name)
    require_unique((q["id"] for paper in papers for q in paper["questions"]), "question", name)
    return papers


def _paper(identifier: str, paper: Record) -> Paper:
    sections = paper.children("full_text", "section", ["section_name", "paragraphs"])
    questions = paper.children("qas", "question", ["question_id", "question", "answers"])
    return Paper(
        id=identifier,
        title=paper.text("title"),
        abstract=paper.text("abstract"),
        sections=[_section(section) for section in sections],
        questions=[_question(question) for question in questions],
    )


def _captioned_paper(identifier: str, paper: Record) -> Paper:
    key = "figures_and_tables"
    figures = paper.children(key, "figure", ["caption"]) if paper.fields.get(key) else []
    captioned: CaptionedPaper = {
        **_paper(identifier, paper),
        "captions": [figure.text("caption") for figure in figures],
    }
    return captioned


def _section(section: Record) -> Section:
    section.get("section_name", object, "text")  # may be null, but its absence changes prompts
    return Section(
        name=section.optional_text("section_name"), paragraphs=section.texts("paragraphs")
    )


def _question(question: Record) -> Question:
    return Question(
        id=question.identify("question_id"),
        question=question.text("question"),
        annotations=[
            _annotation(annotation.child("answer"))
            for annotation in question.children("answers", "annotation", ["answer"])
        ],
    )


def _annotation(answer: Record) -> Annotation:
    return Annotation(
        unanswerable=bool(answer.optional_flag("unanswerable")),
        extractive_spans=answer.texts("extractive_spans"),
        yes_no=answer.optional_flag("yes_no"),
        free_form_answer=answer.optional_text("free_form_answer"),
        evidence=answer.texts("evidence"),
    )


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


@dataclass(frozen=True)
class Corpus:
    name: str
    title: str
    unit: str  # what one record is
    parse: Callable[[list[Any], str], list[Any]]
    usual_folder: str | None = None  # where another program keeps the official files

    @property
    def files(self) -> dict[str, OfficialFile]:
        return {split: file for (name, split), file in OFFICIAL_FILES.items() if name == self.name}

    def file(self, split: str, setting: str = "split") -> OfficialFile:
        if split not in self.files:
            raise SeekqaError(
                f"{setting}={split}: {self.title} has no public split of that name. "
                f"Use one of: {', '.join(self.files)}."
            )
        return self.files[split]


QASPER = Corpus("qasper", "QASPER", "paper", parse_papers, "data/QASPER")
# Apart, so that captions count as data only for a task that shows them.
CAPTIONED_QASPER = replace(QASPER, parse=partial(parse_papers, captions=True))
QUAC = Corpus("quac", "QuAC", "dialogue", parse_dialogues)
CORPORA = {corpus.name: corpus for corpus in (QASPER, QUAC)}
