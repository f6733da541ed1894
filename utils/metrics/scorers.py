"""Each protocol's scores for one reply, in the form of lm-eval's `process_results`."""

from collections.abc import Mapping, Sequence
from typing import Any

from .answer import first_line
from .opencompass import opencompass_acc
from .overlap import best_f1, exact_match, squad_tokens, triviaqa_tokens
from .quac_official import MIN_HUMAN_F1, human_f1, system_f1

Doc = Mapping[str, Any]


def quac_answer(reply: str) -> str:
    return first_line(reply, stop="\nQuestion:")


def helm_answer(reply: str) -> str:
    return reply.partition("\n")[0].strip()


def score_qasper(doc: Doc, replies: Sequence[str]) -> dict[str, Any]:
    answer, spans = first_line(replies[0]), doc["answers"]
    return {
        "f1": best_f1(answer, spans, triviaqa_tokens),
        "em": exact_match(answer, spans, triviaqa_tokens),
        "opencompass_acc": opencompass_acc(replies[0], spans),
    }


def score_quac(doc: Doc, replies: Sequence[str]) -> dict[str, Any]:
    answer, references = quac_answer(replies[0]), doc["answers"]
    return {
        "f1": best_f1(answer, references, squad_tokens),
        "em": exact_match(answer, references, squad_tokens),
    }


def score_quac_official(doc: Doc, replies: Sequence[str]) -> dict[str, Any]:
    """None marks a question that does not count, because the annotators disagree on it."""
    answer, references = quac_answer(replies[0]), doc["answers"]
    system, human = system_f1(answer, references), human_f1(references)
    counted, equals_human = human >= MIN_HUMAN_F1, system >= human
    return {
        "official_f1": system if counted else None,
        "heq_q": float(equals_human) if counted else None,
        "heq_d": (doc["dialogue_id"], doc["num_turns"], equals_human or not counted),
        "unfiltered_f1": system,
        "f1": best_f1(answer, references, squad_tokens),
    }


def score_helm(doc: Doc, replies: Sequence[str]) -> dict[str, Any]:
    answer, references = helm_answer(replies[0]), doc["answers"]
    return {
        "helm_f1": best_f1(answer, references, lambda text: list(set(squad_tokens(text)))),
        "helm_em": exact_match(answer, references, lambda text: [text.strip()]),
        "helm_quasi_em": exact_match(answer, references, squad_tokens),
    }
