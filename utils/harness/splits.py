"""The hooks with which a YAML loads its data, and turns records into docs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any
from uuid import uuid4

import pyarrow
from datasets import Dataset

from ..data.corpora import CAPTIONED_QASPER, QASPER, QUAC, Corpus
from ..data.sources import DataFile, Loaded, load, split_of_lone_file
from ..messages import SeekqaError, log
from ..protocols.quac_helm import draw_stops
from ..protocols.scoring import Doc
from ..records.setup import Setup
from .yaml_files import Config

Row = Mapping[str, object]


class Splits(dict[str, Dataset]):
    """A corpus's splits by name.

    Each is read on first use, so a zero-shot run never needs train.
    """

    fixes_history = False  # If true, the protocol refuses the setting `history_turns`.

    def __init__(self, corpus: Corpus, metadata: Mapping[str, object]) -> None:
        super().__init__()
        self.corpus = corpus
        self.setup = Setup.from_metadata(metadata)
        self._loaded: dict[str, Loaded] = {}

    def __missing__(self, split: str) -> Dataset:
        self[split] = to_dataset(self.rows(split))
        return self[split]

    def records(self, split: str) -> list[Any]:
        """The split's papers or dialogues, as the corpus's parser gives them."""
        if split not in self._loaded:
            self._loaded[split] = load(self.corpus, split, self.setup.location, self.setup.split)
        return self._loaded[split].records

    def rows(self, split: str) -> Sequence[Row]:
        """The records as `process_docs` gets them. A subclass may add fields."""
        return self.records(split)

    @property
    def files(self) -> dict[str, DataFile]:
        """The file of each split that has been read."""
        return {split: loaded.file for split, loaded in self._loaded.items()}

    @property
    def origin(self) -> str:
        """The origin that all files read so far have in common, or else "unofficial"."""
        origins = {file.origin for file in self.files.values()}
        return origins.pop() if len(origins) == 1 else "unofficial"


class _SeededSplits(Splits):
    """`process_docs` sees only the rows, so each dialogue carries the seed that picks its turn."""

    def rows(self, split: str) -> Sequence[Row]:
        return [record | {"stop_seed": self.setup.stop_seed} for record in self.records(split)]


class _HelmSplits(Splits):
    """Each dialogue carries the turn that HELM draws for it."""

    fixes_history = True

    def rows(self, split: str) -> Sequence[Row]:
        """HELM draws for train first, and goes on into validation with the same generator."""
        if split == "train":
            [drawn] = draw_stops(self.records("train"))
        else:
            own = self.records(split)
            _, drawn = draw_stops(self.records("train"), own)
        return drawn


def load_papers(**metadata: object) -> Splits:
    return Splits(QASPER, metadata)


def load_captioned_papers(**metadata: object) -> Splits:
    return Splits(CAPTIONED_QASPER, metadata)


def load_dialogues(**metadata: object) -> Splits:
    return _SeededSplits(QUAC, metadata)


def load_helm_dialogues(**metadata: object) -> Splits:
    return _HelmSplits(QUAC, metadata)


def over_dataset(make_docs: Callable[[Any], list[Doc]]) -> Callable[[Dataset], Dataset]:
    """Make a `process_docs` hook of a function from a list of records to a list of docs."""

    @wraps(make_docs)
    def process_docs(dataset: Dataset) -> Dataset:
        return to_dataset(make_docs(dataset.to_list()))

    return process_docs


def to_dataset(rows: Sequence[Row]) -> Dataset:
    # A fresh fingerprint can never match a stale cache, and saves hashing the whole table.
    return Dataset(pyarrow.Table.from_pylist(rows), fingerprint=uuid4().hex)


def load_splits(config: Config, chosen_split: str | None, split_key: str) -> Splits:
    """Call the YAML's loader. The result's `setup.split` is the split to evaluate.

    That is the user's `chosen_split`, or else the one that the YAML names under `split_key`.
    """
    task = config["task"]
    split = chosen_split or str(config.get(split_key))
    splits = config["custom_dataset"](**config["metadata"] | {"split": split})
    if not isinstance(splits, Splits):
        raise SeekqaError(
            f"{task}: `custom_dataset` must return what one of the pack's loaders does, or the "
            "data cannot be signed. Choose a file with the `data` setting."
        )
    corpus = splits.corpus
    named_by = "split" if chosen_split else split_key
    corpus.file(split, f"{task}: {named_by}")  # raises if the corpus has no such split
    if not chosen_split and split == "validation":
        # A user who gives the official test file as `data` means that split.
        split = split_of_lone_file(corpus, splits.setup.location) or split
    splits.setup = replace(splits.setup, split=split)

    for key in ("fewshot_split", "training_split"):
        if config.get(key) and config[key] not in corpus.files:
            log.warning(
                f"{task}: `{key}` has no effect without shots, and fails with them: "
                f"{corpus.title} has no split {config[key]!r}."
            )
    return splits
