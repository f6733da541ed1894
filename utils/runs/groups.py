"""Groups of questions. None depends on a model, so two models' groups hold the same questions."""

from collections.abc import Callable, Sequence

from ..metrics.formulas import is_unanswerable
from ..protocols.quac_helm import NO_ANSWER_REFERENCES
from ..protocols.scoring import Doc
from ..records.states import Question
from .run import Run

_WORDS_PER_STEP, _LAST_STEP = 2000, 6000


def _qasper_type(doc: Doc) -> str:
    kinds = set(doc["answer_types"])
    return kinds.pop() if len(kinds) == 1 else "annotators differ"


def _quac_type(doc: Doc) -> str:
    unanswerable = doc["answers"] == NO_ANSWER_REFERENCES or is_unanswerable(doc["answers"])
    return "unanswerable" if unanswerable else "answerable"


def _length(doc: Doc) -> str:
    low = min(doc["paper_words"] // _WORDS_PER_STEP * _WORDS_PER_STEP, _LAST_STEP)
    return f"{low}+ words" if low == _LAST_STEP else f"{low}-{low + _WORDS_PER_STEP - 1} words"


def _evidence_position(doc: Doc) -> str:
    start = doc["evidence_start"]
    return "without an evidence passage" if start is None else f"quarter {int(4 * start) + 1}"


# By name and corpus. Each raises KeyError for a doc that lacks its field.
GROUPINGS: dict[str, dict[str, Callable[[Doc], str]]] = {
    "answer_type": {"qasper": _qasper_type, "quac": _quac_type},
    "turn": {"quac": lambda doc: str(doc["turn"])},
    "length": {"qasper": _length},
    "evidence_position": {"qasper": _evidence_position},
}


def groups_of(run: Run, questions: Sequence[Question], by: str) -> list[str] | None:
    """None if this grouping does not apply to the run, or the run's groups cannot be known."""
    if (group := GROUPINGS[by].get(run.description.corpus)) is None or not questions[0].id:
        return None
    try:
        return [group(question.doc) for question in questions]
    except KeyError:  # a user's docs may lack the fields
        return None
