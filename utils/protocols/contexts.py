"""The choice of what a model is shown of a paper, and how much of the evidence that holds."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..data.papers import Paper
from ..messages import SeekqaError
from .qasper import paper_text, passages, title_and_abstract
from .scoring import Doc

# From a paper and the docs of its questions to a context for each.
Chooser = Callable[[Paper, Sequence[Doc]], list[str]]

_SHINGLE_WORDS = 5


def whole_paper(paper: Paper) -> str:
    return f"{title_and_abstract(paper)}\n\n{paper_text(paper)}"


def under_title(paper: Paper, texts: Iterable[str]) -> str:
    return f"TITLE: {paper['title']}\n\n" + "\n".join(texts)


def _gold_evidence(paper: Paper, docs: Sequence[Doc]) -> list[str]:
    evidence = {
        question["id"]: {text for each in question["annotations"] for text in each["evidence"]}
        for question in paper["questions"]
    }
    texts = passages(paper)
    return [
        under_title(paper, (each for each in texts if each in evidence[doc["id"]])) for doc in docs
    ]


def _ranked_by_bm25(paper: Paper, docs: Sequence[Doc]) -> list[str]:
    try:
        import bm25s
    except ImportError:
        raise SeekqaError("context=bm25 needs the bm25s package: pip install bm25s") from None

    def words(texts: list[str]) -> Any:
        return bm25s.tokenize(texts, return_ids=False, show_progress=False)

    texts = passages(paper)
    corpus, index = words(texts), bm25s.BM25()
    if not any(corpus):  # bm25s cannot index a paper without words
        return [under_title(paper, texts)] * len(docs)
    index.index(corpus, show_progress=False)
    contexts = []
    for query in words([doc["question"] for doc in docs]):
        scores = index.get_scores(query) if query else [0.0] * len(texts)
        order = sorted(range(len(texts)), key=lambda place: -scores[place])  # ties keep their order
        contexts.append(under_title(paper, (texts[place] for place in order)))
    return contexts


CHOOSERS: dict[str, Chooser] = {
    "title": lambda paper, docs: [f"TITLE: {paper['title']}"] * len(docs),
    "abstract": lambda paper, docs: [title_and_abstract(paper)] * len(docs),
    "evidence": _gold_evidence,
    "bm25": _ranked_by_bm25,
}


def evidence_recall(doc: Doc, shown: str) -> float | None:
    """The best annotator's share of evidence that is shown, in runs of five words.

    Counting runs of words, and not whole paragraphs, is fair to any chunking.
    """
    wanted = [
        {shingle for text in texts for shingle in _shingles(text)}
        for texts in doc.get("evidence", [])
    ]
    if not any(wanted):
        return None
    found = set().union(*wanted).intersection(_shingles(shown))
    return max(len(each & found) / len(each) for each in wanted if each)


def _shingles(text: str) -> Iterable[tuple[str, ...]]:
    words = text.split()
    return zip(*(words[start:] for start in range(_SHINGLE_WORDS)), strict=False)
