"""Parse QASPER's papers, from the official layout or the Hub's."""

from typing import Any, TypedDict

from .fields import Record, numbered, require_unique, rows_of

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
