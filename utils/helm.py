"""HELM's QuAC scenario as its code runs it: the draw, the docs and the shots."""

from collections import defaultdict
from collections.abc import Iterable
from random import Random

from .data.dialogues import Dialogue
from .metrics.quac_official import NO_ANSWER
from .quac import Doc, long_enough, turn_doc

_MIN_TURNS = 3
NO_ANSWER_REFERENCES = [NO_ANSWER, "Not enough information", "Cannot answer", "Do not know"]


class StoppedDialogue(Dialogue):
    stop: int


def draw_stops(*splits: Iterable[Dialogue]) -> list[list[StoppedDialogue]]:
    """One stream runs through all the splits, so each draw depends on every earlier one."""
    stream = Random(0)
    return [
        [
            {**dialogue, "stop": stream.randint(_MIN_TURNS, len(dialogue["turns"])) - 1}
            for dialogue in long_enough(split, _MIN_TURNS)
        ]
        for split in splits
    ]


def helm_turns(dialogues: Iterable[StoppedDialogue]) -> list[Doc]:
    docs = []
    for dialogue in dialogues:
        # HELM's history ends one turn early.
        doc = turn_doc(dialogue, dialogue["stop"], history_length=dialogue["stop"] - 1)
        answers = list(dict.fromkeys(doc["answers"]))
        if answers == [NO_ANSWER]:
            answers = list(NO_ANSWER_REFERENCES)
        docs.append(doc | {"answers": answers})
    return docs


def helm_shot_order(dialogues: Iterable[StoppedDialogue]) -> list[Doc]:
    """Every train doc, in the order in which HELM picks them: k shots are the first k."""
    stream = Random(0)
    by_label = defaultdict(list)
    for doc in helm_turns(dialogues):
        by_label[doc["answers"][0]].append(doc)
    by_count = defaultdict(list)
    for label in sorted(by_label):
        by_count[len(by_label[label])].append(by_label[label])

    groups = []
    for count in sorted(by_count, reverse=True):
        stream.shuffle(by_count[count])
        groups += by_count[count]
    order = []
    while groups:
        order += [group.pop(stream.randrange(len(group))) for group in groups]
        groups = [group for group in groups if group]
    return order
