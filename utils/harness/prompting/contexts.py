"""Apply the `context` setting to a task's docs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from datasets import Dataset

from ...data.context_files import read_contexts
from ...data.files import full_path
from ...data.papers import Paper
from ...messages import SeekqaError
from ...protocols.contexts import CHOOSERS, Chooser, under_title
from ...protocols.scoring import Doc
from ...records.setting import OWN_NAMES, Content
from ...records.setup import PAPER
from ..defining.definition import Definition
from ..splits import to_dataset

_IDS_LISTED = 3


class ContextChoice(NamedTuple):
    context: Content
    choose: Chooser | None = None  # None if the task's own contexts stand
    ids: set[str] | None = None  # the questions that it has a context for, if it is a file


def context_choice(definition: Definition) -> ContextChoice | None:
    """None if the task does not take the setting."""
    given = definition.setup.context
    if not definition.yaml.get("takes_context"):
        if definition.metadata.get("context") is None:
            return None
        shows = definition.base.metadata.get("shows") or definition.metadata.get("shows")
        raise SeekqaError(
            f"{definition.name} cannot take context={given}, since its protocol fixes what the "
            f"model is shown{f': {shows}' if shows else ''}. Use qasper_full or a variant of it. "
            + OWN_NAMES
        )
    assert given
    if given == PAPER or given.name in CHOOSERS:
        return ContextChoice(given, CHOOSERS.get(given.name))
    if not (path := full_path(given.name)).is_file():
        raise SeekqaError(
            f"context={given} is neither a file nor one of: paper, {', '.join(CHOOSERS)}. "
            + OWN_NAMES
        )
    texts, sha256 = read_contexts(path)

    def choose(paper: Paper, docs: Sequence[Doc]) -> list[str]:
        return [under_title(paper, texts[doc["id"]]) for doc in docs]

    return ContextChoice(Content.hashed(path.name, sha256), choose, set(texts))


def with_contexts(
    definition: Definition, choice: ContextChoice, docs: Dataset, papers: Sequence[Paper]
) -> Dataset:
    if choice.choose is None:
        return docs
    rows = docs.remove_columns("context").to_list()
    if choice.ids is not None and (
        missing := [row["id"] for row in rows if row["id"] not in choice.ids]
    ):
        raise SeekqaError(
            f"{definition.setup.context} has no context for {len(missing)} of the {len(rows)} "
            f"questions, such as {', '.join(missing[:_IDS_LISTED])}. Give it a row for each "
            "question of `seekqa export`, on the same data and split."
        )
    places = {
        question["id"]: place
        for place, paper in enumerate(papers)
        for question in paper["questions"]
    }
    by_paper = defaultdict(list)
    for row in rows:
        if row["id"] not in places:
            raise SeekqaError(
                f"{definition.name}: `context` needs the data set's own question ids, but "
                f"process_docs gave {row['id']!r}."
            )
        by_paper[places[row["id"]]].append(row)
    for place, own in by_paper.items():  # by paper, so that each is indexed once
        for row, context in zip(own, choice.choose(papers[place], own), strict=True):
            row["context"] = context
    return to_dataset(rows)
