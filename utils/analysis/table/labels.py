"""The name and the order of each factor's values in a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...messages import SeekqaError
from ...records.setting import UNKNOWN
from ..baselines import HUMANS
from ..wording import natural_order, spellings
from .cells import Cell

CONTROL_CONTEXTS = ("title", "abstract", "paper", "evidence")  # from the least help to the most
_ACRONYMS = {word.lower(): word for word in ("F1", "EM", "HELM", "HEQ-Q", "HEQ-D", "OpenCompass")}


class Labels:
    """Each value is named as briefly as it can be, unless `--names` names it."""

    def __init__(
        self, cells: Sequence[Cell], factors: Sequence[str], users_names: Mapping[str, str]
    ) -> None:
        """`users_names` maps a factor or a value to its label, in the order that they are shown.

        An empty label gives the value its position, and keeps its usual name.
        """
        self._users_names = users_names
        self._used_keys = set(factors)  # `_users_key` adds each key that names a value
        self._reference_rows = {cell.levels["model"] for cell in cells if cell.run.is_baseline}
        self._by_factor = {
            factor: self._labels_of(factor, [cell.levels.get(factor) for cell in cells])
            for factor in factors
        }
        self._refuse_unused_names()

    def of_factor(self, factor: str) -> str:
        return self._users_names.get(factor) or factor.replace("_", " ")

    def of_value(self, factor: str, value: Any) -> str:
        return self._by_factor[factor].get(value, str(value))

    def values_in_order(self, factor: str) -> list[Any]:
        return list(self._by_factor[factor])

    def _labels_of(self, factor: str, values: list[Any]) -> dict[Any, str]:
        """Each distinct value with its label, in the table's order."""
        spelled = {value: spellings(factor, value) for value in values}
        labels = {value: _shortest_label(factor, value, spelled) for value in spelled}
        keys = {value: self._users_key(factor, words) for value, words in spelled.items()}

        ordered = list(spelled)
        if factor not in ("task", "metric"):  # These come in the order that was asked for.
            ordered.sort(key=lambda value: self._usual_place(factor, value, labels[value]))
        users_order = [*self._users_names, None]
        ordered.sort(key=lambda value: users_order.index(keys[value]))
        return {
            value: self._users_names.get(keys[value] or "") or labels[value] for value in ordered
        }

    def _users_key(self, factor: str, words: list[str]) -> str | None:
        """The key of `--names` for a value with these spellings, as in `bm25` or `budget:none`."""
        keys = [
            key for word in words for key in (f"{factor}:{word}", word) if key in self._users_names
        ]
        self._used_keys.update(keys)
        return keys[0] if keys else None

    def _usual_place(self, factor: str, value: Any, label: str) -> tuple[Any, ...]:
        """A sort key. Controls follow the other contexts, and reference rows the other models."""
        place_as_control = -1
        if factor == "context" and str(value) in CONTROL_CONTEXTS:
            place_as_control = CONTROL_CONTEXTS.index(str(value))
        return (
            value is None,
            value is UNKNOWN,
            value in self._reference_rows,
            value == HUMANS,
            place_as_control,
            natural_order(label),
        )

    def _refuse_unused_names(self) -> None:
        for key in self._users_names:
            if key not in self._used_keys:
                labels = [label for named in self._by_factor.values() for label in named.values()]
                held = ", ".join(dict.fromkeys(labels))
                raise SeekqaError(f"--names: the table has no {key}. It has: {held}.")


def _shortest_label(factor: str, value: Any, spelled: Mapping[Any, list[str]]) -> str:
    """The first of the value's spellings that no other value has."""
    if factor == "metric":
        return _metric_name(str(value))
    taken = {word for other, words in spelled.items() if other != value for word in words}
    return next((word for word in spelled[value] if word not in taken), spelled[value][-1])


def _metric_name(key: str) -> str:
    """The metric's name for print, such as "Answer F1" for `answer_f1`."""
    words = [_ACRONYMS.get(word, word) for word in key.replace("heq_", "heq-").split("_")]
    name = " ".join(words)
    return name[:1].upper() + name[1:]
