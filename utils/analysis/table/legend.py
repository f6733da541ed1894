"""What stands under a table or its figure. Each thing is said once."""

from collections import defaultdict
from collections.abc import Iterator

from ...records.setup import ORACLE
from ..names import phrases
from ..notes import ANSWER_TYPE_NOTE
from .cells import Cell, Table


class Legend:
    def __init__(self, table: Table) -> None:
        self._table, self._footnotes = table, table.footnotes
        self._by_task: dict[str, list[Cell]] = defaultdict(list)
        for cell in table.cells:
            self._by_task[cell.task].append(cell)
        self._shared = {
            task: [
                mark
                for mark in _data_marks(cells[0])
                if all(mark in _data_marks(each) for each in cells)
            ]
            for task, cells in self._by_task.items()
        }

    def marks(self, cell: Cell) -> str:
        """The letters of the cell's cautions."""
        return ",".join(self._footnotes[each.text] for each in cell.cautions)

    def own_remarks(self, cell: Cell) -> list[str]:
        """What holds for the cell and not for its whole task."""
        return [mark for mark in _data_marks(cell) if mark not in self._shared[cell.task]]

    def footnotes(self) -> list[tuple[str, str]]:
        return [(mark, f"{text}.") for text, mark in self._footnotes.items()]

    def caveats(self) -> Iterator[str]:
        cells, tasks = self._table.cells, defaultdict(list)
        for task, own in self._by_task.items():
            facts = [
                *dict.fromkeys(cell.run.description.remarks for cell in own),
                *self._shared[task],
                *dict.fromkeys(phrase for cell in own for phrase in _unnamed_settings(cell)),
            ]
            for fact in filter(None, facts):
                tasks[fact].append(task)
        by_tasks = defaultdict(list)
        for fact, names in tasks.items():
            by_tasks[", ".join(names)].append(fact)
        yield from (f"{names}: {'; '.join(facts)}." for names, facts in by_tasks.items())
        if any(cell.run.setup.context == ORACLE for cell in cells):
            yield "context evidence is the oracle: it uses gold evidence."
        if self._table.by == "answer_type" and any(
            cell.metric.startswith("answer_f1") for cell in cells
        ):
            yield ANSWER_TYPE_NOTE
        if any(cell.partial or cell.origin != "official" for cell in cells):
            yield "Scores on a part of the data, or on unofficial data, are not benchmark scores."


def _data_marks(cell: Cell) -> list[str]:
    marks = [] if cell.split == "validation" else [f"{cell.split} split"]
    return marks + ([] if cell.origin == "official" else [f"{cell.origin} data"])


def _unnamed_settings(cell: Cell) -> list[str]:
    """What must stand beside the score, and is not in the name of the cell's row or column."""
    labelled = cell.run.setup.labelled
    return phrases({name: labelled[name] for name in labelled if name not in cell.levels})
