"""Find the questions that two runs share, and score both sides of each under one metric."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..protocols.scoring import Doc
from ..records.question import Question
from .comparing import CommonMetric, common_metric, scored_alike
from .metrics import IncomparableError, value_of
from .run import SavedRun


class Pair(NamedTuple):
    """One question, as each side has answered it."""

    doc: Doc  # with the one set of references that every side is scored against
    cluster: str
    questions: tuple[Question, ...]  # one for each side
    scores: tuple[float | None, ...]  # None if the question does not count under the metric

    @property
    def counts(self) -> bool:
        """Whether every side has a score."""
        return None not in self.scores


class _Shared(NamedTuple):
    """A question that two runs have, before it is scored."""

    doc: Doc
    of_a: Question
    of_b: Question


def count_questions(run: SavedRun) -> int:
    """The run's number of questions. lm-eval's own tasks repeat each for every annotator."""
    return len(run.questions if _has_ids(run) else _by_wording(run))


def paired(a: SavedRun, b: SavedRun, wanted: str | None) -> list[Pair]:
    """The shared questions, scored by the `wanted` metric or else by the runs' common one."""
    metric = common_metric(a, b, wanted)
    has_users_scorer = not (a.description.packs_scorer and b.description.packs_scorer)
    scorer = _PairScorer(
        metric,
        has_only_logged_values=has_users_scorer or bool(wanted and not metric.formula),
        is_logged_alike=scored_alike(a, b),
    )
    pairs = []
    for doc, of_a, of_b in _shared(a, b):
        cluster = of_a.cluster if of_a.id else of_b.cluster
        scores = (scorer.score(a, doc, of_a), scorer.score(b, doc, of_b))
        pairs.append(Pair(doc, cluster, (of_a, of_b), scores))
    return pairs


@dataclass(frozen=True)
class _PairScorer:
    """Gives one side's score: as it was logged where that is fair, and else computed anew."""

    metric: CommonMetric
    has_only_logged_values: bool  # as for a user's scorer, which is never run again
    is_logged_alike: bool  # whether both sides logged their values by one formula

    def score(self, run: SavedRun, doc: Doc, question: Question) -> Any:
        """This run's score against `doc`'s references, which may be those of the other run."""
        name = self.metric.name
        if self.has_only_logged_values:
            return value_of(run, question, name)
        has_same_references = question.doc["answers"] == doc["answers"]
        if self.is_logged_alike and has_same_references and name in question.values:
            return question.values[name]
        try:
            if self.metric.formula:
                return self.metric.formula.value(doc, question.answer)
            assert run.description.packs_scorer is not None
            return run.description.packs_scorer(doc, [question.reply]).get(name)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise IncomparableError(
                f"{run.task} in {run.source.where} cannot be scored with {name}: a field of its "
                f"docs is missing or damaged ({error!r})."
            ) from None


def _shared(a: SavedRun, b: SavedRun) -> list[_Shared]:
    """The questions that both runs have, matched by id, or else by title and wording."""
    if _has_ids(a) and _has_ids(b):
        return _shared_by_id(a, b)
    if _has_ids(a):
        return [_Shared(ours.doc, ours, stock) for ours, stock in _with_stock_rows(a, b)]
    if _has_ids(b):
        return [_Shared(ours.doc, stock, ours) for ours, stock in _with_stock_rows(b, a)]
    return _shared_by_stock_runs(a, b)


def _with_stock_rows(run: SavedRun, stock_run: SavedRun) -> list[tuple[Question, Question]]:
    """Each of the run's questions that one of lm-eval's own tasks asks too, with its row there.

    Such a task has a row for each annotator. They all have the same prompt, so the first will do.
    """
    stock_rows = _by_wording(stock_run)
    return [
        (question, stock_rows[_wording(question)][0])
        for question in run.questions
        if _wording(question) in stock_rows
    ]


def _shared_by_stock_runs(a: SavedRun, b: SavedRun) -> list[_Shared]:
    rows_of_b = _by_wording(b)
    return [
        _Shared(_with_every_reference(rows + rows_of_b[wording]), rows[0], rows_of_b[wording][0])
        for wording, rows in _by_wording(a).items()
        if wording in rows_of_b
    ]


def _shared_by_id(a: SavedRun, b: SavedRun) -> list[_Shared]:
    questions_of_b = {question.id: question for question in b.questions}
    shared = []
    for of_a in a.questions:
        of_b = questions_of_b.get(of_a.id)
        if of_b is not None:
            # HELM adds references of its own, which would favour one side.
            doc = of_b.doc if a.description.scoring.adds_references else of_a.doc
            shared.append(_Shared(doc, of_a, of_b))
    return shared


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
    answers = dict.fromkeys(row.doc["answer"] for row in rows)
    return rows[0].doc | {"annotator_answers": list(answers)}
