"""A table seen as a study: the factors that vary in it, and the name and order of their values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...messages import SeekqaError
from ...records.setting import UNKNOWN
from ...records.setup import SETTINGS
from ...saved.run import GROUPINGS
from ..wording import natural_order, spellings
from .cells import Cell, Split, Table
from .derived import BASELINE, HUMANS

EVERY_MODEL = "all models"
# These measure the prompt, so no reply bears on them, and models often share them.
_OF_THE_PROMPT = (
    "evidence_recall", "answer_visible", "evidence_visible", "context_tokens", "shots_shown",
    "trimmed",
)  # fmt: skip
_CAUTIONS_OF_THE_PROMPT = ("trimmed", "prompt_cut", "partial", "outside", "earlier_rule")
_ACRONYMS = {word.lower(): word for word in ("F1", "EM", "HELM", "HEQ-Q", "HEQ-D", "OpenCompass")}
_COUNTS = ("context_tokens", "shots_shown")
_CONTROLS = ("title", "abstract", "paper", "evidence")  # from the least help to the most

Key = tuple[Any, ...]  # one value for each of some factors


class Study:
    def __init__(self, table: Table, names: Mapping[str, str], as_percent: bool) -> None:
        """`names` are the user's for values and factors, in the user's order."""
        self.by, self.notes, self.control = table.by, table.notes, table.control
        unbounded = {cell.metric for cell in table.cells if not 0 <= (cell.score or 0) <= 1}
        metrics = {cell.metric for cell in table.cells if as_percent}
        self._in_percent = metrics - unbounded - {*_COUNTS}
        self.all_cells = table.cells  # also those that are shown as one
        self.is_by_group = table.by in GROUPINGS
        self.cells = [_without_idle_cautions(cell) for cell in table.cells]
        placing = dict.fromkeys(factor for cell in table.cells for factor in cell.levels)
        rows = ["model", *table.row_settings]
        others = self.varying(name for name in placing if name not in (*rows, self.by))
        # A sweep takes the columns, so these part its rows. Ranks hold only where they agree.
        self.ranked_within = [*filter(self._may_part_rows, others)]
        self.column_factors = [name for name in others if name not in self.ranked_within]
        rows = [*self.ranked_within, *rows]
        self.windows = self._take_models_windows() if "window" in rows else {}
        self.row_factors = self.varying(rows) or ["model"]
        if self.ranked_within and set(self.column_factors) <= {"task", "metric"}:
            self.notes = [note for note in self.notes if not isinstance(note, Split)]
        self._names, self._used = dict(names), set(placing)
        self._labels = {factor: self._labelled(factor) for factor in placing}
        if unused := [key for key in names if key not in self._used]:
            held = dict.fromkeys(label for own in self._labels.values() for label in own.values())
            raise SeekqaError(f"--names: the table has no {unused[0]}. It has: {', '.join(held)}.")
        if self.by and "model" in self.row_factors:
            self.cells = _with_shared_curves_once(self.cells, self.by, bool(table.row_settings))

    def _may_part_rows(self, factor: str) -> bool:
        is_varied = factor == "window" or (factor in SETTINGS and SETTINGS[factor].is_labelled)
        is_of_all = all(factor in cell.levels for cell in self.cells)
        return bool(self.by) and not self.is_by_group and is_varied and is_of_all

    def _take_models_windows(self) -> dict[str, int]:
        """If each model has one window, that is no factor. Returns those that cut something."""
        pairs = {(cell.levels["model"], cell.run.setup.window) for cell in self.cells}
        if len(dict(pairs)) < len(pairs):
            return {}
        levels = [dict(cell.levels) for cell in self.cells]
        windows = [(own["model"], own.pop("window", None)) for own in levels]
        self.cells = [
            replace(cell, levels=own) for cell, own in zip(self.cells, levels, strict=True)
        ]
        return {model: window for model, window in windows if isinstance(window, int)}

    def varying(self, factors: Iterable[str], cells: Sequence[Cell] = ()) -> list[str]:
        levels = [cell.levels for cell in cells or self.cells]
        return [factor for factor in factors if len({own.get(factor) for own in levels}) > 1]

    def grouped(self, cells: Iterable[Cell], factors: Sequence[str]) -> dict[Key, list[Cell]]:
        """By the values of these factors, in their order."""
        groups = defaultdict(list)
        for cell in cells:
            groups[tuple(map(cell.levels.get, factors))].append(cell)
        places = [
            {value: place for place, value in enumerate([EVERY_MODEL, *self._labels[factor]])}
            for factor in factors
        ]
        return dict(sorted(groups.items(), key=lambda pair: [*map(dict.get, places, pair[0])]))

    def name(self, factor: str) -> str:
        return self._names.get(factor) or factor.replace("_", " ")

    def label(self, factor: str, value: Any) -> str:
        return self._labels[factor].get(value, str(value))

    def title(self, cell: Cell, factors: Iterable[str]) -> str:
        """The cell's values, each after its factor's name unless it speaks for itself."""
        words = []
        for factor in filter(cell.levels.__contains__, factors):
            is_plain = cell.levels[factor] and speaks_for_itself(factor)
            label = self.label(factor, cell.levels[factor])
            words.append(label if is_plain else f"{self.name(factor)} {label}")
        return ", ".join(words)

    def is_control(self, cell: Cell) -> bool:
        """In a sweep, a run without the swept setting. Otherwise, a built-in context alone."""
        if self.by and not self.is_by_group:
            return cell.levels[self.by] in (None, UNKNOWN)
        labelled = cell.run.setup.labelled.keys() - {"context"}
        is_plain = str(cell.levels.get("context")) in _CONTROLS and not labelled
        return "context" in self.row_factors and is_plain

    def scale(self, metric: str) -> int:
        return 100 if metric in self._in_percent else 1

    def number(self, value: float, metric: str) -> str:
        scale = self.scale(metric)
        return f"{value * scale:.{1 if scale == 100 or metric in _COUNTS else 3}f}"

    def _labelled(self, factor: str) -> dict[Any, str]:
        """The factor's values in order, each as short as no other could be taken for it."""
        values = list(dict.fromkeys(cell.levels.get(factor) for cell in self.cells))
        spelled = {value: spellings(factor, value) for value in values}
        labels, chosen = {}, {}
        for value, own in spelled.items():
            others = {word for other in values if other != value for word in spelled[other]}
            labels[value] = next((word for word in own if word not in others), own[-1])
            keys = [key for word in own for key in (f"{factor}:{word}", word) if key in self._names]
            self._used.update(keys)
            if keys:
                chosen[value] = keys[0]
        labels = {key: _metric_name(str(key)) for key in labels} if factor == "metric" else labels
        if factor not in ("task", "metric"):  # those come in the order that was asked for
            controls = ["", *_CONTROLS] if factor == "context" else []
            values.sort(key=lambda value: natural_order(labels[value]))
            values.sort(key=lambda value: _place(controls, str(value), 0))
            last = {
                cell.levels["model"] for cell in self.cells if cell.run.model.backend == BASELINE
            }
            values.sort(
                key=lambda value: (value is None, value is UNKNOWN, value in last, value == HUMANS)
            )
        values.sort(key=lambda value: _place([*self._names], chosen.get(value), len(self._names)))
        return {value: self._names.get(chosen.get(value, "")) or labels[value] for value in values}


