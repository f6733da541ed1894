"""A section of the page: one run or a pair of runs, with its questions and their groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...protocols.scoring import Metric
from ...records.question import Question
from ...saved.groups import FIXED_GROUPINGS, groups_of
from ...saved.metrics import is_mean, is_right_choice, lenient_answer_of, value_of
from ...saved.pairing import Pair
from ...saved.run import SavedRun, Source
from ..baselines import baselines_on
from ..cautions import cautions_of
from ..diff import Comparison
from ..estimates import Estimate, estimate_of, estimate_of_difference, side_values
from ..wording import natural_order
from .given import is_function


class Group(NamedTuple):
    """Some of a section's questions, such as those at turn 3."""

    kind: str  # what `seekqa table --by` calls it, or empty for a group that only the page has
    label: str

    def __str__(self) -> str:
        if not self.kind:
            return self.label
        return f"{self.kind.replace('_', ' ')}: {self.label}"


def in_order(groups: Iterable[Group]) -> list[Group]:
    """The groups sorted by kind and then by label. The page's own come last."""
    kinds = [*FIXED_GROUPINGS, ""]
    return sorted(groups, key=lambda group: (kinds.index(group.kind), natural_order(group.label)))


@dataclass
class Section:
    """What the page shows for one choice in its Task menu. It has one side or two."""

    runs: tuple[SavedRun, ...]  # one for each side
    names: tuple[str, ...]  # one for each side
    metric: str
    formula: Metric | None  # the metric's, if it can score other replies than the logged ones
    entries: list[Pair]  # one for each question, with every side's reply and score
    comparison: Comparison | None = None
    key: str = field(init=False)  # names the section in a link

    def __post_init__(self) -> None:
        self.key = ".".join(run.task for run in self.runs)

    @classmethod
    def of_task(cls, run: SavedRun, name: str) -> "Section":
        """The section of one run, whose model is called `name`."""
        metric = _metric_to_list(run)
        entries = []
        for question in run.questions:
            score = _score_of(run, question, metric)
            entries.append(Pair(question.doc, question.cluster, (question,), (score,)))
        formula = run.description.scoring.metric
        if formula and formula.name != metric:
            formula = None
        return cls((run,), (name,), metric, formula, entries)

    @classmethod
    def of_comparison(cls, comparison: Comparison) -> "Section":
        """The section of two runs, on the questions that they share."""
        model_a, model_b = comparison.contrast.models
        return cls(
            runs=comparison.runs,
            names=(f"{model_a} on {comparison.a}", f"{model_b} on {comparison.b}"),
            metric=comparison.metric,
            formula=comparison.common_metric.formula,
            entries=comparison.pairs,
            comparison=comparison,
        )

    @property
    def sides(self) -> tuple[str, ...]:
        """What the page calls each side."""
        if self.comparison:
            return ("A", "B")
        return ("the function",) if is_function(self.runs[0]) else ("the model",)

    @property
    def title(self) -> str:
        if not self.comparison:
            return f"{self.runs[0].task}: {self.names[0]}"
        tasks = dict.fromkeys(run.task for run in self.runs)
        return " against ".join(tasks)

    def sides_from(self, source: Source) -> list[int]:
        """The sides whose runs are from this results file: 0 for A, and 1 for B."""
        return [side for side, run in enumerate(self.runs) if run.source is source]

    @cached_property
    def counted(self) -> list[Pair]:
        """The entries that count under the metric."""
        return [entry for entry in self.entries if entry.counts]

    def lenient_scores(self, entry: Pair) -> list[float | None]:
        """Each side's lenient score, by the formula and references of its strict one.

        It is None if it is not known, or if the lenient answer is the strict one.
        """
        return [self._lenient_score(entry, side) for side in range(len(self.runs))]

    def _lenient_score(self, entry: Pair, side: int) -> float | None:
        if self.formula is None or entry.scores[side] is None:
            return None
        run = self.runs[side]
        question = entry.questions[side]
        answer = lenient_answer_of(run, question)
        if self.formula.abstention and answer == run.description.scoring.abstention:
            answer = self.formula.abstention
        if answer == question.answer:
            return None
        return self.formula.lenient_value(entry.doc, answer)

    @cached_property
    def groups(self) -> list[list[Group]]:
        """For each entry, the groups that it is in."""
        groups = [self._pages_own_groups(entry) for entry in self.entries]
        for kind in FIXED_GROUPINGS:
            for place, label in enumerate(self._labels(kind)):
                groups[place].append(Group(kind, label))
        return groups

    def _labels(self, kind: str) -> list[str]:
        """Each entry's group of this kind, from the first side that knows it, if any does."""
        if not self.entries:
            return []
        for side, run in enumerate(self.runs):
            questions = [entry.questions[side] for entry in self.entries]
            labels = groups_of(run, questions, kind)
            if labels:
                return labels
        return []

    def _pages_own_groups(self, entry: Pair) -> list[Group]:
        """The groups that the entry's protocol names, and whether its context was trimmed."""
        labels: list[str] = []
        for run, question in zip(self.runs, entry.questions, strict=True):
            labels += run.description.scoring.groups(question.doc)
        # Each of these is 1, 0, or None where it is not known.
        trimmed = [question.values.get("trimmed") for question in entry.questions]
        if any(trimmed):
            labels.append("trimmed on either side" if self.comparison else "trimmed")
        elif 0 in trimmed:
            labels.append("not trimmed")
        return [Group("", label) for label in dict.fromkeys(labels)]

    def by_group(self) -> Iterator[tuple[str, list[Estimate]]]:
        """The rows of the overview's table: all questions that count, and then each group."""
        if not self.counted:
            return
        yield "all that count", self._estimates(self.counted)

        members = defaultdict(list)
        for entry, groups in zip(self.entries, self.groups, strict=True):
            if entry.counts:
                for group in groups:
                    members[group].append(entry)
        for group in in_order(members):
            yield str(group), self._estimates(members[group])

    def _estimates(self, entries: list[Pair]) -> list[Estimate]:
        """Each side's score on these entries, followed by A minus B in a comparison."""
        estimates = [estimate_of(side_values(entries, side)) for side in range(len(self.runs))]
        if self.comparison:
            estimates.append(estimate_of_difference(entries))
        return estimates

    def baselines(self) -> dict[str, list[float]]:
        """By name, what each baseline scores on these questions with each side's contexts."""
        if self.comparison:
            return self.comparison.baselines
        return baselines_on(self.entries, self.runs[0].description.scoring, self.formula)

    @staticmethod
    def cautions(run: SavedRun) -> list[str]:
        return [caution.text for caution in cautions_of(run)]

    @staticmethod
    def unanswered(run: SavedRun) -> str:
        """How many of the run's questions have no answer, and why. Empty if all have one."""
        causes = Counter(
            _why_unanswered(question) for question in run.questions if not question.answer
        )
        if not causes:
            return ""
        counts = ", ".join(f"{count} from {cause}" for cause, count in causes.items())
        return f"{causes.total()} of {len(run.questions)} questions have no answer: {counts}."


def _metric_to_list(run: SavedRun) -> str:
    """The run's first metric of which each question has a value."""
    description = run.description
    if description.choices:
        return "accuracy"
    return next(iter(description.averaged), description.headline)


def _score_of(run: SavedRun, question: Question, metric: str) -> float | None:
    if run.description.choices:
        return float(is_right_choice(question))
    if not is_mean(run, metric):
        return None
    score: float | None = value_of(run, question, metric)
    return score


def _why_unanswered(question: Question) -> str:
    if "failed" in question.states:
        return "a failed request"
    if "cut_off" in question.states:
        return "reasoning that was cut off"
    return "an empty reply"
