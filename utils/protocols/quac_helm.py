"""HELM's QuAC scenario as its code runs it: the draw, the docs, the shots and the scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from random import Random

from ..data.quac import Dialogue
from ..metrics.formulas import NO_ANSWER, best_f1, exact_match, squad_tokens
from .quac import F1, long_enough, turn_doc
from .scoring import Doc, Metric, Scores, scorer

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


def _token_set(text: str) -> list[str]:
    return list(set(squad_tokens(text)))


def _answer(reply: str) -> str:
    return reply.partition("\n")[0].strip()


_HELM_F1 = Metric("helm_f1", lambda doc, answer: best_f1(answer, doc["answers"], _token_set))


@scorer(
    answer=_answer,
    is_settled=lambda reply: "\n" in reply,
    metric=_HELM_F1,
    common_metric=F1,
    adds_references=True,
    abstention=NO_ANSWER,
)
def score_helm(doc: Doc, replies: Sequence[str]) -> Scores:
    answer, references = _answer(replies[0]), doc["answers"]
    return {
        "helm_f1": _HELM_F1.score(doc, answer),
        "helm_em": exact_match(answer, references, lambda text: [text.strip()]),
        "helm_quasi_em": exact_match(answer, references, squad_tokens),
    }
