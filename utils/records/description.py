"""What a task says of itself. It is saved with each run, so that the commands need no YAML."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from .. import tasks_path
from ..protocols.scoring import Scorer, Scoring, packs_scorers, scoring_of
from .definition import wording_parts
from .hashing import short_hash
from .setup import Setup

# The version of what the pack adds to lm-eval's results and samples files.
RUN_FORMAT = 5


@dataclass(frozen=True)
class Description:
    """What a task asks and how it scores, as far as a reader of its runs needs to know."""

    corpus: str
    cluster: str  # the doc field within which questions are not independent
    headline: str  # the main metric
    averaged: list[str]  # the scorer's metrics that are means over questions
    scorer: str | None  # the name of one of the pack's; None for a user's own
    shows: str  # in words, what the model is given
    parts: dict[str, str]  # a hash for each part of the definition
    parent: str | None = None  # the task that it is a variant of
    label: str | None = None  # words that must stand beside its name
    compare_with: list[str] = field(default_factory=list)  # the tasks that a diff sets it against
    covered_by: str | None = None  # a task that asks every question of this data set
    asks_only: str | None = None  # the kind of answer that a question must have
    filter: str = "none"  # the first of `filter_list`, which the commands read
    takes_context: bool = False  # whether the `context` setting applies to it
    per_annotation: bool = False  # docs have no ids, and repeat a question for each annotator
    choices: list[str] = field(default_factory=list)  # answers chosen by log-likelihood

    @property
    def definition(self) -> str:
        """One hash of all parts, for the signature."""
        return short_hash(self.parts, 12)

    @property
    def remarks(self) -> str | None:
        """What must stand beside the task's name."""
        remarks = []
        if self.parent:
            remarks.append(f"variant of {self.parent}")
        if self.label:
            remarks.append(self.label)
        return "; ".join(remarks) or None

    def label_of_run(self, setup: Setup) -> str | None:
        """What must stand beside the score of a run with this setup."""
        remarks = [words for words in (self.remarks, setup.label) if words]
        return "; ".join(remarks) or None

    @cached_property
    def packs_scorer(self) -> Scorer | None:
        """The scoring function, unless it is a user's own."""
        return packs_scorers().get(self.scorer or "")

    @cached_property
    def scoring(self) -> Scoring:
        return scoring_of(self.packs_scorer)

    @property
    def lenient_metric(self) -> str | None:
        """The name of the lenient score that the commands can compute from a run's replies."""
        metric = self.scoring.metric
        if metric is None or self.scoring.lenient_answer is None or self.per_annotation:
            return None
        return f"{metric.name}_lenient"


@cache
def packs_task_files() -> dict[str, Path]:
    """The pack's own YAMLs, by the name of the task that each is called after."""
    return {path.stem: path for path in tasks_path().glob("*/*.yaml")}


@dataclass(frozen=True)
class StockTask:
    """What the pack knows of one of lm-eval's own `qasper` tasks."""

    headline: str
    asks_only: str
    wording: str
    choices: list[str]


STOCK_TASKS = {
    "qasper_bool": StockTask(
        headline="f1",
        asks_only="a yes/no answer",
        wording="with a choice of yes or no",
        choices=["No", "Yes"],
    ),
    "qasper_freeform": StockTask(
        headline="f1_abstractive",
        asks_only="a free-form answer",
        wording="free-form questions",
        choices=[],
    ),
}


def of_stock_task(name: str, config: Mapping[str, object]) -> Description:
    """Describe one of lm-eval's own `qasper` tasks, from its config.

    Only its wording is hashed, since lm-eval's version of the task stands for its hooks.
    """
    stock = STOCK_TASKS[name]
    return Description(
        corpus="qasper",
        cluster="title",
        headline=stock.headline,
        averaged=[] if stock.choices else [stock.headline],
        scorer="score_qasper_full",  # by which a comparison scores its replies
        shows=f"title and abstract, {stock.wording} (lm-eval's qasper)",
        parts=wording_parts(config),
        label="lm-eval's, not qaspercut's protocol",
        compare_with=["qaspercut", "qasper_full"],
        covered_by="qasper_full",
        asks_only=stock.asks_only,
        per_annotation=True,
        choices=stock.choices,
    )
