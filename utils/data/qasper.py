"""Parse QASPER's papers, from the official layout or that of the Hugging Face Hub.

The official file is one JSON object that maps each paper's id to the paper. The Hub has a row for
each paper, with the id in a field, and stores each list of objects as parallel lists.
"""

from collections.abc import Callable
from typing import TypedDict

from .fields import Json, Record, numbered, only_object, require_unique, rows_of

# An object with any of these keys is a single paper, and not a mapping from ids to papers.
_PAPER_FIELDS = {"title", "abstract", "full_text", "qas"}


class Annotation(TypedDict):
    """One annotator's answer to a question, with the paragraphs that support it."""

    unanswerable: bool
    extractive_spans: list[str]
    yes_no: bool | None
    free_form_answer: str
    evidence: list[str]


class Question(TypedDict):
    """A question about a paper, with each annotator's answer."""

    id: str
    question: str
    annotations: list[Annotation]


class Section(TypedDict):
    """A section of a paper. Its name is empty if it has no heading."""

    name: str
    paragraphs: list[str]


class Paper(TypedDict):
    """A paper's text, and the questions about it."""

    id: str
    title: str
    abstract: str
    sections: list[Section]
    questions: list[Question]


class CaptionedPaper(Paper):
    """A paper with the captions of its figures and tables."""

    captions: list[str]


def parse_papers(values: list[Json], name: str) -> list[Paper]:
    """Return the papers in the JSON values of the file called `name`."""
    return _parse_file(values, name, _paper)


def parse_captioned_papers(values: list[Json], name: str) -> list[Paper]:
    """Return the papers as `parse_papers` does, but each as a `CaptionedPaper`."""
    return _parse_file(values, name, _captioned_paper)


def _parse_file(
    values: list[Json], name: str, parse_paper: Callable[[str, Record], Paper]
) -> list[Paper]:
    """Call `parse_paper` with the id and the record of each paper, in either layout."""
    papers = []
    whole_file = only_object(values)
    if whole_file is not None and _PAPER_FIELDS.isdisjoint(whole_file):
        for paper_id, fields in whole_file.items():
            record = Record(fields, f"{name}: paper {paper_id!r}")
            papers.append(parse_paper(paper_id, record))
    else:
        for record in numbered(rows_of(values), f"{name}: paper"):
            papers.append(parse_paper(record.identify("id"), record))

    paper_ids = [paper["id"] for paper in papers]
    require_unique(paper_ids, "paper", name)
    question_ids = [question["id"] for paper in papers for question in paper["questions"]]
    require_unique(question_ids, "question", name)
    return papers


def _paper(paper_id: str, paper: Record) -> Paper:
    sections = paper.children("full_text", "section", columns=["section_name", "paragraphs"])
    questions = paper.children("qas", "question", columns=["question_id", "question", "answers"])
    return Paper(
        id=paper_id,
        title=paper.text("title"),
        abstract=paper.text("abstract"),
        sections=[_section(section) for section in sections],
        questions=[_question(question) for question in questions],
    )


def _captioned_paper(paper_id: str, paper: Record) -> CaptionedPaper:
    figures = []
    if paper.fields.get("figures_and_tables"):
        figures = paper.children("figures_and_tables", "figure", columns=["caption"])
    return {
        **_paper(paper_id, paper),
        "captions": [figure.text("caption") for figure in figures],
    }


def _section(section: Record) -> Section:
    # The name may be null, but the field must be there. A file that keeps its headings under
    # another key would otherwise give prompts without headings, and no one would notice.
    section.get("section_name", object, "text")
    return Section(
        name=section.optional_text("section_name"),
        paragraphs=section.texts("paragraphs"),
    )


def _question(question: Record) -> Question:
    return Question(
        id=question.identify("question_id"),
        question=question.text("question"),
        annotations=[
            _annotation(annotation.child("answer"))
            for annotation in question.children("answers", "annotation", columns=["answer"])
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
