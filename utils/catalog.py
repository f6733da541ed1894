"""What the commands know of each task without loading lm-eval. A test holds it to the YAMLs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .metrics import scorers
from .metrics.answer import first_line


class TaskInfo(NamedTuple):
    family: str  # the family's main task
    headline: str
    scorer: Callable[[scorers.Doc, Sequence[str]], dict[str, Any]]
    answer_of: Callable[[str], str]
    shows: str


def _qasper(shows: str) -> TaskInfo:
    return TaskInfo("qaspercut", "f1", scorers.score_qasper, first_line, shows)


TASKS = {
    "qaspercut": _qasper("the paper from its first gold evidence on"),
    "qaspercut_chat": _qasper("the paper from its first gold evidence on, in chat wording"),
    "qaspercut_uncut": _qasper("the whole paper"),
    "qaspercut_abstract": _qasper("title and abstract"),
    "quac": TaskInfo(
        "quac", "f1", scorers.score_quac, scorers.quac_answer, "one drawn turn, with its history"
    ),
    "quac_all_turns": TaskInfo(
        "quac",
        "official_f1",
        scorers.score_quac_official,
        scorers.quac_answer,
        "every turn, with its history",
    ),
    "quac_helm": TaskInfo(
        "quac",
        "helm_f1",
        scorers.score_helm,
        scorers.helm_answer,
        "HELM's drawn turn, without the turn before it",
    ),
}

# lm-eval's own tasks, which the group `qasper_builtin` runs.
BUILTIN_TASKS = {
    "qasper_bool": "title and abstract, with a choice of yes or no (lm-eval's qasper)",
    "qasper_freeform": "title and abstract, free-form questions (lm-eval's qasper)",
}
