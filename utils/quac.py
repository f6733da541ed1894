"""QuAC dialogues become docs: one drawn turn of each, or every turn."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from .data.dialogues import Dialogue
from .messages import log

Doc = dict[str, Any]
AnyDialogue = TypeVar("AnyDialogue", bound=Dialogue)

MIN_PAIRS = 2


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
