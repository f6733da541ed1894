"""Ask a dialogue's turns in waves, each after the model's own answers to the turns before."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from datasets import Dataset

from ...messages import SeekqaError, log
from ...protocols.scoring import Doc
from ..internals import UNSUPPORTED_RELEASE
from .backends.base import Backend


def check_every_turn(task: str, docs: Dataset) -> None:
    fields, seen = ["dialogue_id", "history"], Counter[str]()
    if set(fields) <= set(docs.column_names):
        for doc in docs.select_columns(fields).to_list():
            if len(doc["history"]) != seen[doc["dialogue_id"]]:
                break
            seen[doc["dialogue_id"]] += 1
        else:
            return
    raise SeekqaError(
        f"{task}: own_history needs every turn of each dialogue, in order and with its whole "
        "history. Use it with quac_all_turns, quac_instructed or a variant of them."
    )


def check_backend(task: str, backend: Backend, world_size: int) -> None:
    if backend.lm is None:
        raise SeekqaError(
            f"{task}: own_history asks the model for each later turn, and the model was not found. "
            f"Run the task through lm-eval's evaluate or simple_evaluate. {UNSUPPORTED_RELEASE}"
        )
    if backend.reloads_for_each_call:
        log.warning(
            f"{task}: with data_parallel_size, vLLM loads the model again for each turn number. "
            "Start `vllm serve --data-parallel-size N` and use local-completions instead."
        )
    if world_size > 1 and backend.synchronises_ranks:
        raise SeekqaError(
            f"{task}: with --batch_size auto, `hf` makes ranks wait for each other, and their "
            "dialogues differ in length. Give a number."
        )


def whole_dialogue_ranks(docs: Dataset, rows: list[int], world_size: int) -> list[int]:
    """The rank of each row, with every dialogue on one rank.

    lm-eval fails if a rank gets nothing. So with fewer dialogues than ranks this is empty, the
    rows are dealt out as usual, and each rank asks the earlier turns that it needs.
    """
    dialogues = list(docs.select(rows)["dialogue_id"])
    places = {dialogue: place for place, dialogue in enumerate(dict.fromkeys(dialogues))}
    return (
        [places[dialogue] % world_size for dialogue in dialogues]
        if len(places) >= world_size
        else []
    )


class Conversation:
    """Marks the requests of one dialogue in one run, so that `hf-fast` can keep its cache."""


class Dialogues:
    """The turns that the chosen requests need: themselves, and all that come before them."""

    def __init__(self, docs: Dataset, chosen: list[Any], ask: Callable[[Doc, int], Any]) -> None:
        self._numbers = {request.doc["id"]: request.doc_id for request in chosen}
        turns = docs.to_list()
        # The place of the last chosen turn of each dialogue, which the turns' order gives.
        needed = {
            doc["dialogue_id"]: len(doc["history"]) for doc in turns if doc["id"] in self._numbers
        }
        self._waiting: dict[str, list[Doc]] = {dialogue: [] for dialogue in needed}
        for doc in turns:
            if len(doc["history"]) <= needed.get(doc["dialogue_id"], -1):
                self._waiting[doc["dialogue_id"]].append(doc)
        self._conversations = {dialogue: Conversation() for dialogue in needed}
        self._ask = ask
        self._requests: dict[str, Any] = {}

    @property
    def chosen_requests(self) -> list[Any]:
        return [self._requests[identifier] for identifier in self._numbers]

    def first_wave(self) -> list[Any]:
        return [self._next_turn(dialogue, []) for dialogue in self._waiting]

    def next_wave(self, answered: list[Any], answer_of: Callable[[Any], str]) -> list[Any]:
        wave = []
        for request in answered:
            doc = request.doc
            if self._waiting[doc["dialogue_id"]]:
                pair = {"question": doc["question"], "answer": answer_of(request)}
                failed = doc.get("failed_turns", 0) + bool(request.reply.error)
                wave.append(self._next_turn(doc["dialogue_id"], [*doc["history"], pair], failed))
        return wave

    def _next_turn(self, dialogue: str, history: list[dict[str, str]], failed: int = 0) -> Any:
        doc: Doc = self._waiting[dialogue].pop(0) | {"history": history}
        doc |= {"failed_turns": failed} if failed else {}
        request = self._requests[doc["id"]] = self._ask(doc, self._numbers.get(doc["id"], -1))
        request.conversation = self._conversations[dialogue]
        request.goes_on = bool(self._waiting[dialogue])
        return request
