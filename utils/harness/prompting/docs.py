"""Load a task's data, check its docs, and choose those that a run asks."""

from collections.abc import Callable, Sequence

from datasets import Dataset

from ...messages import SeekqaError, log
from ..asking.own_history import check_every_turn
from ..defining.definition import Definition
from ..splits import Splits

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
