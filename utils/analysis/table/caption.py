"""What stands under a table or a figure. Each thing is said once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import product
from string import ascii_lowercase

from ...protocols.abstention import PRECISION, RECALL
from ...records.setup import ORACLE
from ...saved.run import NO_READER
from ..baselines import HUMANS
from ..cautions import ANSWER_TYPE_NOTE, Caution, footnote_texts
from ..wording import phrases, spellings
from .cells import Cell
from .study import Study

_LETTERS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]
_VISIBLE_NOTE = (
    "Whether an answer was shown depends on the run, so a group may hold other questions for each. "
    "Such scores are not ranked."
)
_ABSTENTION_NOTE = (
    "A question is unanswerable if at least half of its annotators say so. Abstention precision is "
    "over the questions on which a system abstained, and recall over the unanswerable ones."
)


class Caption:
    """A remark on all cells stands in the caption. One on only some is a footnote with a letter."""

    def __init__(self, study: Study, is_of_figure: bool = False) -> None:
        self._study = study
        self._is_of_figure = is_of_figure
        by_task = study.grouped(study.cells, ["task"])
        self._cells_by_task = {task: cells for (task,), cells in by_task.items()}
        self._texts = footnote_texts(
            remark for cell in study.cells for remark in self._remarks_on(cell)
        )
        self._of_all_cells = self._texts_of_all(study.cells)
        footnotes = dict.fromkeys(
            text for text in self._texts.values() if text not in self._of_all_cells
        )
        self._letters = dict(zip(footnotes, _LETTERS, strict=False))

    # Footnotes

    def marks(self, cells: Iterable[Cell | None], said: Collection[str] = ()) -> list[str]:
        """The letters of the footnotes that hold for all these cells.

        The letters in `said` are left out, as they already stand on the row or the column.
        """
        texts = self._texts_of_all([cell for cell in cells if cell])
        letters = [letter for text, letter in self._letters.items() if text in texts]
        return [letter for letter in letters if letter not in said]

    def footnotes(self) -> dict[str, str]:
        return {letter: f"{text}." for text, letter in self._letters.items()}

    def _texts_of_all(self, cells: list[Cell]) -> list[str]:
        """The texts of the remarks that each of these cells has."""
        by_cell = [[self._texts[remark] for remark in self._remarks_on(cell)] for cell in cells]
        if not by_cell:
            return []
        return [text for text in by_cell[0] if all(text in texts for texts in by_cell)]

    def _remarks_on(self, cell: Cell) -> list[Caution]:
        """All that must be said of one cell: its run's cautions, and remarks on its score."""
        said_of_task = self._data_remarks_of_task(cell.levels["task"])
        texts = [text for text in _data_remarks(cell) if text not in said_of_task]
        if cell.runs > 1:
            spread = "" if self._is_of_figure else ", with their standard deviation (sd)"
            texts.append(f"mean of {cell.runs} runs{spread}")
        if cell.levels["model"] == HUMANS:
            texts.append(f"each annotator against the others, on {cell.n:,} questions; not ranked")
        if not (cell.varies or self._is_of_figure):
            texts.append("no variation, and so no interval")
        return [*cell.cautions, *(Caution(kind=text, text=text) for text in texts)]

    def _data_remarks_of_task(self, task: str) -> list[str]:
        """The remarks on data, such as "test split", that hold for all of the task's cells."""
        first, *others = [_data_remarks(cell) for cell in self._cells_by_task[task]]
        return [text for text in first if all(text in remarks for remarks in others)]

    # Sentences

    def subject(self) -> str:
        """What all cells share, and the headings so leave out: "F1 of MODEL on quac, by turn"."""
        study = self._study
        words = self._shared_label("metric") or "Scores"
        model = self._shared_label("model")
        if model and study.cells[0].run.model != NO_READER:
            words += f" of {model}"
        task = self._shared_label("task")
        if task:
            words += f" on {task}"
        words += self.question_count_text(study.cells)
        if study.by:
            words += f", by {study.name(study.by)}"
        if any(study.is_in_percent(cell.metric) for cell in study.cells):
            words += ", in percent"
        return f"{words}."

    def _shared_label(self, factor: str) -> str | None:
        study = self._study
        if study.varying([factor]) or factor in study.row_factors:
            return None
        return study.label(factor, study.cells[0].levels[factor])

    def question_count_text(self, cells: list[Cell]) -> str:
        """The number of questions, in brackets.

        It is empty unless these cells all have the same.
        """
        sizes = {cell.n for cell in cells if cell.levels["model"] != HUMANS}
        if len(sizes) != 1 or self._study.is_by_group:
            return ""
        return f" ({sizes.pop():,} questions)"

    def intervals(self, opening: str) -> str:
        """The sentence on the intervals, which starts with such words as "Brackets are"."""
        units = " or ".join(dict.fromkeys(cell.run.unit for cell in self._study.cells))
        return f"{opening} 95% intervals, clustered by {units}."

    def caveats(self) -> Iterator[str]:
        """The sentences that follow the footnotes."""
        study = self._study
        for text in self._of_all_cells:
            yield f"All scores: {text}."
        yield from self._sentences_on_tasks()
        for model, window in study.windows.items():
            yield f"{study.label('model', model)} has a window of {window:,} tokens."
        oracles = [cell for cell in study.cells if cell.run.setup.context == ORACLE]
        if oracles:
            name = study.label("context", ORACLE) if "context" in oracles[0].levels else ORACLE
            yield f"The context {name} is an oracle: it uses gold evidence."
        yield from self._definitions()
        if any(cell.partial or cell.origin != "official" for cell in study.cells):
            yield "These are not benchmark scores."
        yield from study.notes

    def _definitions(self) -> Iterator[str]:
        """Sentences that define any group or metric that a reader might take for another."""
        metrics = {cell.metric for cell in self._study.cells}
        has_answer_f1 = any(metric.startswith("answer_f1") for metric in metrics)
        if self._study.by == "answer_type" and has_answer_f1:
            yield ANSWER_TYPE_NOTE
        if self._study.by == "answer_visible":
            yield _VISIBLE_NOTE
        if metrics & {PRECISION, RECALL}:
            yield _ABSTENTION_NOTE

    def _sentences_on_tasks(self) -> Iterator[str]:
        """The facts about the tasks. Those that hold for the same tasks share a sentence."""
        tasks_by_fact = defaultdict(list)
        for task in self._cells_by_task:
            for fact in self._facts_about(task):
                tasks_by_fact[fact].append(self._study.label("task", task))
        facts_by_subject = defaultdict(list)
        for fact, tasks in tasks_by_fact.items():
            is_of_all = len(tasks) > 1 and len(tasks) == len(self._cells_by_task)
            facts_by_subject["All tasks" if is_of_all else ", ".join(tasks)].append(fact)
        for subject, facts in facts_by_subject.items():
            yield f"{subject}: {'; '.join(facts)}."

    def _facts_about(self, task: str) -> list[str]:
        cells = self._cells_by_task[task]
        facts = [_about_variant(cell) for cell in cells]
        facts += [cell.run.description.label for cell in cells]
        facts += self._data_remarks_of_task(task)
        facts += [phrase for cell in cells for phrase in _unnamed_settings(cell)]
        return [fact for fact in dict.fromkeys(facts) if fact]


def _about_variant(cell: Cell) -> str | None:
    """Words for the caption if the cell's run is a variant of a task, or else None.

    With `--rows setup`, a variant stands in its parent's column. Otherwise it has its own.
    """
    parent = cell.run.description.parent
    if parent is None:
        return None
    if parent != cell.levels["task"]:
        return f"variant of {parent}"
    if cell.task != parent:
        return f"{cell.task} is a variant of it"
    if cell.run.setup.own_history:
        return "a variant has the model's own answers as its history"
    return "a variant of it has the same name"


def _data_remarks(cell: Cell) -> list[str]:
    """How its data differ from the official validation split."""
    remarks = []
    if cell.split != "validation":
        remarks.append(f"{cell.split} split")
    if cell.origin != "official":
        remarks.append(f"{cell.origin} data")
    return remarks


def _unnamed_settings(cell: Cell) -> list[str]:
    """What must stand beside the score, and is not in the name of the cell's row or column."""
    unnamed = {
        name: spellings(name, value)[0]
        for name, value in cell.run.setup.labelled.items()
        if name not in cell.levels
    }
    return phrases(unnamed)
