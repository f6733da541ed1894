"""Token F1 and exact match, under SQuAD's and TriviaQA's normalisations."""

import re
import string
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

Tokenize = Callable[[str], list[str]]

_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_SQUAD_MARKS = re.compile(f"[{re.escape(string.punctuation)}]")
_TRIVIAQA_MARKS = re.compile(f"[{re.escape(string.punctuation)}\u2018\u2019\u00b4]")


# A reference is scored against several answers and baselines in turn.
@lru_cache(maxsize=2**16)
def squad_tokens(text: str) -> list[str]:
    """Punctuation is deleted, so "F-1" is one token."""
    return _ARTICLES.sub(" ", _SQUAD_MARKS.sub("", text.lower())).split()


@lru_cache(maxsize=2**16)
def triviaqa_tokens(text: str) -> list[str]:
    """Punctuation becomes a space, so "F-1" is two tokens."""
    return _ARTICLES.sub(" ", _TRIVIAQA_MARKS.sub(" ", text.lower())).split()


def token_f1(answer: Sequence[str], reference: Sequence[str]) -> float:
    if not (common := set(answer).intersection(reference)):
        return 0.0
    shared = sum(min(answer.count(token), reference.count(token)) for token in common)
    # Not the shorter 2s/(a+r): HEQ compares F1s, so they must round as the authors' do.
    precision, recall = shared / len(answer), shared / len(reference)
    return 2 * precision * recall / (precision + recall)


def best_f1(answer: str, references: Iterable[str], tokenize: Tokenize) -> float:
    tokens = tokenize(answer)
    return max(token_f1(tokens, tokenize(reference)) for reference in references)


def exact_match(answer: str, references: Iterable[str], tokenize: Tokenize) -> float:
    return float(bool(answer) and tokenize(answer) in map(tokenize, references))
