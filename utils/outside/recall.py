"""`seekqa recall`: how much evidence each context holds, as a table of runs without replies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..analysis.table.cells import Table
from ..analysis.table.compute import TableChoices, build_table
from ..analysis.wording import Names, listed
from ..harness.contexts import Contexts, choose_contexts
from ..harness.loading import load_task
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..protocols.contexts import EVIDENCE_RECALL, evidence_recall
from ..protocols.evidence import EVIDENCE_F1
from ..protocols.scoring import Doc, Scores
from ..records.findings import Finding
from ..records.question import Question
from ..records.reply import Reply, Retrieved
from ..records.setup import SETTINGS, Setup
from ..records.signature import signature
from ..run.budget import ContextCounter
from ..saved.run import NO_READER, SavedRun, Source, Total

if TYPE_CHECKING:
    import pandas

Counts = int | str | Iterable[int | str] | None  # one number or several, as a user may give them
_MARGIN = 100  # characters. Text that lies further on changes no earlier token.


def recall(
    *contexts: str | Path | Sequence[str | Path],
    budget: Counts = None,
    top_passages: Counts = None,
    metric: Names = None,
    **settings: Any,
) -> "pandas.DataFrame":
    """The rows of `seekqa recall --csv`. `settings` are others, such as `data` or `tokenizer`."""
    names: list[str | Path] = []
    for given in contexts:
        names += [given] if isinstance(given, str | Path) else given
    settings |= {"budget": budget, "top_passages": top_passages}
    return recall_table(names, settings, metric).to_frame()


def recall_table(names: Sequence[str | Path], settings: dict[str, Any], metric: Names) -> Table:
    """A row for each named context. `budget` and `top_passages` may each have several values."""
    budgets = _counts("budget", settings.get("budget"))
    passage_counts = _counts("top_passages", settings.get("top_passages"))
    metrics = listed(metric or EVIDENCE_RECALL)
    if not names:
        raise SeekqaError("Give a context, such as bm25, paper or a file.")
    if any(budgets) and not settings.get("tokenizer"):
        raise SeekqaError("A budget counts tokens. Name the reader's tokenizer with --tokenizer.")
    _refuse_other_metrics(metrics, budgets, passage_counts)

    swept = dict.fromkeys(["budget", "top_passages", "context"])
    task = load_task("qasper_full", settings | swept, include_path=None)
    counter = ContextCounter(task.named_tokenizer()) if any(budgets) else None
    sweep = _Sweep(task, task.eval_docs.to_list(), budgets, counter, metrics)
    papers = task.dataset.records(task.split)
    runs = []
    for name in dict.fromkeys(map(str, names)):
        contexts = choose_contexts(SETTINGS["context"].read("context", name), sweep.docs, papers)
        for top_passages in passage_counts:
            runs += sweep.runs(contexts, top_passages, Source(name))
    by = _setting_of_columns(budgets, passage_counts)
    return build_table(runs, [], TableChoices(metric=metrics, by=by, rows="setup"))


def _counts(name: str, given: Counts) -> list[int | None]:
    """The distinct values of a setting. It is [None] if there are none."""
    if isinstance(given, str):
        given = listed(given)
    values = given if isinstance(given, Iterable) else [given]
    return list(dict.fromkeys(SETTINGS[name].read(name, value) for value in values)) or [None]


def _refuse_other_metrics(
    metrics: list[str], budgets: list[int | None], passage_counts: list[int | None]
) -> None:
    for metric in metrics:
        if metric not in (EVIDENCE_RECALL, EVIDENCE_F1):
            raise SeekqaError(
                f"--metric {metric} needs a reader. Use {EVIDENCE_RECALL} or {EVIDENCE_F1}."
            )
    if EVIDENCE_F1 in metrics and any(budgets):
        raise SeekqaError(
            f"{EVIDENCE_F1} scores whole passages, which a budget would cut. Give --top_passages "
            "in place of --budget."
        )


def _setting_of_columns(budgets: list[int | None], passage_counts: list[int | None]) -> str | None:
    """Which of `budget` and `top_passages` gets the table's columns: the one with more values."""
    if any(budgets) and (len(budgets) >= len(passage_counts) or not any(passage_counts)):
        return "budget"
    return "top_passages" if any(passage_counts) else None


