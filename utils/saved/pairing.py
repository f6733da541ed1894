"""Find the questions that two runs share, and score both sides of each under one metric."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..protocols.scoring import Doc
from ..records.question import Question
from .comparing import common_metric, scored_alike
from .run import IncomparableError, SavedRun, value_of


class Pair(NamedTuple):
    doc: Doc  # the one set of references that every side is scored against
    cluster: str
    questions: tuple[Question, ...]  # one for each side
    scores: tuple[float | None, ...]  # None if the question does not count under the metric


def count_questions(run: SavedRun) -> int:
    return len(run.questions if _has_ids(run) else _by_wording(run))


def paired(a: SavedRun, b: SavedRun, wanted: str | None) -> list[Pair]:
    name, formula = common_metric(a, b, wanted)
    has_own_scorer = not (a.description.packs_scorer and b.description.packs_scorer)
    alike = scored_alike(a, b)

    def score(run: SavedRun, doc: Doc, question: Question) -> Any:
        if has_own_scorer or (wanted and not formula):
            return value_of(run, question, name)
        if alike and name in question.values and question.doc["answers"] == doc["answers"]:
            return question.values[name]
        scorer = run.description.packs_scorer
        assert scorer is not None
        try:
            if formula:
                return formula.value(doc, question.answer)
            return scorer(doc, [question.reply]).get(name)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise IncomparableError(
                f"{run.task} in {run.source.where} cannot be scored with {name}: a field of its "
                f"docs is missing or damaged ({error!r})."
            ) from None

    return [
        Pair(doc, (x if x.id else y).cluster, (x, y), (score(a, doc, x), score(b, doc, y)))
        for doc, x, y in _shared(a, b)
    ]


def _shared(a: SavedRun, b: SavedRun) -> list[tuple[Doc, Question, Question]]:
    """Without ids, questions are matched by title and wording, and the first row stands for all."""
    if _has_ids(a) and _has_ids(b):
        by_id = {question.id: question for question in b.questions}
        shared = [(x, by_id[x.id]) for x in a.questions if x.id in by_id]
        return [((y if a.description.scoring.adds_references else x).doc, x, y) for x, y in shared]
    if _has_ids(b):
        return [(doc, x, y) for doc, y, x in _shared(b, a)]
    theirs = _by_wording(b)
    if _has_ids(a):
        return [(x.doc, x, theirs[key][0]) for x in a.questions if (key := _wording(x)) in theirs]
    return [
        (_with_every_reference(ours + theirs[key]), ours[0], theirs[key][0])
        for key, ours in _by_wording(a).items()
        if key in theirs
    ]


def _has_ids(run: SavedRun) -> bool:
    return run.questions[0].id is not None


def _wording(question: Question) -> Hashable:
    return question.doc["title"], question.doc["question"]


def _by_wording(run: SavedRun) -> dict[Hashable, list[Question]]:
    groups = defaultdict(list)
    for question in run.questions:
        groups[_wording(question)].append(question)
    return dict(groups)


def _with_every_reference(rows: list[Question]) -> Doc:
    """The pack saves all annotators' answers with each row. A stock run has only the rows' own."""
    for row in rows:
        if "annotator_answers" in row.doc:
            return row.doc
    return rows[0].doc | {"annotator_answers": [*dict.fromkeys(row.doc["answer"] for row in rows)]}
