"""Read each run's samples once, and keep only the few numbers that a table needs of them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ...messages import SeekqaError
from ...metrics.statistics import Items
from ...records.findings import Finding, count_states
from ...records.hashing import short_hash
from ...records.question import Question
from ...saved.files import NoSamplesError
from ...saved.groups import GROUPINGS, groups_of
from ...saved.metrics import IncomparableError, clustered_values
from ...saved.run import SavedRun

Group = str | None  # None stands for all of a run's questions


@dataclass
class _Extract:
    """What is kept of one run. It has only the findings if the run has no samples."""

    findings: list[Finding]
    groups: list[str] = field(default_factory=list)
    values: dict[tuple[str, Group], Items | None] = field(default_factory=dict)  # by metric first
    members: dict[Group, str] = field(default_factory=dict)


class Extracts:
    """The extracts of all of a table's runs. A run is read when it is first asked about."""

    def __init__(
        self, metrics: Sequence[str | None], grouping: str | None, notes: list[str]
    ) -> None:
        """A metric of None stands for each run's headline."""
        self._metrics = metrics
        self._grouping = grouping
        self._notes = notes
        self._by_run: dict[SavedRun, _Extract] = {}

    def values(self, run: SavedRun, metric: str, group: Group) -> Items | None:
        """The cluster and value of each question in the group.

        It is None if the run has no samples or no such group, or if the metric is not a mean.
        """
        return self._extract(run).values.get((metric, group))

    def groups(self, run: SavedRun) -> list[str]:
        return self._extract(run).groups

    def members(self, run: SavedRun, group: Group) -> str | None:
        """A hash of which questions are in the group, if that depends on the run."""
        return None if group is None else self._extract(run).members.get(group)

    def findings(self, run: SavedRun) -> list[Finding]:
        return run.saved_findings if run.has_current_findings else self._extract(run).findings

    def _extract(self, run: SavedRun) -> _Extract:
        if run not in self._by_run:
            self._by_run[run] = self._read(run)
        return self._by_run[run]

    def _read(self, run: SavedRun) -> _Extract:
        """Read the run's samples, and keep its findings and each metric's values by group."""
        try:
            questions = run.read_questions()
        except NoSamplesError:
            return _Extract(run.saved_findings)
        except SeekqaError as error:
            self._notes.append(f"A run counts as one without samples: {error}")
            return _Extract(run.saved_findings)

        extract = _Extract(count_states(questions, run.description.headline))
        for group, members in self._by_group(run, questions).items():
            if group is not None:
                extract.groups.append(group)
            if self._grouping and GROUPINGS[self._grouping].depends_on_run:
                extract.members[group] = short_hash(sorted(str(member.id) for member in members))
            for wanted in self._metrics:
                metric = wanted or run.description.headline
                with suppress(IncomparableError):
                    extract.values[metric, group] = clustered_values(run, members, metric)
        return extract

    def _by_group(self, run: SavedRun, questions: list[Question]) -> dict[Group, list[Question]]:
        if self._grouping is None:
            return {None: questions}
        groups = groups_of(run, questions, self._grouping)
        if groups is None:
            return {}
        by_group: dict[Group, list[Question]] = defaultdict(list)
        for group, question in zip(groups, questions, strict=True):
            by_group[group].append(question)
        return by_group
