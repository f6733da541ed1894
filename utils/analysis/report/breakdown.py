"""Where a score comes from: its groups of questions, and trivial baselines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from ...runs.run import Total
from ..table.estimates import Estimate, estimate
from .sections import Section, in_order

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
