"""QuAC with its whole history: one drawn turn of each dialogue, or every turn."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TypeVar

from ..data.quac import Dialogue
from ..messages import log
from ..metrics import formulas
from ..metrics.answer import first_line
from ..metrics.formulas import MIN_HUMAN_F1, NO_ANSWER, human_f1, system_f1
from ..metrics.lenient import is_settled, lenient_answer
from ..metrics.statistics import heq_d, heq_d_stderr, whole_dialogues
from .scoring import Doc, Metric, Scores, scorer

AnyDialogue = TypeVar("AnyDialogue", bound=Dialogue)

MIN_PAIRS = 2
_STOP = "\nQuestion:"


class SeededDialogue(Dialogue):
    stop_seed: int  # lm-eval hands `process_docs` only the rows, so the setting is a column


def one_turn_each(dialogues: Sequence[SeededDialogue]) -> list[Doc]:
    """Stop each dialogue at a drawn turn, after at least two question-answer pairs."""
    docs = []
    for dialogue in long_enough(dialogues, MIN_PAIRS + 1):
        seed = dialogue["stop_seed"]
        turn = stopping_point(dialogue["id"], len(dialogue["turns"]), seed)
        docs.append(turn_doc(dialogue, turn, history_length=turn) | {"stop_seed": seed})
    return docs


def every_turn(dialogues: Sequence[Dialogue]) -> list[Doc]:
    return [
        turn_doc(dialogue, turn, history_length=turn)
        for dialogue in long_enough(dialogues, 1)
        for turn in range(len(dialogue["turns"]))
    ]


def stopping_point(dialogue_id: str, num_turns: int, seed: int) -> int:
    """Uniform on 2 .. num_turns-1. A hash, because `random` may change between Pythons."""
    digest = hashlib.sha256(f"{seed}:{dialogue_id}".encode()).digest()
    return MIN_PAIRS + int.from_bytes(digest, "big") % (num_turns - MIN_PAIRS)


def long_enough(dialogues: Iterable[AnyDialogue], min_turns: int) -> list[AnyDialogue]:
    kept, skipped = [], []
    for dialogue in dialogues:
        if len(dialogue["turns"]) >= min_turns:
            kept.append(dialogue)
        else:
            skipped.append(dialogue["id"])
    if skipped:
        log.warning(
            f"Skipped {len(skipped)} of {len(kept) + len(skipped)} dialogues as too short "
            f"(turns needed: {min_turns}). The first is {skipped[0]!r}."
        )
    return kept


def turn_doc(dialogue: Dialogue, turn: int, history_length: int) -> Doc:
    turns = dialogue["turns"]
    return {
        "id": turns[turn]["id"],
        "dialogue_id": dialogue["id"],
        "turn": turn,
        "num_turns": len(turns),
        "title": dialogue["title"],
        "background": dialogue["background"],
        "section_title": dialogue["section_title"],
        "context": dialogue["passage"],
        "history": [
            {"question": earlier["question"], "answer": earlier["given_answer"]}
            for earlier in turns[:history_length]
        ],
        "question": turns[turn]["question"],
        "answers": turns[turn]["references"],
    }


F1 = Metric(
    "f1", lambda doc, answer: formulas.best_f1(answer, doc["answers"], formulas.squad_tokens)
)
_OFFICIAL_F1 = Metric(
    "official_f1",
    lambda doc, answer: system_f1(answer, doc["answers"]),
    counts=lambda doc: human_f1(doc["answers"]) >= MIN_HUMAN_F1,
    why_uncounted=f"their human F1 is below {MIN_HUMAN_F1}",
    human=lambda doc: human_f1(doc["answers"]),
)
_answer = partial(first_line, stop=_STOP)
_lenient_answer = partial(lenient_answer, abstention=NO_ANSWER, stop=_STOP)
_quac_scorer = partial(
    scorer,
    answer=_answer,
    is_settled=is_settled,
    common_metric=F1,
    lenient_answer=_lenient_answer,
    abstention=NO_ANSWER,
)


@_quac_scorer(metric=F1)
def score_quac(doc: Doc, replies: Sequence[str]) -> Scores:
    answer = _answer(replies[0])
    return {
        "f1": F1.score(doc, answer),
        "em": formulas.exact_match(answer, doc["answers"], formulas.squad_tokens),
        "f1_lenient": F1.lenient_value(doc, _lenient_answer(replies[0])),
    }


@_quac_scorer(
    metric=_OFFICIAL_F1,
    aggregations={"heq_d": heq_d, "heq_d_stderr": heq_d_stderr},
    per_cluster={"heq_d": whole_dialogues},
)
def score_quac_official(doc: Doc, replies: Sequence[str]) -> Scores:
    """None marks a question that does not count, because the annotators disagree on it."""
    answer, references = _answer(replies[0]), doc["answers"]
    system, human = system_f1(answer, references), human_f1(references)
    counted, equals_human = human >= MIN_HUMAN_F1, system >= human
    return {
        "official_f1": system if counted else None,
        "heq_q": float(equals_human) if counted else None,
        "heq_d": (doc["dialogue_id"], doc["num_turns"], equals_human or not counted),
        "unfiltered_f1": system,
        "f1": F1.score(doc, answer),
        "official_f1_lenient": _OFFICIAL_F1.lenient_value(doc, _lenient_answer(replies[0])),
    }
