"""The plan for `own_history`, in which each prompt holds the model's answers to earlier turns."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..protocols.scoring import Doc, Scores
from ..records.request import UNSCORED, Request
from .fitted_plan import FittedPlan, RequestMaker
from .plan import Plan


@dataclass(eq=False)
class Conversation:
    """One dialogue, while it is being asked. `hf-fast` keeps a cache for as long as this lives."""

    turns: deque[Doc] = field(default_factory=deque)  # those that are still to be asked


class OwnHistoryPlan(Plan):
    """Starts with each dialogue's first turn, and builds each later one from the last reply."""

    def __init__(
        self,
        with_gold_history: FittedPlan,
        all_turns: list[Doc],
        maker: RequestMaker,
        answer_of: Callable[[Request], str],
    ) -> None:
        """`with_gold_history` is the plan for the turns to score, as other tasks would ask them.

        `all_turns` are the task's docs in their order, and `answer_of` reads an answered request.
        """
        super().__init__(with_gold_history.setup, with_gold_history.scored_requests)
        self._with_gold_history = with_gold_history
        self._maker = maker
        self._answer_of = answer_of
        # Each of these requests is replaced when its turn is built anew.
        self._places = {item.doc["id"]: place for place, item in enumerate(self.scored_requests)}

        conversations = _needed_conversations(all_turns, scored_ids=self._places)
        self.size = sum(len(conversation.turns) for conversation in conversations)
        self.first_requests = [self._next_turn(conversation, {}) for conversation in conversations]

    def follow_up(self, request: Request) -> list[Request]:
        if not request.goes_on:
            return []
        assert isinstance(request.conversation, Conversation)
        doc = request.doc
        pair = {
            "question": doc.get("original_question") or doc["question"],
            "answer": self._answer_of(request),
        }
        changes: Doc = {"history": [*doc["history"], pair]}
        failed_turns = doc.get("failed_turns", 0)
        if request.reply.error:
            failed_turns += 1
        if failed_turns:
            changes["failed_turns"] = failed_turns
        return [self._next_turn(request.conversation, changes)]

    def shows_any_shot(self) -> bool:
        return self._with_gold_history.shows_any_shot()

    def run_metrics(self) -> list[Scores]:
        """As with the gold history, since the two plans share their list of scored requests."""
        return self._with_gold_history.run_metrics()

    def _next_turn(self, conversation: Conversation, changes: Doc) -> Request:
        """The request for a conversation's next turn, with these fields of its doc changed."""
        doc = conversation.turns.popleft() | changes
        request = self._maker.request(doc, UNSCORED)
        self._maker.prompter.require_fit([doc])
        request.conversation = conversation
        request.goes_on = bool(conversation.turns)
        place = self._places.get(doc["id"])
        if place is not None:
            request.number = self.scored_requests[place].number
            self.scored_requests[place] = request
        return request


def _needed_conversations(all_turns: list[Doc], scored_ids: Collection[str]) -> list[Conversation]:
    """For each dialogue that has a turn to score, all its turns up to the last such one."""
    by_dialogue: dict[str, Conversation] = {}
    for doc in reversed(all_turns):
        dialogue = doc["dialogue_id"]
        if doc["id"] in scored_ids or dialogue in by_dialogue:
            by_dialogue.setdefault(dialogue, Conversation()).turns.appendleft(doc)
    return list(reversed(by_dialogue.values()))
