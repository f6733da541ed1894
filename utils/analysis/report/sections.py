"""A report's sections, each one task or a pair of runs, with their groups and baselines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from pathlib import PurePath
from statistics import fmean
from typing import NamedTuple

from ...protocols.scoring import Doc, Metric
from ...records.states import Question
from ...runs.comparing import common_metric
from ...runs.groups import GROUPINGS, groups_of
from ...runs.run import Run, Total, is_mean, lenient_answer_of, value_of
from ..diff import Comparison
from ..table.cells import Estimate, estimate
from ..wording import natural_order

_LONG_NAME, _DOTS = 20, "\u2026"


class Group(NamedTuple):
    kind: str  # what `seekqa table --by` calls it, or empty for a group of the report's own
    label: str

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')}: {self.label}" if self.kind else self.label


class Entry(NamedTuple):
    doc: Doc  # with the references that every side is scored against
    cluster: str
    questions: tuple[Question, ...]  # one for each side
    scores: tuple[float | None, ...]  # None if the question does not count


@dataclass(frozen=True)
class Section:
    runs: tuple[Run, ...]
    names: tuple[str, ...]  # one for each side
    metric: str
    formula: Metric | None
    entries: list[Entry]
    comparison: Comparison | None = None

    @classmethod
    def of_task(cls, run: Run, name: str) -> "Section":
        description, formula = run.description, run.description.scoring.metric
        metric = next(iter(description.averaged), description.headline)
        scores: list[float | None]
        if description.choices:  # right or wrong
            metric = "accuracy"
            scores = [float(item.answer.lower() == item.doc["answer"]) for item in run.questions]
        elif is_mean(run, metric):
            scores = [value_of(run, item, metric) for item in run.questions]
        else:
            scores = [None] * len(run.questions)
        entries = [
            Entry(question.doc, question.cluster, (question,), (score,))
            for question, score in zip(run.questions, scores, strict=True)
        ]
        return cls(
            (run,),
            (name,),
            metric,
            formula if formula and formula.name == metric else None,
            entries,
        )

    @classmethod
    def of_comparison(cls, pair: Comparison) -> "Section":
        entries = [Entry(p.doc, p.cluster, (p.a, p.b), (p.score_a, p.score_b)) for p in pair.pairs]
        return cls(pair.runs, _side_names(pair), *common_metric(*pair.runs), entries, pair)

    @property
    def title(self) -> str:
        return self._title(self.names)

    @property
    def short_title(self) -> str:
        return self._title(self.short_names)

    def _title(self, names: Sequence[str]) -> str:
        tasks = {run.task for run in self.runs}
        return (f"{tasks.pop()}: " if len(tasks) == 1 else "") + " against ".join(names)

    @cached_property
    def short_names(self) -> list[str]:
        """Long names lose the words that both start and end with, so that neither is cut."""
        if len(self.names) == 1 or max(map(len, self.names)) <= _LONG_NAME:
            return list(self.names)
        words = [re.findall(r"[^\s/_,-]+[\s/_,-]*|[\s/_,-]+", name) for name in self.names]
        most = min(map(len, words)) - 1
        start = min(len(commonprefix(words)), most)  # noqa: RUF071 (not paths)
        end = min(len(commonprefix([own[::-1] for own in words])), most - start)  # noqa: RUF071
        parts = ("".join(own[start : len(own) - end]).strip(" /_,-") for own in words)
        return [f"{_DOTS * bool(start)}{part}{_DOTS * bool(end)}" for part in parts]

    def lenient_scores(self, entry: Entry) -> list[float | None]:
        """By the formula and references of the scores beside them. None if that is not known."""
        scores = []
        for run, question, strict in zip(self.runs, entry.questions, entry.scores, strict=True):
            answer = lenient_answer_of(run, question)
            is_needed = strict is not None and answer != question.answer
            scores.append(
                self.formula.value(entry.doc, answer) if self.formula and is_needed else None
            )
        return scores

    @property
    def why_uncounted(self) -> str:
        return (self.formula or Metric).why_uncounted

    @cached_property
    def counted(self) -> list[Entry]:
        return [entry for entry in self.entries if None not in entry.scores]

    @cached_property
    def groups(self) -> list[list[Group]]:
        """For each entry, the groups that it is in."""
        return _groups_by_entry(self.runs, [entry.questions for entry in self.entries])


def _side_names(pair: Comparison) -> tuple[str, ...]:
    """By model and setup; if those are the same, by the first part of their paths that differs."""
    if pair.a != pair.b:
        return pair.label_a, pair.label_b
    if all(pair.marks):
        return tuple(", ".join(marks) for marks in pair.marks)
    paths = zip(*(PurePath(run.source.where).parts for run in pair.runs), strict=False)
    parts = next((own for own in paths if own[0] != own[1]), ("first given", "second given"))
    return tuple(
        f"{run.model.name_or_backend} ({part})" for run, part in zip(pair.runs, parts, strict=True)
    )


def _groups_by_entry(
    runs: Sequence[Run], entries: Sequence[tuple[Question, ...]]
) -> list[list[Group]]:
    groups = [_own_groups(runs, questions) for questions in entries]
    sides = list(zip(runs, zip(*entries, strict=True), strict=False))
    for kind in GROUPINGS:
        labels = next(filter(None, (groups_of(run, own, kind) for run, own in sides)), [])
        for found, label in zip(groups, labels, strict=False):
            found.append(Group(kind, label))
    return groups


def _own_groups(runs: Sequence[Run], questions: tuple[Question, ...]) -> list[Group]:
    labels = {
        label: None
        for run, question in zip(runs, questions, strict=True)
        for _, label in run.description.scoring.groups(question.doc)
    }
    trimmed = [question.values.get("trimmed") for question in questions]
    if any(trimmed):
        labels["trimmed on either side" if len(runs) > 1 else "trimmed"] = None
    elif 0 in trimmed:
        labels["not trimmed"] = None
    return [Group("", label) for label in labels]


def in_order(groups: set[Group]) -> list[Group]:
    kinds = [*GROUPINGS, ""]
    return sorted(groups, key=lambda group: (kinds.index(group.kind), natural_order(group.label)))


_SENTENCE_END = re.compile(r"[.!?]\s|\n")


class Baseline(NamedTuple):
    label: str
    scores: list[float]  # one for each side


def by_group(section: Section) -> Iterator[tuple[str, list[Estimate]]]:
    """All questions that count and then each group of them, with every side's score."""
    members = defaultdict(list)
    for entry, groups in zip(section.entries, section.groups, strict=True):
        for group in groups if None not in entry.scores else []:
            members[group].append(entry)
    named = [(str(group), members[group]) for group in in_order(set(members))]
    for label, entries in [("all that count", section.counted), *named] if section.counted else []:
        sides = (
            [(entry.cluster, entry.scores[side] or 0.0) for entry in entries]
            for side in range(len(section.runs))
        )
        yield (
            label,
            [estimate([Total(fmean(value for _, value in own))], own, len(own)) for own in sides],
        )


def baselines(section: Section) -> Iterator[Baseline]:
    """What a score should be read against, on the same questions and under the same metric."""
    entries, sides, formula = section.counted, range(len(section.runs)), section.formula
    if not entries:
        return
    empty = [fmean(not entry.questions[side].answer for entry in entries) for side in sides]
    yield Baseline("share of empty answers", empty)
    if formula is None:
        return
    known: dict[tuple[int, str], float] = {}  # both sides mostly have one context

    def score(answers: list[str]) -> float:
        for place, answer in enumerate(answers):
            if (place, answer) not in known:
                known[place, answer] = formula.score(entries[place].doc, answer)
        return fmean(known[key] for key in enumerate(answers))

    if word := section.runs[0].description.scoring.abstention:
        yield Baseline(f"baseline: always {word}", [score([word] * len(entries))] * len(sides))
    firsts = (
        [_first_sentence(entry.questions[side].context) for entry in entries] for side in sides
    )
    yield Baseline("baseline: the context's first sentence", list(map(score, firsts)))


def _first_sentence(context: str) -> str:
    context = context.lstrip()
    end = _SENTENCE_END.search(context)
    return context[: end.end()].rstrip() if end else context