@dataclass(frozen=True)
class _Sweep:
    """Measures contexts on one set of questions, at each budget."""

    task: SeekqaTask
    docs: list[Doc]
    budgets: list[int | None]
    counter: ContextCounter | None
    metrics: list[str]

    def runs(self, contexts: Contexts, top_passages: int | None, source: Source) -> list[SavedRun]:
        """A run for each budget."""
        evidence_scores = self._evidence_scores(contexts, top_passages)
        recalls = [self._recalls(doc, contexts.text(doc, top_passages)) for doc in self.docs]
        runs = []
        for budget in self.budgets:
            setup = replace(
                self.task.setup_of(range(len(self.docs))),
                stop_seed=None,
                made_by=NO_READER.backend,
                context=contexts.value,
                top_passages=top_passages,
                budget=budget,
                budget_tokenizer=self.counter.identity if self.counter and budget else None,
            )
            values = [
                scores | {EVIDENCE_RECALL: by_budget[budget]}
                for scores, by_budget in zip(evidence_scores, recalls, strict=True)
            ]
            runs.append(self._run(setup, values, contexts, source))
        return runs

    def _evidence_scores(self, contexts: Contexts, top_passages: int | None) -> list[Scores]:
        """Each question's Evidence-F1, if that is wanted. One text counts by its paragraphs."""
        if EVIDENCE_F1 not in self.metrics:
            return [{} for _ in self.docs]
        retrieved = []
        for doc in self.docs:
            ranking = contexts.ranking(doc, top_passages)
            retrieved.append(Retrieved(contexts.text(doc, None) if ranking is None else ranking))
        meter = replace(self.task.retrieval, shown=None)
        return meter.measure(self.docs, retrieved, counter=None).metrics

    def _recalls(self, doc: Doc, context: str) -> dict[int | None, float | None]:
        """The recall by budget. Counting tokens is most of the work, so few are counted."""
        end = _end_of_useful_part(doc, context)
        text = context[: end + _MARGIN]

        @cache
        def recall_within(length: int) -> float | None:
            return evidence_recall(doc, text[: min(length, end)])

        def recall_at(budget: int | None) -> float | None:
            uncut = recall_within(end)
            if self.counter is None or budget is None:
                return uncut
            if not uncut:  # The context holds no evidence, so a cut changes nothing.
                return uncut
            # The exact place of the cut is slow to find, and matters only if evidence is near it.
            bounds = self.counter.budget_end(text, budget)
            if recall_within(bounds.earliest) == recall_within(bounds.latest):
                return recall_within(bounds.latest)
            return recall_within(len(self.counter.cut(text, budget)))

        return {budget: recall_at(budget) for budget in self.budgets}

    def _run(
        self, setup: Setup, values: list[Scores], contexts: Contexts, source: Source
    ) -> SavedRun:
        """A run with no replies, in the form that a table takes. `values` are each question's."""
        questions = [
            Question(
                number,
                id=doc["id"],
                cluster=doc["paper_id"],
                doc=doc,
                context="",
                reply="",
                answer="",
                values=values[number],
                received=Reply(),
            )
            for number, doc in enumerate(self.docs)
        ]
        findings = []
        if contexts.unranked:  # Such a question counts as 0, which must mark the score.
            findings.append(Finding("unranked", len(contexts.unranked), len(questions)))
        return SavedRun(
            task=self.task.task_name,
            description=replace(self.task.description, label=None),  # That speaks of the prompt.
            model=NO_READER,
            setup=setup,
            # An outdated total is computed anew from the questions.
            totals={metric: Total(None, is_outdated=True) for metric in self.metrics},
            signature_text=signature(self.task.task_name, setup),
            source=source,
            read_questions=lambda: questions,
            saved_findings=findings,
            has_current_findings=True,
        )


def _end_of_useful_part(doc: Doc, context: str) -> int:
    """Where one annotator's evidence is first complete, or else the end of the context.

    More text cannot add to a recall of 1.
    """
    ends = [
        max(context.find(passage) + len(passage) for passage in evidence)
        for evidence in doc["evidence"]
        if evidence and all(passage in context for passage in evidence)
    ]
    if ends and evidence_recall(doc, context[: min(ends)]) == 1:
        return int(min(ends))
    return len(context)
