"""The YAMLs' `custom_dataset` and `process_docs` hooks: records in and out of `Dataset`s."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any
from uuid import uuid4

import pyarrow
from datasets import Dataset

from ..data.corpora import CAPTIONED_QASPER, QASPER, QUAC, Corpus
from ..data.sources import DataFile, Loaded, load
from ..protocols.quac_helm import draw_stops
from ..protocols.scoring import Doc
from ..records.setup import Setup


class Splits(dict[str, Dataset]):
    """Reads a split on first use, so that a zero-shot run never touches train."""

    fixes_history = False  # If true, the protocol refuses the setting `history_turns`.

    def __init__(self, corpus: Corpus, metadata: Mapping[str, Any]) -> None:
        super().__init__()
        self.corpus, self.setup = corpus, Setup.from_metadata(metadata)
        self._loaded: dict[str, Loaded] = {}

    @property
    def files(self) -> dict[str, DataFile]:
        return {split: loaded.file for split, loaded in self._loaded.items()}

    @property
    def origin(self) -> str:
        """Official only if every file that was read is."""
        origins = {file.origin for file in self.files.values()}
        return origins.pop() if len(origins) == 1 else "unofficial"

    def records(self, split: str) -> list[Any]:
        if split not in self._loaded:
            self._loaded[split] = load(self.corpus, split, self.setup.location, self.setup.split)
        return self._loaded[split].records

    def rows(self, split: str) -> Sequence[Mapping[str, Any]]:
        return self.records(split)

    def __missing__(self, split: str) -> Dataset:
        self[split] = to_dataset(self.rows(split))
        return self[split]


class _SeededSplits(Splits):
    def rows(self, split: str) -> Sequence[Mapping[str, Any]]:
        return [record | {"stop_seed": self.setup.stop_seed} for record in self.records(split)]


class _HelmSplits(Splits):
    fixes_history = True

    def rows(self, split: str) -> Sequence[Mapping[str, Any]]:
        """HELM's draw runs through train and on into validation."""
        own = self.records(split)
        return draw_stops(*([] if split == "train" else [self.records("train")]), own)[-1]


def load_papers(**metadata: Any) -> Splits:
    return Splits(QASPER, metadata)


def load_captioned_papers(**metadata: Any) -> Splits:
    return Splits(CAPTIONED_QASPER, metadata)


def load_dialogues(**metadata: Any) -> Splits:
    return _SeededSplits(QUAC, metadata)


def load_helm_dialogues(**metadata: Any) -> Splits:
    return _HelmSplits(QUAC, metadata)


def over_dataset(make_docs: Callable[[Any], list[Doc]]) -> Callable[[Dataset], Dataset]:
    """Make a `process_docs` hook of a function from a list of records to a list of docs."""

    @wraps(make_docs)
    def process_docs(dataset: Dataset) -> Dataset:
        return to_dataset(make_docs(dataset.to_list()))

    return process_docs


def to_dataset(rows: Sequence[Mapping[str, Any]]) -> Dataset:
    # A fresh fingerprint can never match a stale cache, and saves hashing the whole table.
    return Dataset(pyarrow.Table.from_pylist(rows), fingerprint=uuid4().hex)
