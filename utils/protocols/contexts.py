"""The choice of what a model is shown of a paper, and how much of the evidence that holds."""

from collections.abc import Callable, Container, Iterable, Sequence

from ..data.qasper import Paper
from ..messages import SeekqaError
from .qasper import paper_text, passages, title_and_abstract
from .scoring import Doc

# From a paper and the docs of its questions to a list of texts for each, the best first.
Ranker = Callable[[Paper, Sequence[Doc]], list[list[str]]]

EVIDENCE_RECALL = "evidence_recall"

WordRun = tuple[str, ...]
RUN_OF_WORDS = 5


def whole_paper(paper: Paper) -> str:
    return f"{title_and_abstract(paper)}\n\n{paper_text(paper)}"


def under_title(paper: Paper, texts: Iterable[str]) -> str:
    return f"TITLE: {paper['title']}\n\n" + "\n".join(texts)


def gold_passages(paper: Paper) -> dict[str, list[int]]:
    """By question id, the places of the passages that any annotator gave as evidence."""
    texts, places = passages(paper), {}
    for question in paper["questions"]:
        evidence = {text for one in question["annotations"] for text in one["evidence"]}
        places[question["id"]] = [place for place, text in enumerate(texts) if text in evidence]
    return places


def _gold_evidence(paper: Paper, docs: Sequence[Doc]) -> list[list[str]]:
    texts, places = passages(paper), gold_passages(paper)
    return [[texts[place] for place in places[doc["id"]]] for doc in docs]


def _ranked_by_bm25(paper: Paper, docs: Sequence[Doc]) -> list[list[str]]:
    try:
        import bm25s
    except ImportError:
        raise SeekqaError("context=bm25 needs the bm25s package: pip install bm25s") from None

    texts, questions = passages(paper), [doc["question"] for doc in docs]
    corpus, index = bm25s.tokenize(texts, show_progress=False), bm25s.BM25()
    if not any(corpus.ids):  # bm25s cannot index a paper without words
        return [texts] * len(docs)
    index.index(corpus, show_progress=False)
    contexts = []
    for query in bm25s.tokenize(questions, return_ids=False, show_progress=False):
        scores = index.get_scores(query) if query else [0.0] * len(texts)
        order = sorted(range(len(texts)), key=lambda place: -scores[place])  # ties keep their order
        contexts.append([texts[place] for place in order])
    return contexts


RANKERS: dict[str, Ranker] = {"evidence": _gold_evidence, "bm25": _ranked_by_bm25}
# The contexts that are one text for all of a paper's questions.
FIXED_TEXTS: dict[str, Callable[[Paper], str]] = {
    "title": lambda paper: f"TITLE: {paper['title']}",
    "abstract": title_and_abstract,
}


def evidence_recall(doc: Doc, shown: str) -> float | None:
    """The best annotator's share of evidence words that are shown.

    A word is shown if it lies in a run of five words of its passage that `shown` has too. Counting
    words, and not runs or whole paragraphs, is fair to any chunking.
    """
    runs = {text: [*runs_of_words(text)] for texts in doc.get("evidence", []) for text in texts}
    if not any(runs.values()):
        return None
    found = set().union(*runs.values()).intersection(runs_of_words(shown))

    def share(texts: list[str]) -> float:
        seen = total = 0
        for own in filter(None, map(runs.get, set(texts))):
            seen += count_words_in_runs(own, found)
            total += len(own) + RUN_OF_WORDS - 1
        return seen / total if total else 0.0

    return max(map(share, doc["evidence"]))


def count_words_in_runs(runs: Iterable[WordRun], found: Container[WordRun]) -> int:
    """How many words of a text lie in a `found` run. `runs` are all of the text's, in order."""
    starts = [start for start, run in enumerate(runs) if run in found]
    return len({start + step for start in starts for step in range(RUN_OF_WORDS)})


def runs_of_words(text: str) -> Iterable[WordRun]:
    """Every five words that follow each other in the text."""
    words = text.split()
    return zip(*(words[start:] for start in range(RUN_OF_WORDS)), strict=False)
