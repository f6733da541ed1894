"""What a score should be read against. The table, the diff and the page all take it from here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ..protocols.evidence import EVIDENCE_F1, human_evidence_f1
from ..protocols.scoring import Metric, Scores, Scoring
from ..records.description import Description
from ..records.question import Question
from ..saved.pairing import Pair

HUMANS = "humans"  # the name of the annotators' row, which is never ranked
FIRST_SENTENCE = "first sentence"


@dataclass(frozen=True)
class Baseline:
    """A system too simple to need a model."""

    name: str
    fixed_reply: str | None  # If None, it replies with the first sentence of its context.

    def reply_to(self, question: Question) -> str:
        if self.fixed_reply is not None:
            return self.fixed_reply
        return re.split(r"(?<=[.!?])\s|\n", question.context.lstrip(), maxsplit=1)[0].rstrip()

    def scores_on(self, question: Question, description: Description) -> Scores:
        """All of the task's metrics for its reply. To abstain is to give no evidence either."""
        assert description.packs_scorer is not None
        scores = description.packs_scorer(question.doc, [self.reply_to(question)])
        score_evidence = description.scoring.score_evidence
        if score_evidence and self.fixed_reply is not None:
            return scores | score_evidence(question.doc, [])
        return scores


def baselines_for(scoring: Scoring, formula: Metric | None) -> list[Baseline]:
    """The baselines for a task whose replies are scored by this formula.

    A baseline abstains with the word that the formula's references use. `qaspercut` says
    CANNOTANSWER, but when it is compared on Answer-F1, only Unanswerable scores.
    """
    baselines = []
    word = formula.abstention if formula and formula.abstention else scoring.abstention
    if word:
        baselines.append(Baseline(f"always {word}", fixed_reply=word))
    if not scoring.evidence_as_reply:  # Such a task's answers are numbers, and no sentences.
        baselines.append(Baseline(FIRST_SENTENCE, fixed_reply=None))
    return baselines


def human_scores(question: Question, scoring: Scoring) -> Scores:
    """The annotators' own scores, by the rule of the data set's paper."""
    metric = scoring.metric
    assert metric is not None and metric.human is not None
    scores = {metric.name: metric.human(question.doc) if metric.counts(question.doc) else None}
    if "evidence_references" in question.doc:
        scores[EVIDENCE_F1] = human_evidence_f1(question.doc)
    return scores


def baselines_on(
    pairs: Sequence[Pair], scoring: Scoring, formula: Metric | None
) -> dict[str, list[float]]:
    """By name, each baseline's mean on the questions that count, for each side's contexts.

    It is empty if the metric has no `formula` that could score other replies than the logged ones.
    """
    counted = [pair for pair in pairs if pair.counts]
    if formula is None or not counted:
        return {}
    means = {}
    for baseline in baselines_for(scoring, formula):
        scores_by_pair = []
        for pair in counted:
            replies = [baseline.reply_to(question) for question in pair.questions]
            # The sides mostly give the same reply, which is then scored only once.
            by_reply = {reply: formula.score(pair.doc, reply) for reply in set(replies)}
            scores_by_pair.append([by_reply[reply] for reply in replies])
        means[baseline.name] = [fmean(of_side) for of_side in zip(*scores_by_pair, strict=True)]
    return means
