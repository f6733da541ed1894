"""The YAMLs' `custom_dataset` and `process_docs` hooks: records in and out of `Dataset`s."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any
from uuid import uuid4

import pyarrow
from datasets import Dataset

from .. import helm
from ..data.sources import DataFile, load
from ..settings import Settings


class Splits(dict[str, Dataset]):
    """Reads a split on first use, so that a zero-shot run never touches train."""

    def __init__(self, corpus: str, data: str | None, as_row: Callable[[Any], Any] = dict) -> None:
        super().__init__()
        self._corpus, self._data, self._as_row = corpus, data, as_row
        self.files: dict[str, DataFile] = {}

    def read(self, split: str) -> list[Any]:
        records, self.files[split] = load(self._corpus, split, self._data)
        return records

    def __missing__(self, split: str) -> Dataset:
        self[split] = to_dataset([self._as_row(record) for record in self.read(split)])
        return self[split]


def load_papers(**metadata: Any) -> Splits:
    return Splits("qasper", Settings.from_metadata(metadata).data)


def load_dialogues(**metadata: Any) -> Splits:
    settings = Settings.from_metadata(metadata)
    return Splits("quac", settings.data, lambda row: row | {"stop_seed": settings.stop_seed})


def load_helm_dialogues(**metadata: Any) -> Splits:
    """HELM's draw runs through train and on into validation, so it is made here, with both."""
    splits = Splits("quac", Settings.from_metadata(metadata).data)
    validation = splits.read("validation")
    drawn = helm.draw_stops(splits.read("train"), validation)
    splits["train"], splits["validation"] = map(to_dataset, drawn)
    return splits


def over_dataset(make_docs: Callable[[Any], list[dict[str, Any]]]) -> Callable[[Dataset], Dataset]:
    @wraps(make_docs)
    def process_docs(dataset: Dataset) -> Dataset:
        return to_dataset(make_docs(dataset.to_list()))

    return process_docs


def to_dataset(rows: Sequence[Mapping[str, Any]]) -> Dataset:
    # A fresh fingerprint can never match a stale cache, and saves hashing the whole table.
    return Dataset(pyarrow.Table.from_pylist(rows), fingerprint=uuid4().hex)
