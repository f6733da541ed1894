"""A report's sections: one task, or two runs on their shared questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from ...protocols.groups import GROUPINGS
from ...protocols.scoring import Doc, Metric
from ...records.question import Question
from ...runs.comparable import common_metric
from ...runs.groups import groups_of
from ...runs.run import Run
from ...runs.values import is_mean, value_of
from ..diff.compute import Comparison
from ..names import natural_order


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
            scores = [float(each.answer.lower() == each.doc["answer"]) for each in run.questions]
        elif is_mean(run, metric):
            scores = [value_of(run, each, metric) for each in run.questions]
        else:
            scores = [None] * len(run.questions)
        entries = [
            Entry(each.doc, each.cluster, (each,), (score,))
            for each, score in zip(run.questions, scores, strict=True)
        ]
        return cls(
            (run,),
            (name,),
            metric,
            formula if formula and formula.name == metric else None,
            entries,
        )

    @classmethod
    def of_comparison(cls, each: Comparison) -> "Section":
        entries = [Entry(p.doc, p.cluster, (p.a, p.b), (p.score_a, p.score_b)) for p in each.pairs]
        return cls(each.runs, _side_names(each), *common_metric(*each.runs), entries, each)

    @property
    def title(self) -> str:
        first, *others = self.runs
        if not others:
            return f"{first.task}: {self.names[0]}"
        task = f"{first.task}: " if first.task == others[0].task else ""
        return task + " against ".join(self.names)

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


def _side_names(each: Comparison) -> tuple[str, ...]:
    """By model and set-up; if those are the same, by the first part of their paths that differs."""
    if each.a != each.b:
        return each.label_a, each.label_b
    if all(each.marks):
        return tuple(", ".join(marks) for marks in each.marks)
    paths = zip(*(PurePath(run.source.where).parts for run in each.runs), strict=False)
    parts = next((pair for pair in paths if pair[0] != pair[1]), ("first given", "second given"))
    return tuple(
        f"{run.model.name_or_backend} ({part})" for run, part in zip(each.runs, parts, strict=True)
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
