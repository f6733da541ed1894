"""From the data to a task's docs: the YAMLs' loaders, and the settings that choose a context."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow
from datasets import Dataset

from ..data.corpora import CAPTIONED_QASPER, QASPER, QUAC, Corpus
from ..data.files import full_path
from ..data.qasper import Paper
from ..data.rankings import Context, read_contexts
from ..data.rows import read_rewrites
from ..data.sources import DataFile, Loaded, load, split_of_lone_file
from ..messages import SeekqaError, log
from ..protocols.contexts import FIXED_TEXTS, RANKERS, under_title
from ..protocols.qasper import passages_by_id
from ..protocols.quac_helm import draw_stops
from ..protocols.scoring import Doc
from ..records.setting import Content
from ..records.setup import OWN_NAMES, PAPER, Setup
from .definition import Config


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


def load_splits(config: Config, chosen: str | None, key: str) -> Splits:
    """`chosen` is the `split` setting, and `key` the YAML's key that names its own split."""
    split, named_by = (chosen, "split") if chosen else (str(config.get(key)), key)
    name, splits = config["task"], config["custom_dataset"](**config["metadata"] | {"split": split})
    if not isinstance(splits, Splits):
        raise SeekqaError(
            f"{name}: `custom_dataset` must return what one of the pack's loaders does, or the "
            "data cannot be signed. Choose a file with the `data` setting."
        )
    splits.corpus.file(split, f"{name}: {named_by}")
    if not chosen and split == "validation":
        split = split_of_lone_file(splits.corpus, splits.setup.location) or split
    splits.setup = replace(splits.setup, split=split)
    for shots in ("fewshot_split", "training_split"):
        if config.get(shots) and config[shots] not in splits.corpus.files:
            log.warning(
                f"{name}: `{shots}` has no effect without shots, and fails with them: "
                f"{splits.corpus.title} has no split {config[shots]!r}."
            )
    return splits


def problems_of_docs(docs: Dataset, cluster: str) -> Iterator[str]:
    for field in ("id", "answers", "context", cluster):
        if field not in docs.column_names:
            yield f"process_docs must give each doc `{field}`."
    if len(docs.unique("id")) < len(docs):
        yield "process_docs must give each doc its own `id`."


def problems_of_settings(config: Config, splits: Splits, docs: Dataset) -> Iterator[str]:
    """The settings that this task cannot take."""
    setup, has_history = splits.setup, "history" in docs.column_names
    for key in ("context", "top_passages"):
        if config["metadata"].get(key) is not None and not config.get("takes_context"):
            yield (
                f"it cannot take {key}={setup[key]}, since its protocol fixes what the model is "
                f"shown. Use qasper_full or a variant of it. {OWN_NAMES}"
            )
    if setup.history_turns is not None and (splits.fixes_history or not has_history):
        reason = "its prompt is HELM's, byte for byte" if has_history else "it has no history"
        yield (
            f"it cannot take history_turns={setup.history_turns}, since {reason}. Use quac, "
            "quac_all_turns, quac_instructed or quac_own_history."
        )
    if setup.questions and not {"id", "question"} <= set(docs.column_names):
        yield "it cannot take `questions`, since its questions have no ids. Use qasper_full."
    if setup.own_history and not _has_every_turn(docs):
        yield (
            "own_history needs every turn of each dialogue, in order and with its whole history. "
            "Use it with quac_all_turns, quac_instructed or a variant of them."
        )


def _has_every_turn(docs: Dataset) -> bool:
    if not {"dialogue_id", "history"} <= set(docs.column_names):
        return False
    turns: defaultdict[str, Iterator[int]] = defaultdict(count)
    rows = docs.select_columns(["dialogue_id", "history"]).to_list()
    return all(len(row["history"]) == next(turns[row["dialogue_id"]]) for row in rows)


