"""A table seen as a study: which factors vary in it, and whether they part rows or columns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...records.setting import UNKNOWN
from ...records.setup import SETTINGS
from ...saved.groups import GROUPINGS
from .cells import Cell, SplitNote, Table
from .labels import CONTROL_CONTEXTS, Labels
from .prompt_metrics import EVERY_MODEL, with_shared_curves_once, without_idle_cautions

Key = tuple[Any, ...]  # one value for each of some factors

_COUNTS = ("context_tokens", "shots_shown")  # metrics that are no shares, even where below 1


class Study:
    """What every layout of a table needs to know. A factor is a key of a cell's `levels`."""

    def __init__(self, table: Table, names: Mapping[str, str], as_percent: bool) -> None:
        """`names` are the user's for values and factors, from `--names`."""
        self.by = table.by
        self.is_by_group = table.by in GROUPINGS
        self.is_sweep = table.by is not None and not self.is_by_group
        self.control = table.control
        self.all_cells = table.cells  # also those that are shown as one
        self.cells = [without_idle_cautions(cell) for cell in table.cells]
        self._metrics_in_percent = _shares_among(table.cells) if as_percent else set()

        factors = list(dict.fromkeys(factor for cell in table.cells for factor in cell.levels))
        of_rows = ["model", *table.row_settings]
        of_columns = self.varying(name for name in factors if name not in (*of_rows, self.by))
        # A sweep takes the columns, so these part its rows instead. Ranks hold where they agree.
        self.ranked_within = [name for name in of_columns if self._moves_to_rows(name)]
        self.column_factors = [name for name in of_columns if name not in self.ranked_within]
        of_rows = [*self.ranked_within, *of_rows]
        self.windows: dict[str, int] = {}  # by model, if the caption names them
        if "window" in of_rows and self._has_one_window_per_model():
            self._move_windows_to_caption()
        self.row_factors = self.varying(of_rows) or ["model"]

        self.notes = table.notes
        if self.ranked_within and set(self.column_factors) <= {"task", "metric"}:
            self.notes = [note for note in self.notes if not isinstance(note, SplitNote)]
        self._labels = Labels(self.cells, factors, names)
        if self.by and "model" in self.row_factors:
            self.cells = with_shared_curves_once(self.cells, self.by, bool(table.row_settings))

    def _moves_to_rows(self, factor: str) -> bool:
        is_studied = factor == "window" or (factor in SETTINGS and SETTINGS[factor].is_labelled)
        return self.is_sweep and is_studied and all(factor in cell.levels for cell in self.cells)

    def _has_one_window_per_model(self) -> bool:
        """Whether each model has one window.

        The window is then no factor, but part of the model.
        """
        models = {cell.levels["model"] for cell in self.cells}
        with_windows = {(cell.levels["model"], cell.run.setup.window) for cell in self.cells}
        return len(models) == len(with_windows)

    def _move_windows_to_caption(self) -> None:
        cells = []
        for cell in self.cells:
            levels = dict(cell.levels)
            window = levels.pop("window", None)
            if isinstance(window, int):  # It is a word if it cut nothing.
                self.windows[levels["model"]] = window
            cells.append(replace(cell, levels=levels))
        self.cells = cells

    # Factors

    def varying(self, factors: Iterable[str], cells: Sequence[Cell] = ()) -> list[str]:
        """Those of the factors that have several values among these cells, or else among all."""
        cells = cells or self.cells
        return [name for name in factors if len({cell.levels.get(name) for cell in cells}) > 1]

    def grouped(self, cells: Iterable[Cell], factors: Sequence[str]) -> dict[Key, list[Cell]]:
        """The cells by their values of these factors, in the table's order of those values."""
        groups = defaultdict(list)
        for cell in cells:
            groups[key_of(cell, factors)].append(cell)
        orders = [[EVERY_MODEL, *self._labels.values_in_order(factor)] for factor in factors]

        def place(key: Key) -> list[int]:
            return [order.index(value) for order, value in zip(orders, key, strict=True)]

        return {key: groups[key] for key in sorted(groups, key=place)}

    def is_control(self, cell: Cell) -> bool:
        """Whether the cell is one that the others are read against.

        In a sweep, that is a run without the swept setting. Otherwise it is a run on one of the
        built-in contexts, such as the title, with no budget or other limit.
        """
        if self.by and self.is_sweep:
            return cell.levels[self.by] in (None, UNKNOWN)
        if "context" not in self.row_factors:
            return False
        has_other_settings = bool(cell.run.setup.labelled.keys() - {"context"})
        return str(cell.levels.get("context")) in CONTROL_CONTEXTS and not has_other_settings

    # Words

    def name(self, factor: str) -> str:
        return self._labels.of_factor(factor)

    def label(self, factor: str, value: Any) -> str:
        return self._labels.of_value(factor, value)

    def title(self, cell: Cell, factors: Iterable[str]) -> str:
        """The cell's values of these factors, as in "bm25, budget 256"."""
        phrases = []
        for factor in factors:
            if factor not in cell.levels:
                continue
            value = cell.levels[factor]
            label = self.label(factor, value)
            needs_no_name = value and speaks_for_itself(factor)
            phrases.append(label if needs_no_name else f"{self.name(factor)} {label}")
        return ", ".join(phrases)

    # Numbers

    def is_in_percent(self, metric: str) -> bool:
        return metric in self._metrics_in_percent

    def scale(self, metric: str) -> int:
        return 100 if self.is_in_percent(metric) else 1

    def number(self, value: float, metric: str) -> str:
        decimals = 1 if self.is_in_percent(metric) or metric in _COUNTS else 3
        return f"{value * self.scale(metric):.{decimals}f}"


def key_of(cell: Cell, factors: Sequence[str]) -> Key:
    return tuple(cell.levels.get(factor) for factor in factors)


def speaks_for_itself(factor: str) -> bool:
    """Whether the factor's values need no name beside them."""
    return factor in ("task", "metric", "model", "variant", "context")


def _shares_among(cells: Sequence[Cell]) -> set[str]:
    """The metrics whose scores all lie between 0 and 1."""
    beyond = {cell.metric for cell in cells if not 0 <= (cell.score or 0) <= 1}
    return {cell.metric for cell in cells} - beyond - set(_COUNTS)
