"""The page's questions and replies as JSON, which `data.js` reads.

It comes in three parts, so that a page of 7,000 questions opens at once:

- `sections` describes each section.
- `lists` has what the list shows: a table for each section, and one of all replies.
- `details` has the long texts of those replies. The page parses it only when it needs one.
"""

import json
from typing import Any

from ...protocols.scoring import Metric
from ...records.question import Question
from ...records.reply import Reply, Retrieved
from ...records.states import STATES
from ...saved.metrics import lenient_answer_of
from ...saved.pairing import Pair
from ...saved.run import SavedRun
from . import given
from .packing import PackedTables
from .sections import Section, in_order

_ABOUT_ENDING = {
    "stop": "It ended by itself, or at a stop string.",
    "length": "It reached the limit on its length.",
    "filtered": "The server's content filter ended it.",
    "settled": "hf-fast ended it, once no score could change.",
}


def page_data(sections: list[Section]) -> dict[str, Any]:
    """The three parts, by the ids of their script elements."""
    tables = _Tables()
    for section in sections:
        tables.add_section(section)
    return {
        "lists": tables.lists.as_json(),
        "details": tables.details.as_json(),
        "sections": {
            "findings": [state.name for state in STATES.values()],
            "sections": [_about_section(section) for section in sections],
        },
    }


class _Tables:
    """Collects the rows. A reply is stored once, however many sections show it."""

    def __init__(self) -> None:
        self.lists = PackedTables()
        self.details = PackedTables()
        self._reply_numbers: dict[int, int] = {}  # by `id(question)`

    def add_section(self, section: Section) -> None:
        for entry, groups in zip(section.entries, section.groups, strict=True):
            sides = zip(section.runs, entry.questions, strict=True)
            self.lists.add(
                section.key,
                replyNumbers=[self._reply_number(run, question) for run, question in sides],
                goldAnswers=_gold_answers(section, entry),
                scores=[_shortened(score) for score in entry.scores],
                scoreTexts=[_score_text(score) for score in entry.scores],
                lenientScoreTexts=[_score_text(score) for score in section.lenient_scores(entry)],
                differenceText=_difference_text(entry),
                groups=[str(group) for group in groups],
                cluster=entry.cluster,
                turn=entry.doc.get("turn"),
            )

    def _reply_number(self, run: SavedRun, question: Question) -> int:
        """The row of this reply in both tables of replies, to which it is added if it is new."""
        if id(question) not in self._reply_numbers:
            self._reply_numbers[id(question)] = len(self._reply_numbers)
            self.lists.add("replies", **_summary(run, question))
            self.details.add("replies", **_details(run, question))
        return self._reply_numbers[id(question)]


def _about_section(section: Section) -> dict[str, object]:
    groups = {group for of_entry in section.groups for group in of_entry}
    formula = section.formula
    return {
        "key": section.key,
        "metric": section.metric,
        "whyUncounted": formula.why_uncounted if formula else Metric.why_uncounted,
        "sides": section.sides,
        "ownMetrics": [run.description.headline for run in section.runs],
        "areFunctions": [given.is_function(run) for run in section.runs],
        "groups": [str(group) for group in in_order(groups)],
    }


def _gold_answers(section: Section, entry: Pair) -> list[str]:
    """The distinct references that the section's metric scores against."""
    field = section.formula.references if section.formula else "answers"
    references = entry.doc.get(field) or entry.doc["answers"]
    return list(dict.fromkeys(references))


def _shortened(score: float | None) -> float | None:
    """The score with six decimals, which is enough to sort and filter by. It is never shown."""
    return None if score is None else round(score, 6)


def _score_text(score: float | None) -> str | None:
    """A question's score as the page shows it.

    The scripts format no score, since they would round 0.0625 to 0.063, and Python to 0.062.
    """
    return None if score is None else f"{score:.3f}"


def _difference_text(entry: Pair) -> str | None:
    """A's score minus B's, as the page shows it. None unless there are two scores that differ."""
    if len(entry.scores) != 2:
        return None
    score_a, score_b = entry.scores
    if score_a is None or score_b is None or _shortened(score_a) == _shortened(score_b):
        return None
    return f"{score_a - score_b:+.3f}"


def _summary(run: SavedRun, question: Question) -> dict[str, object]:
    """What the list shows of a reply, or searches in it."""
    doc = question.doc
    titles = [doc[key] for key in ("title", "section_title") if doc.get(key)]
    own_score = question.values.get(run.description.headline)
    return {
        "id": question.id or f"doc {question.number}",
        "title": ": ".join(titles),
        "question": doc["question"],
        "answer": question.answer,
        "reply": question.reply,
        "error": question.received.error,
        "ownScoreText": _score_text(own_score) if isinstance(own_score, float) else None,
        "findings": [STATES[state].name for state in question.states],
    }


def _details(run: SavedRun, question: Question) -> dict[str, object]:
    """What only an open question shows of a reply, and of what the model was given."""
    doc = question.doc
    scoring = run.description.scoring
    context = given.split_context(run, question)
    lenient_answer = lenient_answer_of(run, question)
    return {
        "contextParts": [context.start, context.trimmed, context.end],
        "promptParts": given.prompt_around(context, question.prompt),
        "surelySawContext": given.surely_saw_context(run, question, context),
        "background": given.background_text(run, question),
        "history": given.history_text(question),
        "explanations": given.explanations(run, question),
        "goldSpans": [str(span) for span in scoring.gold_spans(doc)],
        "evidence": list(dict.fromkeys(scoring.evidence(doc))),
        "chosenSpans": scoring.chosen_spans(doc, question.answer),
        "retrieved": question.received.retrieved.context_texts,
        "namedEvidence": question.received.retrieved.predicted_evidence,
        "ownFields": _own_fields(question.received),
        "lenientAnswer": None if lenient_answer == question.answer else lenient_answer,
        "aboutReply": _about_reply(question.received),
        "reasoning": question.received.reasoning,
    }


def _own_fields(reply: Reply) -> list[str]:
    """Each field of a user's own that came with the reply, as in "confidence: 0.73"."""
    lines = []
    for name, value in (reply.returned or {}).items():
        if name not in Retrieved._fields:  # Those are shown with the context.
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines.append(f"{name}: {text}")
    return lines


def _about_reply(reply: Reply) -> str:
    """Why the reply ended and how many tokens it took, as far as these are known."""
    sentences = []
    if reply.ending is not None and reply.ending in _ABOUT_ENDING:
        sentences.append(_ABOUT_ENDING[reply.ending])
    counts = []
    if reply.prompt_tokens is not None:
        counts.append(f"{reply.prompt_tokens:,} prompt tokens")
    if reply.reply_tokens is not None:
        counts.append(f"{reply.reply_tokens:,} reply tokens")
    if counts:
        sentences.append(" and ".join(counts) + ".")
    return " ".join(sentences)
