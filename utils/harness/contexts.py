"""The `context` setting: what each QASPER question is shown in place of its whole paper."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..data.files import full_path
from ..data.qasper import Paper
from ..data.rankings import Context, read_contexts
from ..messages import SeekqaError, log
from ..protocols.contexts import FIXED_TEXTS, RANKERS, under_title
from ..protocols.qasper import passages_by_id
from ..protocols.scoring import Doc
from ..records.setting import Content
from ..records.setup import OWN_NAMES, PAPER

_IDS_NAMED = 3  # in a message


@dataclass(frozen=True)
class Contexts:
    """What one value of `context` gives for each question."""

    value: Content  # as it is signed
    papers: dict[str, Paper]  # by question id
    # By question id. It is empty for the contexts that follow from the paper alone, such as
    # `title`.
    chosen: dict[str, Context]
    unranked: frozenset[str] = frozenset()  # the ids of the questions that a ranking leaves out

    def ranking(self, doc: Doc, top_passages: int | None) -> list[str] | None:
        """The doc's best passages, in order. None if its context is one text, and no ranking."""
        chosen = self.chosen.get(doc["id"])
        if isinstance(chosen, list):
            return chosen[:top_passages]
        if top_passages:
            raise SeekqaError(
                f"top_passages={top_passages} needs a context that is a list of texts, which "
                f"context={self.value} is not. Use {', '.join(RANKERS)} or a file of lists."
            )
        return None

    def text(self, doc: Doc, top_passages: int | None) -> str:
        """The doc's context as the prompt has it."""
        ranking = self.ranking(doc, top_passages)
        if self.value == PAPER:
            return str(doc["context"])
        paper = self.papers[doc["id"]]
        if self.value.name in FIXED_TEXTS:
            return FIXED_TEXTS[self.value.name](paper)
        if ranking is None:
            return under_title(paper, [str(self.chosen[doc["id"]])])
        return under_title(paper, ranking)


def choose_contexts(given: Content, docs: Sequence[Doc], papers: Sequence[Paper]) -> Contexts:
    """The contexts of these docs, for a value of the setting: a built-in name, or a file."""
    paper_of = {question["id"]: paper for paper in papers for question in paper["questions"]}
    if given == PAPER:
        return Contexts(given, paper_of, chosen={})
    for doc in docs:
        if doc["id"] not in paper_of:
            raise SeekqaError(
                "`context` needs the data set's own question ids, but process_docs gave "
                f"{doc['id']!r}."
            )
    if given.name in FIXED_TEXTS:
        return Contexts(given, paper_of, chosen={})
    if given.name in RANKERS:
        return Contexts(given, paper_of, _ranked(given.name, docs, paper_of))
    return _from_file(given, docs, papers, paper_of)


def _ranked(ranker: str, docs: Sequence[Doc], paper_of: dict[str, Paper]) -> dict[str, Context]:
    """A ranking for each doc. A paper's questions go together, so that it is indexed only once."""
    docs_by_paper = defaultdict(list)
    for doc in docs:
        docs_by_paper[paper_of[doc["id"]]["id"]].append(doc)
    chosen: dict[str, Context] = {}
    for docs_of_paper in docs_by_paper.values():
        paper = paper_of[docs_of_paper[0]["id"]]
        rankings = RANKERS[ranker](paper, docs_of_paper)
        for doc, ranking in zip(docs_of_paper, rankings, strict=True):
            chosen[doc["id"]] = ranking
    return chosen


def _from_file(
    given: Content, docs: Sequence[Doc], papers: Sequence[Paper], paper_of: dict[str, Paper]
) -> Contexts:
    path = full_path(given.name)
    if not path.is_file():
        names = ", ".join([PAPER.name, *FIXED_TEXTS, *RANKERS])
        raise SeekqaError(f"context={given} is neither a file nor one of: {names}. {OWN_NAMES}")
    chosen, sha256, lists_only_hits = read_contexts(path, passages_by_id(papers))

    missing = [doc["id"] for doc in docs if doc["id"] not in chosen]
    if missing:
        examples = ", ".join(missing[:_IDS_NAMED])
        counted = f"{len(missing)} of the {len(docs)} questions, such as {examples}"
        # A retriever's run has no line for a question on which it found nothing.
        if len(missing) == len(docs) or not lists_only_hits:
            raise SeekqaError(
                f"{given} has no context for {counted}. Give it a row for each question of "
                "`seekqa export`, on the same data and split."
            )
        log.warning(f"{given} has no hit for {counted}. They are asked without a passage.")
    unknown = [question for question in chosen if question not in paper_of]
    if unknown:
        log.warning(f"{given} names {len(unknown)} questions that the data lacks: {unknown[0]!r}.")

    for question in missing:
        chosen[question] = []
    return Contexts(Content.hashed(path.name, sha256), paper_of, chosen, frozenset(missing))
