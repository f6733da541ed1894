"""The QASPER authors' Answer-F1: every question, on the whole paper."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, filterfalse

from ..data.fields import Record
from ..data.qasper import Paper
from ..metrics.answer import first_line
from ..metrics.formulas import squad_tokens, token_f1
from ..metrics.lenient import is_settled, lenient_answer
from . import qasper
from .contexts import evidence_recall as evidence_recall  # hooks.py takes it from here
from .contexts import whole_paper
from .qasper import ANSWER_F1, UNANSWERABLE
from .scoring import Doc, Scores, scorer

_lenient_answer = partial(lenient_answer, abstention=UNANSWERABLE)
_TYPES = ("extractive", "abstractive", "boolean", "unanswerable")


def every_question(papers: Iterable[Paper]) -> list[Doc]:
    docs = []
    for paper in papers:
        context, is_passage = whole_paper(paper), set(qasper.passages(paper)).__contains__
        groups = qasper.group_fields(paper)
        for question in paper["questions"]:
            doc = qasper.annotated_doc(paper, question) | groups[question["id"]]
            doc["spans"] = qasper.extractive_spans(question)
            evidence = [[*filter(is_passage, one["evidence"])] for one in question["annotations"]]
            given = (text for one in question["annotations"] for text in one["evidence"])
            others = [*filterfalse(is_passage, dict.fromkeys(given))]  # mostly tables and figures
            docs.append(doc | {"evidence": evidence, "other_evidence": others, "context": context})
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


def _score_prediction(doc: Doc, prediction: Record) -> Scores:
    answer = prediction.reply("predicted_answer")
    return _scores(doc, answer, answer.replace("\n", " "))


@scorer(
    answer=first_line,
    is_settled=is_settled,
    metric=ANSWER_F1,
    common_metric=ANSWER_F1,
    lenient_answer=_lenient_answer,
    abstention=UNANSWERABLE,
    gold_spans=lambda doc: doc.get("spans", []),
    evidence=lambda doc: [*chain(*doc.get("evidence", []), doc.get("other_evidence", []))],
    score_prediction=_score_prediction,
)
def score_qasper_full(doc: Doc, replies: Sequence[str]) -> Scores:
    return _scores(doc, first_line(replies[0]), replies[0])
