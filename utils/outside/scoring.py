"""Score replies that were made outside lm-eval, as a run of the task would have scored them."""

from collections import defaultdict
from dataclasses import dataclass, replace

from ..harness.task import SeekqaTask
from ..protocols.scoring import Doc, Scores
from ..records.generation import stops_of
from ..records.question import Question
from ..records.reply import Reply, Retrieved
from ..records.setup import Setup
from ..records.states import CUT_OFF
from ..run.budget import ContextCounter
from ..run.prompts import with_last_turns
from ..run.retrieval import as_one_text
from .declared import refuse_undeclared_context, retrieved_in
from .matching import Answered
from .reply_files import PREDICTED_ANSWER, PREDICTED_EVIDENCE, Kind, ReplyRow

# The fields of a doc that a run's settings may have changed. A sample has them as they were asked.
_AS_ASKED = ("context", "history", "question", "original_question")


@dataclass(frozen=True)
class Scorer:
    """Scores one file's replies."""

    task: SeekqaTask
    setup: Setup  # as far as it is known
    counter: ContextCounter | None
    think_end_token: str | None

    def questions(self, answered: list[Answered], warnings: list[str]) -> list[Question]:
        """The scored questions. Any warnings about their contexts are added to `warnings`."""
        replies = [item.given for item in answered]
        retrieved = retrieved_in(self.task, replies, warnings)
        docs = [item.doc for item in answered]
        measured = self.task.retrieval.measure(docs, retrieved, self.counter)
        warnings += measured.warnings
        has_reasoning = any(reply.reply.reasoning is not None for reply in replies)

        questions = []
        for item, found, metrics in zip(answered, retrieved, measured.metrics, strict=True):
            doc = self._as_asked(item)
            gave_context = found.context is not None and item.given.kind is not Kind.SAMPLE
            if measured.knows_contexts and gave_context:
                assert found.context is not None
                row = item.given.row
                refuse_undeclared_context(row, found.context, doc, self.setup, self.counter)
                doc = doc | {"context": as_one_text(found.context)}
            if self.think_end_token or has_reasoning:
                metrics[CUT_OFF] = float(item.given.reply.is_cut_off(self.think_end_token, ""))
            questions.append(self._question(replace(item, doc=doc), found, metrics))
        if self.task.setup.own_history:
            self._put_in_own_history(questions, replies)
        return questions

    def _as_asked(self, answered: Answered) -> Doc:
        doc = with_last_turns(answered.doc, self.task.setup.history_turns)
        if answered.given.kind is not Kind.SAMPLE:
            return doc
        logged = answered.given.row.fields["doc"]
        return doc | {key: logged[key] for key in _AS_ASKED if key in logged}

    def _question(self, answered: Answered, retrieved: Retrieved, measured: Scores) -> Question:
        """Score one reply. `measured` are the metrics of what its system retrieved."""
        task = self.task
        doc = answered.doc
        given = answered.given
        reply = self._reply(given, retrieved)
        text = task.retrieval.as_reply(doc, retrieved)
        if text is None:
            self._require_what_is_scored(given)
            text = reply.text.replace("\n", " ") if given.kind is Kind.ANSWER else reply.text

        is_authors_answer = given.kind is Kind.ANSWER and PREDICTED_ANSWER in given.row.fields
        filtered: object = text
        if is_authors_answer and task.scoring.score_whole_answer:
            scores = task.scoring.score_whole_answer(doc, text)
        else:
            if not _is_filtered(given):
                filtered = task.filtered(doc, text)[0]
            scores = task.config.process_results(doc, [filtered])
        values = task.row(doc, filtered, scores, measured)
        return task.question(answered.number, doc, reply, filtered, values)

    def _reply(self, given: ReplyRow, retrieved: Retrieved) -> Reply:
        """The reply as it is scored and saved."""
        reply = given.reply
        if given.kind is Kind.BATCH:  # A batch is sent without stop strings, so they apply now.
            reply = reply.until(stops_of(self.task.protocol_generation))
        # The report reads the evidence from `returned`, where a user's function would have put it.
        if retrieved.predicted_evidence is not None and reply.returned is None:
            reply = replace(reply, returned={PREDICTED_EVIDENCE: retrieved.predicted_evidence})
        return reply

    def _require_what_is_scored(self, given: ReplyRow) -> None:
        """A row in the authors' format may have only the field that their other task scores."""
        asks_for_evidence = self.task.scoring.evidence_as_reply is not None
        if given.kind is Kind.EVIDENCE and not asks_for_evidence:
            given.row.fail(f"the field {PREDICTED_ANSWER!r} is missing")
        is_authors_row = given.row.first_key([PREDICTED_ANSWER, PREDICTED_EVIDENCE]) is not None
        if asks_for_evidence and is_authors_row:
            given.row.fail(f"the field {PREDICTED_EVIDENCE!r} is missing")

    def _put_in_own_history(self, questions: list[Question], replies: list[ReplyRow]) -> None:
        """The task's docs have the gold history, but the system saw its own earlier answers."""
        answers: dict[str, dict[int, str]] = defaultdict(dict)  # by dialogue and turn
        for question in questions:
            answers[question.cluster][question.doc["turn"]] = question.answer
        for question, reply in zip(questions, replies, strict=True):
            if reply.kind is Kind.SAMPLE:  # It has the history that was sent.
                continue
            history = question.doc["history"]
            first_turn = question.doc["turn"] - len(history)
            question.doc["history"] = [
                pair | {"answer": answers[question.cluster].get(turn, "")}
                for turn, pair in enumerate(history, first_turn)
            ]


def _is_filtered(given: ReplyRow) -> bool:
    """Whether the text has passed through a task's `filter_list` already."""
    return given.kind is Kind.SAMPLE and given.row.fields.get("filter", "none") != "none"
