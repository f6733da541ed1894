"""Runs that a table makes of saved ones: on shared questions only, and the reference rows."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from ...messages import SeekqaError
from ...protocols.abstention import ABSTENTION_METRICS
from ...protocols.evidence import EVIDENCE_F1
from ...protocols.scoring import Scores
from ...records.hashing import short_hash
from ...records.question import Question
from ...records.reply import Reply
from ...records.setting import Share
from ...records.setup import OUTSIDE
from ...saved.ranking import ranking_keys, study_keys
from ...saved.run import BASELINE, Model, SavedRun, Total
from ..baselines import FIRST_SENTENCE, HUMANS, Baseline, baselines_for, human_scores

# These totals keep their values, since they tell whether a run's window made a difference.
_OF_THE_WINDOW = ("trimmed", "shots_shown")


def on_shared_questions(runs: list[SavedRun]) -> list[SavedRun]:
    """Each run on only those questions that all runs of its task and data have."""
    shared_ids: dict[object, set[object]] = {}
    for run in runs:
        ids = {_id_of(question) for question in run.read_questions()}
        kept = shared_ids.setdefault(_pool_of(run), ids)
        kept &= ids
        if not kept:
            raise SeekqaError(
                f"The runs of {run.task} share no question. Choose some with --where."
            )
    return [_on_questions(run, shared_ids[_pool_of(run)]) for run in runs]


def _pool_of(run: SavedRun) -> object:
    """A key that is equal for runs that take their questions from the same task and data."""
    return run.base_task, run.setup.split, run.setup.data


def _id_of(question: Question) -> object:
    return question.id or question.number


def _on_questions(run: SavedRun, ids: Collection[object]) -> SavedRun:
    def read_questions() -> list[Question]:
        return [question for question in run.read_questions() if _id_of(question) in ids]

    total = run.setup.docs.total if run.setup.docs else 0
    choice = short_hash(sorted(map(str, ids))) if len(ids) < total else "all"
    setup = replace(run.setup, docs=Share(len(ids), total), doc_choice=choice)
    return replace(_with_questions(run, read_questions), setup=setup)


def _with_questions(run: SavedRun, read_questions: Callable[[], list[Question]]) -> SavedRun:
    """The run with other questions, from which its totals and findings are to be computed."""
    totals = {}
    for name, total in run.totals.items():
        value = total.value if name in _OF_THE_WINDOW else None
        totals[name] = replace(total, value=value, is_outdated=True)
    return replace(run, read_questions=read_questions, totals=totals, has_current_findings=False)


def reference_runs(runs: list[SavedRun], rows: str, by: str | None) -> Iterator[SavedRun]:
    """For each column that the runs will fill, a run of each baseline and one of the humans."""
    for source in _plainest_of_each_column(runs, rows, by):
        description = source.description
        for baseline in baselines_for(description.scoring, description.scoring.metric):
            yield _reference_run(source, baseline.name, partial(_answered_by, baseline, source))
        if description.scoring.metric and description.scoring.metric.human:
            yield _reference_run(source, HUMANS, partial(_answered_by_humans, source))


def _plainest_of_each_column(runs: list[SavedRun], rows: str, by: str | None) -> list[SavedRun]:
    """The run from which a column's reference rows take their questions, and one for each draw."""
    scorable = [
        run for run in runs if run.description.packs_scorer and not run.description.per_annotation
    ]
    plainest: dict[object, SavedRun] = {}
    for task in dict.fromkeys(run.task for run in scorable):
        of_task = sorted((run for run in scorable if run.task == task), key=_plainness)
        keys = study_keys(of_task) if rows == "setup" else ranking_keys(of_task, by)
        for run, key in keys.items():
            column_task = run.base_task if rows == "setup" else task
            plainest.setdefault((column_task, *key.items(), run.setup.stop_seed), run)
    return list(plainest.values())


def _plainness(run: SavedRun) -> tuple[int, bool, bool]:
    """A sort key. A scored pipeline has contexts of its own, and an older run lacks evidence."""
    return len(run.setup.labelled), run.setup.made_by == OUTSIDE, EVIDENCE_F1 not in run.totals


def _reference_run(
    source: SavedRun, name: str, read_questions: Callable[[], list[Question]]
) -> SavedRun:
    run = _with_questions(source, read_questions)
    totals = dict(run.totals)
    if source.description.scoring.score_evidence:
        totals.setdefault(EVIDENCE_F1, Total(None, is_outdated=True))
    setup = replace(run.setup, template=None, budget_tokenizer=None, step=None, prompts=None)
    return replace(run, model=Model(name, BASELINE), setup=setup, totals=totals)


def _answered_by(baseline: Baseline, source: SavedRun) -> list[Question]:
    return [
        _with_reply(
            question, baseline.reply_to(question), baseline.scores_on(question, source.description)
        )
        for question in source.read_questions()
    ]


def _answered_by_humans(source: SavedRun) -> list[Question]:
    scoring = source.description.scoring
    return [
        _with_reply(question, "", human_scores(question, scoring))
        for question in source.read_questions()
    ]


def _with_reply(question: Question, reply: str, values: Scores) -> Question:
    return replace(question, reply=reply, values=values, received=Reply(), states={})


def ignores_the_setup(run: SavedRun) -> bool:
    """Whether it is a reference row that reads no context, so that no setting may label it."""
    return run.is_baseline and run.model.name != FIRST_SENTENCE


def reference_has_metric(run: SavedRun, metric: str) -> bool:
    """Whether a reference row has a score for the metric. It has none of a prompt's, for one."""
    description = run.description
    scoring = description.scoring
    if metric == EVIDENCE_F1 and scoring.score_evidence:
        return run.model.name != FIRST_SENTENCE
    if run.model.name == HUMANS:
        return scoring.metric is not None and scoring.metric.name == metric
    if metric in ABSTENTION_METRICS:
        return run.model.name != FIRST_SENTENCE
    return metric in description.averaged or metric in scoring.per_cluster
