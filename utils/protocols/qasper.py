"""What the QASPER protocols share: a paper's text, and the authors' references."""

from collections.abc import Iterable
from urllib.parse import quote

from ..data.qasper import Annotation, Paper, Question
from ..messages import SeekqaError
from ..metrics.formulas import best_f1, squad_tokens
from .scoring import Doc, Metric, each_against_the_others

UNANSWERABLE = "Unanswerable"


def _answer_f1(doc: Doc, answer: str) -> float:
    return best_f1(answer, doc["annotator_answers"], squad_tokens)


_HUMAN = each_against_the_others("annotator_answers", _answer_f1)
ANSWER_F1 = Metric(
    "answer_f1", _answer_f1, references="annotator_answers", human=_HUMAN, abstention=UNANSWERABLE
)


def title_and_abstract(paper: Paper) -> str:
    return f"TITLE: {paper['title']}\nABSTRACT: {paper['abstract']}"


def paper_text(paper: Paper) -> str:
    return "\n".join(
        section["name"] + "\n" + "\n".join(section["paragraphs"]) + "\n"
        for section in paper["sections"]
    )


def passages(paper: Paper) -> list[str]:
    """The paragraphs that are not blank."""
    return [text for section in paper["sections"] for text in section["paragraphs"] if text.strip()]


def passage_ids(paper: Paper) -> list[str]:
    """One for each of `passages`. They have no white space, as TREC's formats require."""
    return [f"{quote(paper['id'])}-p{place}" for place in range(len(passages(paper)))]


def passages_by_id(papers: Iterable[Paper]) -> dict[str, str]:
    pairs = (zip(passage_ids(paper), passages(paper), strict=True) for paper in papers)
    return {key: text for own in pairs for key, text in own}


def extractive_spans(question: Question) -> list[str]:
    return [
        span for annotation in question["annotations"] for span in annotation["extractive_spans"]
    ]


def annotator_answers(question: Question) -> list[str]:
    """The references of the authors' Answer-F1: one per annotator, of any answer type."""
    return [answer for answer, _ in map(_typed_answer, question["annotations"]) if answer]


def annotated_doc(paper: Paper, question: Question) -> Doc:
    """The start of a doc for the authors' metrics, which refuse an annotation without an answer."""
    typed = [_typed_answer(annotation) for annotation in question["annotations"]]
    if not typed or not all(answer for answer, _ in typed):
        raise SeekqaError(
            f"paper {paper['id']!r}: question {question['id']!r} has no annotation, or one with no "
            "answer of any kind. Set its unanswerable, yes_no or free_form_answer, or remove it."
        )
    return question_doc(paper, question, annotator_answers(question))


def question_doc(paper: Paper, question: Question, answers: list[str]) -> Doc:
    return {
        "id": question["id"],
        "paper_id": paper["id"],
        "title": paper["title"],
        "question": question["question"],
        "answers": answers,
        "annotator_answers": annotator_answers(question),
    }


def group_fields(paper: Paper) -> dict[str, Doc]:
    """By question id, the doc fields that tell which groups a question is in."""
    text, paragraphs, fields = paper_text(paper), set(passages(paper)), {}
    words = len(text.split())
    for question in paper["questions"]:
        annotations = question["annotations"]
        evidence = {quoted for one in annotations for quoted in one["evidence"]}
        found = [*map(text.find, evidence & paragraphs)]
        fields[question["id"]] = {
            "answer_types": [kind for answer, kind in map(_typed_answer, annotations) if answer],
            "paper_words": words,
            "evidence_start": min(found) / len(text) if found else None,
        }
    return fields


def _typed_answer(annotation: Annotation) -> tuple[str, str]:
    """The first kind of answer that the annotation has. Its text is empty if there is none."""
    if annotation["unanswerable"]:
        return UNANSWERABLE, "unanswerable"
    if spans := ", ".join(annotation["extractive_spans"]):
        return spans, "extractive"
    if annotation["free_form_answer"]:
        return annotation["free_form_answer"], "abstractive"
    return {True: "Yes", False: "No", None: ""}[annotation["yes_no"]], "boolean"
