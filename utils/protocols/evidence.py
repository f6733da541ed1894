"""The QASPER authors' Evidence-F1, and which paragraphs a system's texts stand for."""

from collections.abc import Collection, Sequence
from functools import lru_cache

from ..data.qasper import Question
from .contexts import RUN_OF_WORDS, WordRun, count_words_in_runs, runs_of_words
from .scoring import Doc, each_against_the_others

EVIDENCE_F1 = "evidence_f1"


def evidence_references(question: Question) -> list[list[str]]:
    """Each annotator's evidence. That of one who found no answer is empty, whatever they marked."""
    return [
        [] if annotation["unanswerable"] else annotation["evidence"]
        for annotation in question["annotations"]
    ]


def best_evidence_f1(
    references: Sequence[Sequence[str]], predicted: Collection[str], strays: int = 0
) -> float:
    """The F1 of the predicted paragraphs against the annotator whom they fit best.

    `strays` is a number of further predictions, all of which are wrong.
    """
    size = len(predicted) + strays

    def f1(reference: Sequence[str]) -> float:
        if size == 0 and not reference:
            return 1.0
        shared = len(set(predicted) & set(reference))
        return 2 * shared / (size + len(reference))

    return max(f1(reference) for reference in references)


def _f1_on_qasper_full(doc: Doc, predicted: list[str]) -> float:
    return best_evidence_f1(doc["evidence_references"], predicted)


human_evidence_f1 = each_against_the_others("evidence_references", _f1_on_qasper_full)


def as_paragraphs(texts: Sequence[str], paragraphs: Sequence[str]) -> list[str]:
    """The paragraphs that these texts stand for, since Evidence-F1 knows only whole ones.

    A whole paragraph stands for itself. Any other text stands for the paragraph that holds more
    than half of it, as with a sentence, and for each paragraph of which it holds more than half,
    as with a long chunk. A text with no such paragraph stays as it is, and counts as a wrong one.
    """
    whole = set(paragraphs)
    chosen = [text for text in texts if text in whole]
    parts = [text for text in texts if text not in whole and text.strip()]
    # A fragment such as "et al." is in many paragraphs. So it comes last, and prefers a chosen one.
    for text in sorted(parts, key=lambda text: len(text.split()) < RUN_OF_WORDS):
        chosen_first = sorted(paragraphs, key=lambda paragraph: paragraph not in chosen)
        for paragraph in _paragraphs_for(text, chosen_first) or [text]:
            if paragraph not in chosen:
                chosen.append(paragraph)
    return chosen


def _paragraphs_for(text: str, paragraphs: Sequence[str]) -> list[str]:
    """The paragraphs that one text stands for, if it is not itself a paragraph."""
    words = text.split()
    if len(words) < RUN_OF_WORDS:  # It has no run to look for, so the first match counts.
        phrase = " ".join(words)
        return [found for found in paragraphs if phrase in " ".join(found.split())][:1]

    lines = {line.strip() for line in text.splitlines()}
    held_by_text = [
        paragraph
        for paragraph in paragraphs
        if paragraph.strip() in lines or _share_within(paragraph, text) > 0.5
    ]
    holder = max(paragraphs, key=lambda paragraph: _share_within(text, paragraph), default="")
    if _share_within(text, holder) > 0.5:
        return [holder, *held_by_text]
    return held_by_text


def _share_within(part: str, whole: str) -> float:
    """The share of the words of `part` that lie in a run of five words that `whole` has too."""
    shared_runs = _set_of_runs(part) & _set_of_runs(whole)
    if not shared_runs:
        return 0.0
    return count_words_in_runs(runs_of_words(part), shared_runs) / len(part.split())


@lru_cache(maxsize=1024)  # The questions on one paper follow each other.
def _set_of_runs(text: str) -> frozenset[WordRun]:
    return frozenset(runs_of_words(text))
