"""Runs that a table makes of saved ones: on shared questions only, and the baselines."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...messages import SeekqaError
from ...records.hashing import digest
from ...records.question import Question
from ...records.reply import Reply
from ...records.setting import Share
from ...saved.comparing import ranking_keys, study_keys
from ...saved.run import Model, SavedRun

BASELINE, HUMANS = "baseline", "humans"  # a backend, and a model that is never ranked
_FIRST_SENTENCE = "first sentence"
_OF_THE_WINDOW = ("trimmed", "shots_shown")


def on_shared_questions(runs: list[SavedRun]) -> list[SavedRun]:
    """Each run on the questions that all runs of its task and split have."""

    def kind(run: SavedRun) -> object:
        return run.base_task, run.setup.split, run.setup.data

    def only(run: SavedRun, ids: set[Any]) -> list[Question]:
        return [item for item in run.read_questions() if (item.id or item.number) in ids]

    shared: dict[object, set[Any]] = {}
    for run in runs:
        own = {item.id or item.number for item in run.read_questions()}
        if not (both := shared.get(kind(run), own) & own):
            raise SeekqaError(
                f"The runs of {run.task} share no question. Choose some with --where."
            )
        shared[kind(run)] = both
    derived = []
    for run in runs:
        ids, docs = shared[kind(run)], run.setup.docs
        choice = (
            str(digest(sorted(ids))) if len(ids) < (total := docs.total if docs else 0) else "all"
        )
        setup = replace(run.setup, docs=Share(len(ids), total), doc_choice=choice)
        derived.append(replace(_rescored(run, partial(only, run, ids)), setup=setup))
    return derived


def _rescored(run: SavedRun, read_questions: Callable[[], list[Question]]) -> SavedRun:
    """Its totals must come from its questions. Those of the window still tell what it cut."""
    totals = {
        name: replace(
            total, value=total.value if name in _OF_THE_WINDOW else None, is_outdated=True
        )
        for name, total in run.totals.items()
    }
    return replace(run, read_questions=read_questions, totals=totals, has_current_findings=False)


def baselines(runs: list[SavedRun], rows: str, by: str | None) -> Iterator[SavedRun]:
    """For each column, on the questions of its plainest run."""
    chosen: dict[object, SavedRun] = {}
    for task in dict.fromkeys(run.task for run in runs if run.description.packs_scorer):
        own = sorted(
            (run for run in runs if run.task == task), key=lambda run: len(run.setup.labelled)
        )
        for run, key in (study_keys(own) if rows == "setup" else ranking_keys(own, by)).items():
            family = run.base_task if rows == "setup" else task
            chosen.setdefault((family, *key.items(), run.setup.stop_seed), run)
    for run in chosen.values():
        if run.description.per_annotation:
            continue
        scoring, replies = run.description.scoring, dict[str, Callable[[Question], str] | None]()
        if word := scoring.abstention:
            replies[f"always {word}"] = partial(lambda word, _: word, word)
        if not scoring.evidence_as_reply:  # whose answers are numbers
            replies[_FIRST_SENTENCE] = lambda question: first_sentence(question.context)
        if scoring.metric and scoring.metric.human:
            replies[HUMANS] = None
        of_no_model: Any = dict.fromkeys(["template", "budget_tokenizer", "step", "prompts"])
        for name, reply in replies.items():
            derived = _rescored(run, partial(_answered, run, reply))
            yield replace(
                derived, model=Model(name, BASELINE), setup=replace(run.setup, **of_no_model)
            )


def _answered(run: SavedRun, reply: Callable[[Question], str] | None) -> list[Question]:
    """Without `reply`, as the annotators answered."""
    scorer, metric = run.description.packs_scorer, run.description.scoring.metric
    assert scorer and metric
    questions = []
    for item in run.read_questions():
        text, is_counted = reply(item) if reply else "", metric.counts(item.doc)
        human = metric.human(item.doc) if metric.human and is_counted else None
        values = scorer(item.doc, [text]) if reply else {metric.name: human}
        questions.append(replace(item, reply=text, values=values, received=Reply(), states={}))
    return questions


def ignores_the_setup(run: SavedRun) -> bool:
    """Whether it is a baseline that reads no context, so that no setting may label its row."""
    return run.model.backend == BASELINE and run.model.name != _FIRST_SENTENCE


def has_metric(baseline: SavedRun, name: str) -> bool:
    about = baseline.description
    if baseline.model.name == HUMANS:
        return bool(about.scoring.metric and about.scoring.metric.name == name)
    return name in about.averaged or name in about.scoring.per_cluster


def first_sentence(context: str) -> str:
    return re.split(r"(?<=[.!?])\s|\n", context.lstrip(), maxsplit=1)[0].rstrip()
