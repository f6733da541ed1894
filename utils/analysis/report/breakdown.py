"""Where a score comes from: its groups of questions, and trivial baselines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from ...protocols.groups import GROUPINGS
from ...runs.groups import groups_of
from ...runs.run import Question, Run, Total
from ..names import natural_order
from ..table.estimates import Estimate, estimate

if TYPE_CHECKING:
    from .sections import Section

_SENTENCE_END = re.compile(r"[.!?]\s|\n")


class Group(NamedTuple):
    kind: str  # what `seekqa table --by` calls it, or empty for a group of the report's own
    label: str

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')}: {self.label}" if self.kind else self.label


class Baseline(NamedTuple):
    label: str
    scores: list[float]  # one for each side


def groups_by_entry(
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
    return sorted(groups, key=lambda each: (kinds.index(each.kind), natural_order(each.label)))


def by_group(section: "Section") -> Iterator[tuple[str, list[Estimate]]]:
    """All questions that count and then each group of them, with every side's score."""
    members = defaultdict(list)
    for entry, groups in zip(section.entries, section.groups, strict=True):
        for group in groups if None not in entry.scores else []:
            members[group].append(entry)
    named = [(str(group), members[group]) for group in in_order(set(members))]
    for label, entries in [("all that count", section.counted), *named] if section.counted else []:
        sides = (
            [(each.cluster, each.scores[side] or 0.0) for each in entries]
            for side in range(len(section.runs))
        )
        yield (
            label,
            [estimate([Total(fmean(value for _, value in own))], own, len(own)) for own in sides],
        )


def baselines(section: "Section") -> Iterator[Baseline]:
    """What a score should be read against, on the same questions and under the same metric."""
    entries, sides, formula = section.counted, range(len(section.runs)), section.formula
    if not entries:
        return
    empty = [fmean(not each.questions[side].answer for each in entries) for side in sides]
    yield Baseline("share of empty answers", empty)
    if formula is None:
        return
    known: dict[tuple[int, str], float] = {}  # both sides mostly have one context

    def score(answers: list[str]) -> float:
        for place, answer in enumerate(answers):
            if (place, answer) not in known:
                known[place, answer] = formula.score(entries[place].doc, answer)
        return fmean(known[each] for each in enumerate(answers))

    if word := section.runs[0].description.scoring.abstention:
        yield Baseline(f"baseline: always {word}", [score([word] * len(entries))] * len(sides))
    firsts = ([_first_sentence(each.questions[side].context) for each in entries] for side in sides)
    yield Baseline("baseline: the context's first sentence", list(map(score, firsts)))


def _first_sentence(context: str) -> str:
    context = context.lstrip()
    end = _SENTENCE_END.search(context)
    return context[: end.end()].rstrip() if end else context