class Contexts(NamedTuple):
    """What one value of `context` gives for each question."""

    value: Content
    papers: dict[str, Paper]  # by question id
    chosen: dict[str, Context]  # empty for the contexts that follow from the paper alone

    def ranking(self, doc: Doc, top_passages: int | None) -> list[str] | None:
        """None if the context is not a list."""
        chosen = self.chosen.get(doc["id"])
        if top_passages and not isinstance(chosen, list):
            raise SeekqaError(
                f"top_passages={top_passages} needs a context that is a list of texts, which "
                f"context={self.value} is not. Use {', '.join(RANKERS)} or a file of lists."
            )
        return chosen[:top_passages] if isinstance(chosen, list) else None

    def text(self, doc: Doc, top_passages: int | None) -> str:
        ranking = self.ranking(doc, top_passages)
        if self.value == PAPER:
            return str(doc["context"])
        paper = self.papers[doc["id"]]
        if not self.chosen:
            return FIXED_TEXTS[self.value.name](paper)
        return under_title(paper, [str(self.chosen[doc["id"]])] if ranking is None else ranking)


def choose_contexts(given: Content, docs: Sequence[Doc], papers: Sequence[Paper]) -> Contexts:
    by_question = {question["id"]: paper for paper in papers for question in paper["questions"]}
    if given != PAPER and (own := [doc["id"] for doc in docs if doc["id"] not in by_question]):
        raise SeekqaError(
            f"`context` needs the data set's own question ids, but process_docs gave {own[0]!r}."
        )
    if given == PAPER or given.name in FIXED_TEXTS:
        return Contexts(given, by_question, {})
    if given.name in RANKERS:
        by_paper = defaultdict(list)  # so that each paper is indexed once
        for doc in docs:
            by_paper[by_question[doc["id"]]["id"]].append(doc)
        chosen: dict[str, Context] = {}
        for alike in by_paper.values():
            rankings = RANKERS[given.name](by_question[alike[0]["id"]], alike)
            chosen.update(zip((doc["id"] for doc in alike), rankings, strict=True))
        return Contexts(given, by_question, chosen)
    if not (path := full_path(given.name)).is_file():
        names = ", ".join([PAPER.name, *FIXED_TEXTS, *RANKERS])
        raise SeekqaError(f"context={given} is neither a file nor one of: {names}. {OWN_NAMES}")
    chosen, sha256, is_of_hits = read_contexts(path, passages_by_id(papers))
    missing = [doc["id"] for doc in docs if doc["id"] not in chosen]
    counted = f"{len(missing)} of the {len(docs)} questions, such as {', '.join(missing[:3])}"
    if missing and (len(missing) == len(docs) or not is_of_hits):
        raise SeekqaError(
            f"{given} has no context for {counted}. Give it a row for each question of "
            "`seekqa export`, on the same data and split."
        )
    if missing:
        log.warning(f"{given} has no hit for {counted}. They are asked without a passage.")
    if unknown := [key for key in chosen if key not in by_question]:
        log.warning(f"{given} names {len(unknown)} questions that the data lacks: {unknown[0]!r}.")
    chosen |= {key: [] for key in missing}
    return Contexts(Content.hashed(path.name, sha256), by_question, chosen)


def with_rewrites(docs: Dataset, given: Content) -> tuple[Dataset, Content]:
    """A doc that has a rewrite keeps its old wording as `original_question`."""
    rewrites, sha256 = read_rewrites(path := full_path(given.name))
    rows = docs.to_list()
    for row in rows:
        row["original_question"] = row["question"] if row["id"] in rewrites else None
        row["question"] = rewrites.get(row["id"], row["question"])
    if not (count := sum(row["id"] in rewrites for row in rows)):
        raise SeekqaError(
            f"{given} has none of the {len(rows)} questions. Check `split`: CANARD's train and dev "
            "come from QuAC's train split, and its test from QuAC's validation."
        )
    if count < len(rows):
        log.warning(f"{given} rewrites {count} of the {len(rows)} questions. Only those are asked.")
    return to_dataset(rows), Content.hashed(path.name, sha256)


def with_last_turns(doc: Doc, turns: int | None) -> Doc:
    return doc if turns is None else doc | {"history": doc["history"][-turns:] if turns else []}
