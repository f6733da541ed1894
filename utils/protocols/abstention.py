"""How well a system says that a question has no answer."""

from ..metrics.formulas import NO_ANSWER, is_unanswerable
from ..metrics.lenient import lenient_answer
from .qasper import UNANSWERABLE
from .quac_helm import NO_ANSWER_REFERENCES
from .scoring import Doc, Scoring

ABSTAINED = "abstained"
PRECISION = "abstention_precision"
RECALL = "abstention_recall"
ABSTENTION_METRICS = (ABSTAINED, PRECISION, RECALL)


def abstention_value(metric: str, scoring: Scoring, doc: Doc, reply: str) -> float | None:
    """A question's value of one of the three metrics, or None if it does not count for that one.

    Precision is a mean over the questions on which the system abstained, and recall is one over
    the unanswerable questions.
    """
    if metric == RECALL and not has_no_answer(doc):
        return None
    has_abstained = _abstains(scoring, reply)
    if metric == PRECISION:
        return float(has_no_answer(doc)) if has_abstained else None
    return float(has_abstained)


def has_no_answer(doc: Doc) -> bool:
    """Whether at least half of the annotators found none. That is the QuAC authors' rule."""
    if "annotator_answers" in doc:  # QASPER's
        references = doc["annotator_answers"]
        return bool(2 * references.count(UNANSWERABLE) >= len(references))
    return doc["answers"] == NO_ANSWER_REFERENCES or is_unanswerable(doc["answers"])


def _abstains(scoring: Scoring, reply: str) -> bool:
    if scoring.lenient_answer:
        return scoring.lenient_answer(reply) == scoring.abstention
    return lenient_answer(reply, NO_ANSWER) == NO_ANSWER