def _metric_name(key: str) -> str:
    """As in "Answer F1", for `answer_f1`."""
    words = " ".join(_ACRONYMS.get(word, word) for word in key.replace("heq_", "heq-").split("_"))
    return words[:1].upper() + words[1:]


def speaks_for_itself(factor: str) -> bool:
    """Whether the factor's values need no name beside them."""
    return factor in ("task", "metric", "model", "variant", "context")


def _place(words: list[str], word: str | None, default: int) -> int:
    return words.index(word) if word in words else default


def _without_idle_cautions(cell: Cell) -> Cell:
    if cell.metric not in _OF_THE_PROMPT:
        return cell
    return replace(
        cell, cautions=[item for item in cell.cautions if item.kind in _CAUTIONS_OF_THE_PROMPT]
    )


def _with_shared_curves_once(cells: list[Cell], by: str, ranks_setups: bool) -> list[Cell]:
    """A curve of the prompt that all models have alike becomes one, with no rank among them."""
    curves: dict[Key, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        others = tuple(pair for pair in cell.levels.items() if pair[0] not in ("model", by))
        curves[others, cell.levels[by] in (None, UNKNOWN)][cell.levels["model"]].append(cell)
    models = {cell.levels["model"] for cell in cells if not cell.run.is_outside}
    kept: list[Cell] = []
    for by_model in curves.values():
        first, *rest = by_model.values()
        points = {
            tuple((cell.by, cell.score, cell.low, *cell.cautions) for cell in own)
            for own in by_model.values()
        }
        is_alike = rest and len(points) == 1 and by_model.keys() >= models
        if first[0].metric in _OF_THE_PROMPT and is_alike:
            shared = (replace(cell, levels=cell.levels | {"model": EVERY_MODEL}) for cell in first)
            kept += (cell if ranks_setups else replace(cell, rank="") for cell in shared)
        else:
            kept += [cell for own in by_model.values() for cell in own]
    return kept
