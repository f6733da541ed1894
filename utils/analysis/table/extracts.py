"""Read each run's samples at most once, and keep only the little that a table needs."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ...messages import SeekqaError
from ...metrics.significance import Items
from ...records.findings import Finding, count_states
from ...records.question import Question
from ...runs.groups import groups_of
from ...runs.results_files import NoSamplesError
from ...runs.run import Run
from ...runs.values import NotScoredError, clustered_values


@dataclass
class _Extract:
    findings: list[Finding]
    groups: list[str] = field(default_factory=list)
    values: dict[tuple[str, str | None], Items | None] = field(default_factory=dict)


class Extracts:
    def __init__(
        self, metrics: Sequence[str | None], grouping: str | None, notes: list[str]
    ) -> None:
        """A metric of None stands for each run's headline."""
        self._metrics, self._grouping, self._notes = metrics, grouping, notes
        self._extracts: dict[Run, _Extract] = {}

    def values(self, run: Run, metric: str, group: str | None) -> Items | None:
        """None if the run has no samples, or the metric is not a mean."""
        return self._extract(run).values.get((metric, group))

    def groups(self, run: Run) -> list[str]:
        return self._extract(run).groups

    def findings(self, run: Run) -> list[Finding]:
        return run.saved_findings if run.has_current_findings else self._extract(run).findings

    def _extract(self, run: Run) -> _Extract:
        if run not in self._extracts:
            self._extracts[run] = self._read(run)
        return self._extracts[run]

    def _read(self, run: Run) -> _Extract:
        try:
            questions = run.read_questions()
        except SeekqaError as error:
            if not isinstance(error, NoSamplesError):
                self._notes.append(f"A run counts as one without samples: {error}")
            return _Extract(run.saved_findings)
        extract = _Extract(count_states(questions, run.description.headline))
        members: dict[str | None, list[Question]] = {None: questions}
        if self._grouping:
            members = defaultdict(list)
            for group, question in zip(
                groups_of(run, questions, self._grouping) or [], questions, strict=False
            ):
                members[group].append(question)
            extract.groups = [group for group in members if group]
        for metric in (name or run.description.headline for name in self._metrics):
            for key, own in members.items():
                with suppress(NotScoredError):
                    extract.values[metric, key] = clustered_values(run, own, metric)
        return extract
