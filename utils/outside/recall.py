"""`seekqa recall`: how much evidence each context holds, as a table of runs without replies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..analysis.table.cells import Table
from ..analysis.table.compute import build_table
from ..analysis.wording import listed
from ..harness.contexts import Contexts, choose_contexts
from ..harness.loading import load_task
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..protocols.contexts import evidence_recall
from ..protocols.scoring import Doc
from ..records.findings import Finding
from ..records.question import Question
from ..records.reply import Reply
from ..records.setup import SETTINGS, Setup
from ..records.signature import signature
from ..run.budget import ContextCounter
from ..saved.run import Model, SavedRun, Source, Total

if TYPE_CHECKING:
    import pandas

Counts = int | str | Iterable[int | str] | None
_METRIC = "evidence_recall"
_MARGIN = 100  # characters, beyond which text changes no earlier token


def recall(
    *contexts: str | Path | Sequence[str | Path],
    budget: Counts = None,
    top_passages: Counts = None,
    **settings: Any,
) -> "pandas.DataFrame":
    """The rows of `seekqa recall --csv`. `settings` are others, such as `data` or `tokenizer`."""
    given = [item for one in contexts for item in ([one] if isinstance(one, str | Path) else one)]
    settings |= {"budget": budget, "top_passages": top_passages}
    return recall_table(given, settings).to_frame()


def recall_table(given: Sequence[str | Path], settings: dict[str, Any]) -> Table:
    swept = {name: _counts(name, settings.get(name)) for name in ("budget", "top_passages")}
    if not given:
        raise SeekqaError("Give a context, such as bm25, paper or a file.")
    if any(swept["budget"]) and not settings.get("tokenizer"):
        raise SeekqaError("A budget counts tokens. Name the reader's tokenizer with --tokenizer.")
    task = load_task("qasper_full", settings | dict.fromkeys([*swept, "context"]), None)
    counter = ContextCounter(task.named_tokenizer()) if any(swept["budget"]) else None
    docs, papers = task.eval_docs.to_list(), task.dataset.records(task.split)
    shared = replace(task.setup_of(range(len(docs))), stop_seed=None, made_by="recall")
    runs = []
    for name in dict.fromkeys(map(str, given)):
        contexts = choose_contexts(SETTINGS["context"].read("context", name), docs, papers)
        for top_passages in swept["top_passages"]:
            texts = (contexts.text(doc, top_passages) for doc in docs)
            values = map(partial(_recalls, swept["budget"], counter), docs, texts)
            for budget, own in zip(swept["budget"], zip(*values, strict=True), strict=True):
                setup = replace(
                    shared,
                    context=contexts.value,
                    top_passages=top_passages,
                    budget=budget,
                    budget_tokenizer=counter.identity if counter and budget else None,
                )
                run = _run(task, setup, docs, own, Source(name))
                runs.append(replace(run, saved_findings=_findings(contexts, len(docs))))
    given_counts = (name for name in swept if any(swept[name]))
    by = max(given_counts, key=lambda name: len(swept[name]), default=None)
    return build_table(runs, [], None, _METRIC, by, "setup")


def _findings(contexts: Contexts, questions: int) -> list[Finding]:
    """A question that a ranking leaves out counts as 0, which must mark the score."""
    if not contexts.unranked:
        return []
    return [Finding("unranked", len(contexts.unranked), questions, "")]


def _counts(name: str, given: Counts) -> list[int | None]:
    if isinstance(given, str):
        given = listed(given)
    values = given if isinstance(given, Iterable) else [given]
    return list(dict.fromkeys(SETTINGS[name].read(name, value) for value in values)) or [None]


def _recalls(
    budgets: list[int | None], counter: ContextCounter | None, doc: Doc, text: str
) -> list[float | None]:
    """One for each budget. Counting tokens is most of the work, so it counts as few as it can."""
    recall_within = cache(lambda size: evidence_recall(doc, text[:size]))
    # Once one annotator's evidence is whole, what follows cannot add to the recall.
    wholes = (texts for texts in doc["evidence"] if texts and all(map(text.__contains__, texts)))
    ends = (max(text.find(passage) + len(passage) for passage in texts) for texts in wholes)
    if (end := min(ends, default=0)) and recall_within(end) == 1:
        text = text[: end + _MARGIN]
    else:
        end = len(text)

    def recall_at(budget: int | None) -> float | None:
        if not (counter and budget and recall_within(end)):
            return recall_within(end)
        least, most, _ = counter.budget_end(text, budget)
        if recall_within(min(least, end)) == recall_within(min(most, end)):
            return recall_within(min(most, end))
        return recall_within(min(len(counter.cut(text, budget)), end))

    return [*map(recall_at, budgets)]


def _run(
    task: SeekqaTask, setup: Setup, docs: list[Doc], values: Sequence[Any], source: Source
) -> SavedRun:
    questions = [
        Question(number, doc["id"], doc["paper_id"], doc, "", "", "", {_METRIC: value}, Reply())
        for number, (doc, value) in enumerate(zip(docs, values, strict=True))
    ]
    return SavedRun(
        task=task.task_name,
        description=replace(task.description, label=None),  # which speaks of the prompt
        model=Model("no reader", "recall"),
        setup=setup,
        totals={_METRIC: Total(None, is_outdated=True)},  # so it is taken from the questions
        signature_text=signature(task.task_name, setup),
        source=source,
        read_questions=lambda: questions,
        has_current_findings=True,
    )
