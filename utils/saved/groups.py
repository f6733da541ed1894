"""The ways to split a run's questions into groups, as `seekqa table --by` does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..protocols.abstention import has_no_answer
from ..records.question import Question
from .run import SavedRun

_WORDS_PER_STEP = 2000
_LAST_STEP = 6000
NO_EVIDENCE = "without an evidence passage"
_NO_SPAN = "no span answer"


@dataclass(frozen=True)
class Grouping:
    """One way to split questions."""

    group_by_corpus: Mapping[str, Callable[[Question], str]]
    # If true, a group holds other questions for another model or setup.
    depends_on_run: bool = False


def _qasper_type(question: Question) -> str:
    types = set(question.doc["answer_types"])
    return str(types.pop()) if len(types) == 1 else "annotators differ"


def _quac_type(question: Question) -> str:
    return "unanswerable" if has_no_answer(question.doc) else "answerable"


def _turn(question: Question) -> str:
    return str(question.doc["turn"])


def _length(question: Question) -> str:
    words = question.doc["paper_words"]
    if words >= _LAST_STEP:
        return f"{_LAST_STEP}+ words"
    fewest = words - words % _WORDS_PER_STEP
    return f"{fewest}-{fewest + _WORDS_PER_STEP - 1} words"


def _evidence_position(question: Question) -> str:
    start = question.doc["evidence_start"]  # from 0 to 1
    return NO_EVIDENCE if start is None else f"quarter {int(4 * start) + 1}"


def _answer_visible(question: Question) -> str:
    is_visible = question.values["answer_visible"]
    if is_visible is None:
        return _NO_SPAN
    return "answer shown" if is_visible else "answer not shown"


GROUPINGS = {
    "answer_type": Grouping({"qasper": _qasper_type, "quac": _quac_type}),
    "turn": Grouping({"quac": _turn}),
    "length": Grouping({"qasper": _length}),
    "evidence_position": Grouping({"qasper": _evidence_position}),
    "answer_visible": Grouping({"qasper": _answer_visible}, depends_on_run=True),
}
# Those whose groups hold the same questions in every run.
FIXED_GROUPINGS = [name for name, grouping in GROUPINGS.items() if not grouping.depends_on_run]


def groups_of(run: SavedRun, questions: Sequence[Question], by: str) -> list[str] | None:
    """Each question's group. None if the grouping does not apply to the run, or cannot be known."""
    group_of = GROUPINGS[by].group_by_corpus.get(run.description.corpus)
    is_stock_task = run.description.per_annotation  # lm-eval's own tasks lack the fields.
    if group_of is None or is_stock_task:
        return None
    try:
        groups = [group_of(question) for question in questions]
    except KeyError:  # A user's docs may lack the fields.
        return None
    # If a run does not know what its model was shown, `answer_visible` is None for all its
    # questions. They then all seem to have no span, which tells nothing.
    return None if set(groups) == {_NO_SPAN} else groups
