"""What stands under a table or a figure. Each thing is said once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from string import ascii_lowercase

from ...records.setup import ORACLE
from ..cautions import ANSWER_TYPE_NOTE, Caution, summed_up
from ..wording import phrases, spellings
from .cells import Cell
from .derived import HUMANS
from .study import Study

_LETTERS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]


class Caption:
    def __init__(self, study: Study, is_of_figure: bool = False) -> None:
        self._study, self._is_of_figure, cells = study, is_of_figure, study.cells
        self._by_task = study.grouped(cells, ["task"])
        self._texts = summed_up(item for cell in cells for item in self._remarks(cell))
        self._of_all = self._common_texts(cells)
        marked = dict.fromkeys(text for text in self._texts.values() if text not in self._of_all)
        self._letters = dict(zip(marked, _LETTERS, strict=False))

    def marks(self, cells: Iterable[Cell | None], said: Iterable[str] = ()) -> list[str]:
        """The letters of what holds for all these cells, but for those that are `said` already."""
        texts = self._common_texts([cell for cell in cells if cell])
        return [
            letter for text, letter in self._letters.items() if text in texts and letter not in said
        ]

    def footnotes(self) -> dict[str, str]:
        return {letter: f"{text}." for text, letter in self._letters.items()}

    def subject(self) -> str:
        """What all cells share, which the headings leave out."""
        study, first = self._study, self._study.cells[0]

        def shared(factor: str, wording: str) -> str:
            is_shared = not study.varying([factor]) and factor not in study.row_factors
            return wording % study.label(factor, first.levels[factor]) if is_shared else ""

        words = [
            shared("metric", "%s") or "Scores",
            shared("model", " of %s") if first.run.model.backend != "recall" else "",
            shared("task", " on %s"),
            self.size(study.cells),
            f", by {study.name(study.by)}" if study.by else "",
            ", in percent" if any(study.scale(cell.metric) == 100 for cell in study.cells) else "",
        ]
        return "".join(words) + "."

    def size(self, cells: list[Cell]) -> str:
        """The number of questions, if these cells have one."""
        sizes = {cell.n for cell in cells if cell.levels["model"] != HUMANS}
        is_one = len(sizes) == 1 and not self._study.is_by_group
        return f" ({sizes.pop():,} questions)" if is_one else ""

    def intervals(self, form: str) -> str:
        units = " or ".join(dict.fromkeys(cell.run.unit for cell in self._study.cells))
        return f"{form} 95% intervals, clustered by {units}."

    def caveats(self) -> Iterator[str]:
        cells, tasks = self._study.cells, defaultdict(list)
        yield from (f"All scores: {text}." for text in self._of_all)
        for (task,), own in self._by_task.items():
            facts = [
                *(_about_variant(cell) for cell in own),
                *(cell.run.description.label for cell in own),
                *self._data_of_task(own[0]),
                *(phrase for cell in own for phrase in _unnamed_settings(cell)),
            ]
            for fact in filter(None, dict.fromkeys(facts)):
                tasks[fact].append(self._study.label("task", task))
        by_tasks = defaultdict(list)
        for fact, names in tasks.items():
            is_of_all = len(names) == len(self._by_task) > 1
            by_tasks["All tasks" if is_of_all else ", ".join(names)].append(fact)
        yield from (f"{names}: {'; '.join(facts)}." for names, facts in by_tasks.items())
        for model, window in self._study.windows.items():
            yield f"{self._study.label('model', model)} has a window of {window:,} tokens."
        if oracles := [cell for cell in cells if cell.run.setup.context == ORACLE]:
            is_named = "context" in oracles[0].levels
            name = self._study.label("context", ORACLE) if is_named else ORACLE
            yield f"The context {name} is an oracle: it uses gold evidence."
        is_answer_f1 = any(cell.metric.startswith("answer_f1") for cell in cells)
        if self._study.by == "answer_type" and is_answer_f1:
            yield ANSWER_TYPE_NOTE
        if any(cell.partial or cell.origin != "official" for cell in cells):
            yield "These are not benchmark scores."
        yield from self._study.notes

    def _remarks(self, cell: Cell) -> list[Caution]:
        texts = [text for text in _data_of(cell) if text not in self._data_of_task(cell)]
        if cell.runs > 1:
            spread = "" if self._is_of_figure else ", with their standard deviation (sd)"
            texts.append(f"mean of {cell.runs} runs{spread}")
        if cell.levels["model"] == HUMANS:
            texts.append(f"each annotator against the others, on {cell.n:,} questions; not ranked")
        if not (cell.varies or self._is_of_figure):
            texts.append("no variation, and so no interval")
        return [*cell.cautions, *(Caution(text, text) for text in texts)]

    def _common_texts(self, cells: list[Cell]) -> list[str]:
        own = [[self._texts[item] for item in self._remarks(cell)] for cell in cells]
        return [text for text in next(iter(own), []) if all(text in texts for texts in own)]

    def _data_of_task(self, cell: Cell) -> list[str]:
        peers = self._by_task[cell.levels["task"],]
        return [text for text in _data_of(cell) if all(text in _data_of(peer) for peer in peers)]


def _about_variant(cell: Cell) -> str | None:
    parent = cell.run.description.parent
    if parent != cell.levels["task"]:
        return parent and f"variant of {parent}"
    if cell.task != parent:
        return f"{cell.task} is a variant of it"
    own_history = "a variant has the model's own answers as its history"
    return own_history if cell.run.setup.own_history else "a variant of it has the same name"


def _data_of(cell: Cell) -> list[str]:
    texts = [] if cell.split == "validation" else [f"{cell.split} split"]
    return texts + ([] if cell.origin == "official" else [f"{cell.origin} data"])


def _unnamed_settings(cell: Cell) -> list[str]:
    """What must stand beside the score, and is not in the name of the cell's row or column."""
    labelled = cell.run.setup.labelled
    return phrases(
        {name: spellings(name, labelled[name])[0] for name in labelled if name not in cell.levels}
    )
