"""QASPER papers become docs: one per extractive question, with one of three contexts."""

from collections.abc import Callable, Iterable
from typing import Any

from .data.papers import Annotation, Paper, Question

Doc = dict[str, Any]


def cut_at_evidence(papers: Iterable[Paper]) -> list[Doc]:
    """OpenCompass's `qaspercut`: the paper from its first gold evidence on."""
    return _docs(papers, paper_text, find_cut)


def whole_paper(papers: Iterable[Paper]) -> list[Doc]:
    """OpenCompass's `qasper`."""
    return _docs(papers, paper_text, _no_cut)


def abstract_only(papers: Iterable[Paper]) -> list[Doc]:
    """The context of lm-eval's `qasper`."""
    return _docs(papers, lambda p: f"TITLE: {p['title']}\nABSTRACT: {p['abstract']}", _no_cut)


def paper_text(paper: Paper) -> str:
    return "\n".join(
        section["name"] + "\n" + "\n".join(section["paragraphs"]) + "\n"
        for section in paper["sections"]
    )


def find_cut(text: str, question: Question) -> tuple[int, str]:
    """The offset at which the context starts, and the reason for it."""
    positions = [
        text.find(evidence)
        for annotation in question["annotations"]
        for evidence in annotation["evidence"]
    ]
    if not positions:
        return 0, "no_evidence"
    if -1 in positions:  # OpenCompass falls back to 0 if any one string is absent
        return 0, "evidence_not_found"
    offset = min(positions)
    return offset, "first_evidence" if offset else "evidence_at_start"


def annotator_answers(question: Question) -> list[str]:
    """The references of the authors' Answer-F1: one per annotator, of any answer type."""
    return [answer for each in question["annotations"] if (answer := _answer_of(each))]


def _answer_of(annotation: Annotation) -> str:
    if annotation["unanswerable"]:
        return "Unanswerable"
    return (
        ", ".join(annotation["extractive_spans"])
        or annotation["free_form_answer"]
        or {True: "Yes", False: "No", None: ""}[annotation["yes_no"]]
    )


def _no_cut(text: str, question: Question) -> tuple[int, str]:
    return 0, "task_does_not_cut"


def _docs(
    papers: Iterable[Paper],
    text_of: Callable[[Paper], str],
    cut: Callable[[str, Question], tuple[int, str]],
) -> list[Doc]:
    docs = []
    for paper in papers:
        text = text_of(paper)
        for question in paper["questions"]:
            spans = [span for each in question["annotations"] for span in each["extractive_spans"]]
            if not spans:
                continue
            offset, reason = cut(text, question)
            docs.append(
                {
                    "id": question["id"],
                    "paper_id": paper["id"],
                    "title": paper["title"],
                    "question": question["question"],
                    "answers": spans,
                    "annotator_answers": annotator_answers(question),
                    "cut_offset": offset,
                    "cut_reason": reason,
                    "context": text[offset:],
                }
            )
    return docs
