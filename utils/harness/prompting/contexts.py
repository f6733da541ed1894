"""Apply the settings `context`, `top_passages` and `history_turns` to a task's docs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...data.context_files import Context, read_contexts
from ...data.files import full_path
from ...data.papers import Paper
from ...messages import SeekqaError
from ...protocols.contexts import FIXED_TEXTS, RANKERS, under_title
from ...protocols.qasper import passages_by_id
from ...protocols.scoring import Doc
from ...records.setting import OWN_NAMES, Content
from ...records.setup import PAPER
from ..defining.definition import Definition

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
