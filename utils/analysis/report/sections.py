"""Where a score comes from: splits of its questions, and trivial baselines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from ...protocols.groups import GROUPINGS
from ...protocols.scoring import Doc, Metric
from ...runs.comparable import common_metric
from ...runs.run import Question, Run
from ...runs.values import is_mean, value_of
from ..diff.compute import Comparison

_SENTENCE_END = re.compile(r"[.!?]\s|\n")


class Entry(NamedTuple):
    doc: Doc
    samples: tuple[Question, ...]  # one for each side
    scores: tuple[float | None, ...]  # None if the question does not count


@dataclass(frozen=True)
class Section:
    """One task, or two on their shared questions."""

    runs: tuple[Run, ...]
    metric: str
    formula: Metric | None
    questions: list[Entry]

    @classmethod
    def of_task(cls, run: Run) -> "Section":
        description, formula = run.description, run.description.scoring.metric
        name = next(iter(description.averaged), description.headline)
        scores: list[float | None]
        if description.choices:  # right or wrong
            name, formula = "accuracy", None
            scores = [float(each.answer.lower() == each.doc["answer"]) for each in run.questions]
        else:
            scores = [
                value_of(run, each, name) if is_mean(run, name) else None for each in run.questions
            ]
        questions = [
            Entry(each.doc, (each,), (score,))
            for each, score in zip(run.questions, scores, strict=True)
        ]
        return cls((run,), name, formula if formula and formula.name == name else None, questions)

    @classmethod
    def of_comparison(cls, each: Comparison) -> "Section":
        questions = [
            Entry(p.doc, (p.a, p.b), (p.score_a, p.score_b))
            for p in each.pairs
            if None not in (p.score_a, p.score_b)
        ]
        return cls(each.runs, *common_metric(*each.runs), questions)

    @property
    def counted(self) -> list[Entry]:
        return [question for question in self.questions if None not in question.scores]


class Row(NamedTuple):
    label: str
    n: int
    scores: list[float]  # one for each side


def answer_type(run: Run, doc: Doc) -> str:
    try:
        return GROUPINGS["answer_type"][run.description.corpus](doc)
    except KeyError:
        return ""


def splits(section: Section) -> list[Row]:
    groups = defaultdict(list)
    for question in section.counted:
        for group in _groups_of(section, question):
            groups[group].append(question.scores)
    return [
        Row(label, len(scores), [fmean(side) for side in zip(*scores, strict=True)])
        for (_, label), scores in sorted(groups.items())
    ]


def _groups_of(section: Section, question: Entry) -> set[tuple[int, str]]:
    """(sort position, label) for each group that the question is in."""
    sides = list(zip(section.runs, question.samples, strict=True))
    groups = {
        group for run, sample in sides for group in run.description.scoring.groups(sample.doc)
    }
    trimmed = [sample.values.get("trimmed") for sample in question.samples]
    if any(trimmed):
        groups.add((1, "trimmed on either side" if len(sides) > 1 else "trimmed"))
    elif 0 in trimmed:
        groups.add((1, "not trimmed"))
    kinds = (answer_type(run, sample.doc) for run, sample in sides)
    return groups | {(2, kind)} if (kind := next(filter(None, kinds), "")) else groups


def checks(section: Section) -> Iterator[Row]:
    """What a score should be read against, on the same questions and under the same metric."""
    questions, sides, formula = section.counted, range(len(section.runs)), section.formula
    if not questions:
        return
    empty = [fmean(not each.samples[side].answer for each in questions) for side in sides]
    yield Row("share of empty answers", len(questions), empty)
    if formula is None:
        return
    known: dict[tuple[int, str], float] = {}  # both sides mostly have one context

    def baseline(answers: list[str]) -> float:
        for place, answer in enumerate(answers):
            if (place, answer) not in known:
                known[place, answer] = formula.score(questions[place].doc, answer)
        return fmean(known[each] for each in enumerate(answers))

    if word := section.runs[0].description.scoring.abstention:
        score = baseline([word] * len(questions))
        yield Row(f"baseline: always {word}", len(questions), [score for _ in sides])
    firsts = ([_first_sentence(each.samples[side].context) for each in questions] for side in sides)
    yield Row("baseline: the context's first sentence", len(questions), list(map(baseline, firsts)))


def _first_sentence(context: str) -> str:
    context = context.lstrip()
    end = _SENTENCE_END.search(context)
    return context[: end.end()].rstrip() if end else context
