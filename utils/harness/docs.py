"""From the data to a task's docs: the YAMLs' loaders, and the settings that choose a context."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow
from datasets import Dataset

from ..backends.base import Backend
from ..backends.internals import UNSUPPORTED_RELEASE
from ..data.corpora import CAPTIONED_QASPER, QASPER, QUAC, Corpus, Paper
from ..data.files import full_path
from ..data.rankings import Context, read_contexts
from ..data.sources import DataFile, Loaded, load
from ..messages import SeekqaError, log
from ..protocols.contexts import FIXED_TEXTS, RANKERS, under_title
from ..protocols.qasper import passages_by_id
from ..protocols.quac_helm import draw_stops
from ..protocols.scoring import Doc
from ..records.setting import OWN_NAMES, Content
from ..records.setup import PAPER, Setup
from .definition import Definition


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


def check_every_turn(task: str, docs: Dataset) -> None:
    fields, seen = ["dialogue_id", "history"], Counter[str]()
    if set(fields) <= set(docs.column_names):
        for doc in docs.select_columns(fields).to_list():
            if len(doc["history"]) != seen[doc["dialogue_id"]]:
                break
            seen[doc["dialogue_id"]] += 1
        else:
            return
    raise SeekqaError(
        f"{task}: own_history needs every turn of each dialogue, in order and with its whole "
        "history. Use it with quac_all_turns, quac_instructed or a variant of them."
    )


def check_backend(task: str, backend: Backend, world_size: int) -> None:
    if backend.lm is None:
        raise SeekqaError(
            f"{task}: own_history asks the model for each later turn, and the model was not found. "
            f"Run the task through lm-eval's evaluate or simple_evaluate. {UNSUPPORTED_RELEASE}"
        )
    if backend.reloads_for_each_call:
        log.warning(
            f"{task}: with data_parallel_size, vLLM loads the model again for each turn number. "
            "Start `vllm serve --data-parallel-size N` and use local-completions instead."
        )
    if world_size > 1 and backend.synchronises_ranks:
        raise SeekqaError(
            f"{task}: with --batch_size auto, `hf` makes ranks wait for each other, and their "
            "dialogues differ in length. Give a number."
        )


def whole_dialogue_ranks(docs: Dataset, rows: list[int], world_size: int) -> list[int]:
    """The rank of each row, with every dialogue on one rank.

    lm-eval fails if a rank gets nothing. So with fewer dialogues than ranks this is empty, the
    rows are dealt out as usual, and each rank asks the earlier turns that it needs.
    """
    dialogues = list(docs.select(rows)["dialogue_id"])
    places = {dialogue: place for place, dialogue in enumerate(dict.fromkeys(dialogues))}
    return (
        [places[dialogue] % world_size for dialogue in dialogues]
        if len(places) >= world_size
        else []
    )


class Conversation:
    """Marks the requests of one dialogue in one run, so that `hf-fast` can keep its cache."""


class Dialogues:
    """The turns that the chosen requests need: themselves, and all that come before them."""

    def __init__(self, docs: Dataset, chosen: list[Any], ask: Callable[[Doc, int], Any]) -> None:
        self._numbers = {request.doc["id"]: request.doc_id for request in chosen}
        turns = docs.to_list()
        # The place of the last chosen turn of each dialogue, which the turns' order gives.
        needed = {
            doc["dialogue_id"]: len(doc["history"]) for doc in turns if doc["id"] in self._numbers
        }
        self._waiting: dict[str, list[Doc]] = {dialogue: [] for dialogue in needed}
        for doc in turns:
            if len(doc["history"]) <= needed.get(doc["dialogue_id"], -1):
                self._waiting[doc["dialogue_id"]].append(doc)
        self._conversations = {dialogue: Conversation() for dialogue in needed}
        self._ask = ask
        self._requests: dict[str, Any] = {}

    @property
    def chosen_requests(self) -> list[Any]:
        return [self._requests[identifier] for identifier in self._numbers]

    def first_wave(self) -> list[Any]:
        return [self._next_turn(dialogue, []) for dialogue in self._waiting]

    def next_wave(self, answered: list[Any], answer_of: Callable[[Any], str]) -> list[Any]:
        wave = []
        for request in answered:
            doc = request.doc
            if self._waiting[doc["dialogue_id"]]:
                pair = {"question": doc["question"], "answer": answer_of(request)}
                failed = doc.get("failed_turns", 0) + bool(request.reply.error)
                wave.append(self._next_turn(doc["dialogue_id"], [*doc["history"], pair], failed))
        return wave

    def _next_turn(self, dialogue: str, history: list[dict[str, str]], failed: int = 0) -> Any:
        doc: Doc = self._waiting[dialogue].pop(0) | {"history": history}
        doc |= {"failed_turns": failed} if failed else {}
        request = self._requests[doc["id"]] = self._ask(doc, self._numbers.get(doc["id"], -1))
        request.conversation = self._conversations[dialogue]
        request.goes_on = bool(self._waiting[dialogue])
        return request


_REQUIRED_FIELDS = ("id", "answers", "context")


def load_splits(definition: Definition) -> Splits:
    name, yaml = definition.name, definition.yaml
    splits = yaml["custom_dataset"](**definition.metadata | {"split": definition.split})
    if not isinstance(splits, Splits):
        raise SeekqaError(
            f"{name}: `custom_dataset` must return what one of the pack's loaders does, or the "
            "data cannot be signed. Choose a file with the `data` setting."
        )
    setting = "split" if definition.setup.split else definition.split_key
    splits.corpus.file(definition.split, f"{name}: {setting}")
    for key in ("fewshot_split", "training_split"):
        if yaml.get(key) and yaml[key] not in splits.corpus.files:
            log.warning(
                f"{name}: `{key}` has no effect without shots, and fails with them: "
                f"{splits.corpus.title} has no split {yaml[key]!r}."
            )
    return splits


def evaluated_docs(
    definition: Definition, splits: Splits, make_docs: Callable[[str], Dataset]
) -> Dataset:
    split, kind = definition.split, definition.yaml.get("asks_only")
    docs = make_docs(split) if len(splits[split]) else []
    if not len(docs):
        raise SeekqaError(
            f"{splits.files[split].path} has no usable question{f' with {kind}' if kind else ''} "
            f"for {definition.name}. Give a file that has some."
        )
    return docs


def check_docs(definition: Definition, docs: Dataset, cluster: str) -> None:
    for field in (*_REQUIRED_FIELDS, cluster):
        if field not in docs.column_names:
            raise SeekqaError(f"{definition.name}: process_docs must give each doc `{field}`.")
    if len(docs.unique("id")) < len(docs):
        raise SeekqaError(f"{definition.name}: process_docs must give each doc its own `id`.")
    if definition.setup.own_history:
        check_every_turn(definition.name, docs)


def check_takes_history(definition: Definition, splits: Splits, docs: Dataset) -> None:
    count = definition.setup.history_turns
    if count is not None and (splits.fixes_history or "history" not in docs.column_names):
        reason = (
            "its prompt is HELM's, byte for byte" if splits.fixes_history else "it has no history"
        )
        raise SeekqaError(
            f"{definition.name} cannot take history_turns={count}, since {reason}. Use quac, "
            "quac_all_turns, quac_instructed or quac_own_history."
        )


def chosen_rows(
    task: str, total: int, limit: int | None, samples: Sequence[int] | None
) -> dict[int, int]:
    """Each row to evaluate, with the number by which lm-eval knows it.

    lm-eval logs its nth doc under the nth number of `--samples`, so their order must be kept.
    """
    rows = samples or range(min(int(limit or total), total))
    if wrong := [row for row in rows if row not in range(total)]:
        raise SeekqaError(f"--samples: {task} has docs 0 to {total - 1}, and no doc {wrong[0]!r}.")
    return {row: place for place, row in enumerate(rows)}


_IDS_LISTED = 3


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


def check_takes_context(definition: Definition) -> None:
    given = [key for key in ("context", "top_passages") if definition.metadata.get(key) is not None]
    if given and not definition.yaml.get("takes_context"):
        shows = definition.base.metadata.get("shows") or definition.metadata.get("shows")
        raise SeekqaError(
            f"{definition.name} cannot take {given[0]}={definition.setup[given[0]]}, since its "
            f"protocol fixes what the model is shown{f': {shows}' if shows else ''}. Use "
            f"qasper_full or a variant of it. {OWN_NAMES}"
        )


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
    chosen, sha256 = read_contexts(path, passages_by_id(papers))
    if missing := [doc["id"] for doc in docs if doc["id"] not in chosen]:
        raise SeekqaError(
            f"{given} has no context for {len(missing)} of the {len(docs)} questions, such as "
            f"{', '.join(missing[:_IDS_LISTED])}. Give it a row for each question of "
            "`seekqa export`, on the same data and split."
        )
    return Contexts(Content.hashed(path.name, sha256), by_question, chosen)


def with_last_turns(doc: Doc, count: int | None) -> Doc:
    return doc if count is None else doc | {"history": doc["history"][-count:] if count else []}
