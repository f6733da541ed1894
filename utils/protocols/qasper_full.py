"""The QASPER authors' Answer-F1: every question, on the whole paper."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, filterfalse

from ..data.qasper import Paper
from ..metrics.answer import first_line
from ..metrics.formulas import squad_tokens, token_f1
from ..metrics.lenient import is_settled, lenient_answer
from . import qasper
from .contexts import evidence_recall as evidence_recall  # hooks.py takes it from here
from .contexts import whole_paper
from .evidence import EVIDENCE_F1, best_evidence_f1, evidence_references
from .qasper import ANSWER_F1, UNANSWERABLE
from .scoring import Doc, Scores, scorer

_lenient_answer = partial(lenient_answer, abstention=UNANSWERABLE)
_TYPES = ("extractive", "abstractive", "boolean", "unanswerable")


def every_question(papers: Iterable[Paper]) -> list[Doc]:
    docs = []
    for paper in papers:
        context = whole_paper(paper)
        is_passage = set(qasper.passages(paper)).__contains__
        groups = qasper.group_fields(paper)
        for question in paper["questions"]:
            doc = qasper.annotated_doc(paper, question) | groups[question["id"]]
            doc["spans"] = qasper.extractive_spans(question)
            given = [annotation["evidence"] for annotation in question["annotations"]]
            doc["evidence"] = [list(filter(is_passage, texts)) for texts in given]
            # These are mostly tables and figures.
            doc["other_evidence"] = list(filterfalse(is_passage, dict.fromkeys(chain(*given))))
            doc["evidence_references"] = evidence_references(question)
            doc["context"] = context
            docs.append(doc)
    return docs


def span_visible(doc: Doc, shown: str) -> float | None:
    return float(any(span and span in shown for span in doc["spans"])) if doc["spans"] else None


def _scores(doc: Doc, answer: str, reply: str) -> Scores:
    tokens = squad_tokens(answer)
    scores = [token_f1(tokens, squad_tokens(reference)) for reference in doc["annotator_answers"]]
    best = max(scores)
    best_type = doc["answer_types"][scores.index(best)]
    return {
        "answer_f1": best,
        **{f"answer_f1_{kind}": best if kind == best_type else None for kind in _TYPES},
        "answer_f1_lenient": ANSWER_F1.lenient_value(doc, _lenient_answer(reply)),
    }


def _score_whole_answer(doc: Doc, answer: str) -> Scores:
    return _scores(doc, answer, answer.replace("\n", " "))


def _score_evidence(doc: Doc, predicted: list[str]) -> Scores:
    if "evidence_references" not in doc:  # as in a variant's own docs
        return {}
    return {EVIDENCE_F1: best_evidence_f1(doc["evidence_references"], predicted)}


@scorer(
    answer=first_line,
    is_settled=is_settled,
    metric=ANSWER_F1,
    common_metric=ANSWER_F1,
    lenient_answer=_lenient_answer,
    abstention=UNANSWERABLE,
    gold_spans=lambda doc: doc.get("spans", []),
    evidence=lambda doc: [*chain(*doc.get("evidence", []), doc.get("other_evidence", []))],
    score_whole_answer=_score_whole_answer,
    score_evidence=_score_evidence,
)
def score_qasper_full(doc: Doc, replies: Sequence[str]) -> Scores:
    return _scores(doc, first_line(replies[0]), replies[0])
