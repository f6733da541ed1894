"""OpenCompass's protocol: QASPER's extractive questions, with one of three contexts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ..data.qasper import Paper, Question
from ..metrics.answer import first_line
from ..metrics.formulas import NO_ANSWER, best_f1, exact_match, opencompass_acc, triviaqa_tokens
from ..metrics.lenient import is_settled, lenient_answer
from .qasper import (
    ANSWER_F1,
    extractive_spans,
    group_fields,
    paper_text,
    question_doc,
    title_and_abstract,
)
from .scoring import Doc, Metric, Scores, scorer

_F1 = Metric("f1", lambda doc, answer: best_f1(answer, doc["answers"], triviaqa_tokens))
_lenient_answer = partial(lenient_answer, abstention=NO_ANSWER)
_NOT_CUT = "task_does_not_cut"
_WHY_CUT = {
    "first_evidence": "The protocol starts the context at the first gold evidence, and so leaves "
    "out the paper's first {cut_offset} characters.",
    "evidence_at_start": "The protocol cut nothing, since the paper starts with the evidence.",
    "no_evidence": "The protocol cut nothing: the question has no gold evidence to cut at.",
    "evidence_not_found": "The protocol cut nothing: some gold evidence is not in its text. That "
    "is usually a table or figure.",
}


def cut_at_evidence(papers: Iterable[Paper]) -> list[Doc]:
    """OpenCompass's `qaspercut`: the paper from its first gold evidence on."""
    return _docs(papers, paper_text, find_cut)


def whole_paper(papers: Iterable[Paper]) -> list[Doc]:
    """OpenCompass's `qasper`."""
    return _docs(papers, paper_text, _no_cut)


def abstract_only(papers: Iterable[Paper]) -> list[Doc]:
    """The context of lm-eval's `qasper`."""
    return _docs(papers, title_and_abstract, _no_cut)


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


def _no_cut(text: str, question: Question) -> tuple[int, str]:
    return 0, _NOT_CUT


def _docs(
    papers: Iterable[Paper],
    text_of: Callable[[Paper], str],
    cut: Callable[[str, Question], tuple[int, str]],
) -> list[Doc]:
    docs = []
    for paper in papers:
        text, groups = text_of(paper), group_fields(paper)
        for question in paper["questions"]:
            if not (spans := extractive_spans(question)):
                continue
            offset, reason = cut(text, question)
            cut_fields = {"cut_offset": offset, "cut_reason": reason, "context": text[offset:]}
            docs.append(question_doc(paper, question, spans) | groups[question["id"]] | cut_fields)
    return docs


def answer_visible(doc: Doc, shown: str) -> float:
    return float(any(span and span in shown for span in doc["answers"]))


def _groups(doc: Doc) -> Iterator[str]:
    if (reason := doc.get("cut_reason", _NOT_CUT)) != _NOT_CUT:
        yield "cut at the evidence" if reason == "first_evidence" else "whole paper"
    yield "one span" if len(set(doc["answers"])) == 1 else "several spans"


@scorer(
    answer=first_line,
    is_settled=is_settled,
    metric=_F1,
    common_metric=ANSWER_F1,
    lenient_answer=_lenient_answer,
    abstention=NO_ANSWER,
    why_cut=lambda doc: _WHY_CUT.get(doc.get("cut_reason", ""), "").format_map(doc) or None,
    groups=_groups,
)
def score_qasper(doc: Doc, replies: Sequence[str]) -> Scores:
    answer = first_line(replies[0])
    return {
        "f1": _F1.score(doc, answer),
        "em": exact_match(answer, doc["answers"], triviaqa_tokens),
        "opencompass_acc": opencompass_acc(replies[0], doc["answers"]),
        "f1_lenient": _F1.lenient_value(doc, _lenient_answer(replies[0])),
    }
