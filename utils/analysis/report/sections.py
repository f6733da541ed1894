"""A report's sections, each one task or a pair of runs, with their groups and baselines."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...protocols.qasper import ANSWER_F1, UNANSWERABLE
from ...protocols.scoring import Metric
from ...saved.groups import FIXED_GROUPINGS, groups_of
from ...saved.metrics import is_mean, lenient_answer_of, value_of
from ...saved.pairing import Pair
from ...saved.run import SavedRun
from ..baselines import baselines_on
from ..cautions import cautions_of
from ..diff import Comparison
from ..estimates import Estimate, estimate_of, estimate_of_difference, side_values
from ..wording import natural_order

_CAUSES = {"failed": "a failed request", "cut_off": "reasoning that was cut off"}


class Group(NamedTuple):
    kind: str  # what `seekqa table --by` calls it, or empty for a group of the report's own
    label: str

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')}: {self.label}" if self.kind else self.label


def in_order(groups: set[Group]) -> list[Group]:
    kinds = [*FIXED_GROUPINGS, ""]
    return sorted(groups, key=lambda group: (kinds.index(group.kind), natural_order(group.label)))


@dataclass
class Section:
    runs: tuple[SavedRun, ...]
    names: tuple[str, ...]  # one for each side
    metric: str
    formula: Metric | None
    entries: list[Pair]
    comparison: Comparison | None = None

    def __post_init__(self) -> None:
        tasks = list(dict.fromkeys(run.task for run in self.runs))
        self.key = ".".join(run.task for run in self.runs)  # names it in a link
        self.sides = ("A", "B") if self.comparison else ("the model",)
        self.title = " against ".join(tasks) + ("" if self.comparison else f": {self.names[0]}")
        self.counted = [entry for entry in self.entries if None not in entry.scores]
        self.cautions = [[item.text for item in cautions_of(run)] for run in self.runs]

    @classmethod
    def of_task(cls, run: SavedRun, name: str) -> "Section":
        about, formula = run.description, run.description.scoring.metric
        metric = "accuracy" if about.choices else next(iter(about.averaged), about.headline)
        entries = []
        for question in run.questions:
            score = value_of(run, question, metric) if is_mean(run, metric) else None
            if about.choices:
                score = float(question.answer.lower() == question.doc["answer"])
            entries.append(Pair(question.doc, question.cluster, (question,), (score,)))
        formula = formula if formula and formula.name == metric else None
        return cls((run,), (name,), metric, formula, entries)

    @classmethod
    def of_comparison(cls, pair: Comparison) -> "Section":
        names = (
            f"{model} on {run.task}"
            for model, run in zip(pair.contrast.models, pair.runs, strict=True)
        )
        return cls(pair.runs, tuple(names), *pair.common_metric, pair.pairs, pair)

    def lenient_scores(self, entry: Pair) -> list[float | None]:
        """By the formula and references of the scores beside them. None if that is not known."""
        scores = []
        for run, question, strict in zip(self.runs, entry.questions, entry.scores, strict=True):
            answer = lenient_answer_of(run, question)
            if self.formula is ANSWER_F1 and answer == run.description.scoring.abstention:
                answer = UNANSWERABLE  # as these references word it
            formula = self.formula if strict is not None and answer != question.answer else None
            scores.append(formula.lenient_value(entry.doc, answer) if formula else None)
        return scores

    @cached_property
    def groups(self) -> list[list[Group]]:
        """For each entry, the groups that it is in."""
        groups = [self._own_groups(entry) for entry in self.entries]
        questions = zip(*(entry.questions for entry in self.entries), strict=True)
        sides = list(zip(self.runs, questions, strict=False))
        for kind in FIXED_GROUPINGS:
            labels = next(filter(None, (groups_of(run, own, kind) for run, own in sides)), [])
            for found, label in zip(groups, labels, strict=False):
                found.append(Group(kind, label))
        return groups

    def _own_groups(self, entry: Pair) -> list[Group]:
        sides = zip(self.runs, entry.questions, strict=True)
        labels = [
            label for run, item in sides for label in run.description.scoring.groups(item.doc)
        ]
        trimmed = [question.values.get("trimmed") for question in entry.questions]
        if any(trimmed):
            labels.append("trimmed on either side" if self.comparison else "trimmed")
        elif 0 in trimmed:
            labels.append("not trimmed")
        return [Group("", label) for label in dict.fromkeys(labels)]

    def by_group(self) -> Iterator[tuple[str, list[Estimate]]]:
        """All questions that count and then each group of them, with every side's score."""
        members = defaultdict(list)
        for entry, groups in zip(self.entries, self.groups, strict=True):
            for group in groups if None not in entry.scores else []:
                members[group].append(entry)
        named = [(str(group), members[group]) for group in in_order(set(members))]
        for label, entries in [("all that count", self.counted), *named] if self.counted else []:
            estimates = [estimate_of(side_values(entries, side)) for side in range(len(self.runs))]
            if self.comparison:
                estimates.append(estimate_of_difference(entries))
            yield label, estimates

    def unanswered(self, run: SavedRun) -> str:
        """How many questions have no answer, and why. Empty if all have one."""
        causes = Counter(
            next(
                (name for state, name in _CAUSES.items() if state in item.states), "an empty reply"
            )
            for item in run.questions
            if not item.answer
        )
        parts = ", ".join(f"{count} from {cause}" for cause, count in causes.items())
        return (
            parts and f"{causes.total()} of {len(run.questions)} questions have no answer: {parts}."
        )

    def baselines(self) -> dict[str, list[float]]:
        """What a score should be read against, on the same questions and under the same metric."""
        return baselines_on(self.entries, self.runs[0].description.scoring, self.formula)
