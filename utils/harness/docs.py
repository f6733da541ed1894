"""Check a task's docs against its settings, and apply those that choose or reword questions."""

from collections import Counter
from collections.abc import Iterator

from datasets import Dataset

from ..data.files import full_path
from ..data.rows import read_rewrites
from ..messages import SeekqaError, log
from ..protocols.scoring import Doc
from ..records.hashing import short_hash
from ..records.setting import Content
from ..records.setup import OWN_NAMES, Setup
from .splits import Splits, to_dataset
from .yaml_files import Config


def problems_of_docs(docs: Dataset, cluster_field: str) -> Iterator[str]:
    """In words, what the docs lack that the pack's tasks need."""
    for field in ("id", "answers", "context", cluster_field):
        if field not in docs.column_names:
            yield f"process_docs must give each doc `{field}`."
    if len(docs.unique("id")) < len(docs):
        yield "process_docs must give each doc its own `id`."


def problems_of_settings(config: Config, splits: Splits, docs: Dataset) -> Iterator[str]:
    """In words, each setting that was given and that this task cannot take."""
    setup = splits.setup
    for key in ("context", "top_passages"):
        if config["metadata"].get(key) is not None and not config.get("takes_context"):
            yield (
                f"it cannot take {key}={setup[key]}, since its protocol fixes what the model is "
                f"shown. Use qasper_full or a variant of it. {OWN_NAMES}"
            )

    has_history = "history" in docs.column_names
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
    """Whether each dialogue's first doc has no history, its second one turn of it, and so on."""
    if not {"dialogue_id", "history"} <= set(docs.column_names):
        return False
    earlier_turns: Counter[str] = Counter()
    for doc in docs.select_columns(["dialogue_id", "history"]).to_list():
        if len(doc["history"]) != earlier_turns[doc["dialogue_id"]]:
            return False
        earlier_turns[doc["dialogue_id"]] += 1
    return True


def with_rewrites(docs: Dataset, file: Content) -> tuple[Dataset, Content]:
    """The docs with the questions of the `questions` setting, and that file as it is signed.

    Each doc gets an `original_question`: its old wording, or None if the file has no other.
    """
    path = full_path(file.name)
    rewrites, sha256 = read_rewrites(path)
    rows = docs.to_list()
    rewritten = 0
    for row in rows:
        row["original_question"] = None
        if row["id"] in rewrites:
            row["original_question"] = row["question"]
            row["question"] = rewrites[row["id"]]
            rewritten += 1
    if rewritten == 0:
        raise SeekqaError(
            f"{file} has none of the {len(rows)} questions. Check `split`: CANARD's train and dev "
            "come from QuAC's train split, and its test from QuAC's validation."
        )
    if not any(_is_reworded(row) for row in rows):
        raise SeekqaError(
            f"{file} changes no question: each has the data's own wording. Name the column with "
            "the new wording `rewrite`."
        )
    if rewritten < len(rows):
        log.warning(
            f"{file} rewrites {rewritten} of the {len(rows)} questions. Only those are asked."
        )
    return to_dataset(rows), Content.hashed(path.name, sha256)


def _is_reworded(doc: Doc) -> bool:
    original = doc["original_question"]
    return original is not None and doc["question"].split() != original.split()


def kept_rows(docs: Dataset, setup: Setup, cluster_field: str) -> list[int]:
    """The rows of the docs that the settings `questions` and `clusters` leave to be asked."""
    rows = list(range(len(docs)))
    if setup.clusters:  # They are drawn first, so that `questions` does not change the draw.
        cluster_of_row = list(docs[cluster_field])
        # Their hashes shuffle them, and in the same way in every run.
        shuffled = sorted(set(cluster_of_row), key=lambda cluster: short_hash([cluster]))
        kept = set(shuffled[: setup.clusters])
        rows = [row for row in rows if cluster_of_row[row] in kept]
    if setup.questions:
        originals = list(docs["original_question"])
        rows = [row for row in rows if originals[row] is not None]
        if not rows:
            raise SeekqaError(
                f"{setup.questions} rewrites no question that clusters={setup.clusters} leaves. "
                "Raise that number."
            )
    return rows
