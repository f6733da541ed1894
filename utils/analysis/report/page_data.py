"""A report's questions as compact JSON, which `data.js` reads."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ...protocols.scoring import Metric
from ...records.question import Question, trimmed_range
from ...records.reply import Reply
from ...records.states import STATES
from ...saved.metrics import lenient_answer_of
from ...saved.run import SavedRun
from .sections import Section, in_order

_CONTEXTS = {
    "title": "Only the title was given (context=title).",
    "abstract": "Only the title and abstract were given (context=abstract).",
    "evidence": "The annotators' evidence passages were given (context=evidence, the oracle).",
    "bm25": "The passages were given in BM25's order, best first (context=bm25).",
}
_ENDINGS: dict[str | None, str] = {
    "stop": "It ended by itself, or at a stop string.",
    "length": "It reached the limit on its length.",
    "filtered": "The server's content filter ended it.",
    "settled": "hf-fast ended it, once no score could change.",
}


def _is_context_known(run: SavedRun, question: Question) -> bool:
    return not run.is_outside or "evidence_recall" in question.values


def _about_reply(reply: Reply) -> str:
    """Why it ended, and its tokens, as far as they are known."""
    counts = {"prompt": reply.prompt_tokens, "reply": reply.reply_tokens}
    tokens = [f"{count:,} {kind} tokens" for kind, count in counts.items() if count is not None]
    sentences = [_ENDINGS.get(reply.ending), f"{' and '.join(tokens)}." if tokens else None]
    return " ".join(filter(None, sentences))


def _explanations(run: SavedRun, question: Question) -> Iterator[str]:
    setup = run.setup
    if run.is_outside:
        yield (
            "This run was made outside lm-eval. Below is the context that its row carried."
            if _is_context_known(run, question)
            else "This run was made outside lm-eval, so what its model saw is not known. Below is "
            "the context that its task or its samples file gave."
        )
        return
    if why := run.description.scoring.why_cut(question.doc):
        yield why
    if "context" in setup.labelled:
        yield _CONTEXTS.get(str(setup.context), f"The context came from the file {setup.context}.")
    if original := question.doc.get("original_question"):
        yield f"It was asked: {question.doc['question']} The original wording is: {original}"
    if setup.top_passages:
        yield f"At most its first {setup.top_passages} passages were given (top_passages)."
    if setup.history_turns is not None:
        yield f"At most the last {setup.history_turns} turns were given (history_turns)."
    if setup.budget:
        yield f"The context was held to a budget of {setup.budget} tokens, which cuts off its end."
    if question.received.is_prompt_cut:
        yield (
            f"The server cut the prompt to {question.received.prompt_tokens} tokens, and did not "
            "say which part it kept."
        )
    elif question.values.get("trimmed"):
        result = (
            f"so the {setup.trim} of the context was trimmed"
            if setup.trim != "none"
            else "and was left to the backend to cut (trim=none)"
        )
        yield f"The prompt was too long for the window of {setup.window} tokens, {result}."


class PageData:
    """`lists` is what the page needs to open, and `details` what it parses for a first question."""

    def __init__(self, sections: list[Section]) -> None:
        self.lists, self.details = Packed(), Packed()
        self._numbers: dict[int, int] = {}  # of the replies, by their questions' identity
        self.sections = [*map(self._section, sections)]

    def _section(self, section: Section) -> dict[str, Any]:
        field = section.formula.references if section.formula else "answers"
        for entry, groups in zip(section.entries, section.groups, strict=True):
            self.lists.add(
                section.key,
                gold=[*dict.fromkeys(entry.doc.get(field) or entry.doc["answers"])],
                sides=[*map(self._reply, section.runs, entry.questions)],
                scores=[score and round(score, 6) for score in entry.scores],
                lenientScores=section.lenient_scores(entry),
                groups=[*map(str, groups)],
                cluster=entry.cluster,
                turn=entry.doc.get("turn"),
            )
        return {
            "key": section.key,
            "metric": section.metric,
            "whyUncounted": (section.formula or Metric).why_uncounted,
            "sides": section.sides,
            "groups": [*map(str, in_order({group for own in section.groups for group in own}))],
        }

    def _reply(self, run: SavedRun, question: Question) -> int:
        if id(question) not in self._numbers:
            self._numbers[id(question)], name = len(self._numbers), run.description.headline
            self.lists.add(
                "replies",
                id=question.id or f"doc {question.number}",
                title=": ".join(filter(None, map(question.doc.get, ("title", "section_title")))),
                error=question.received.error,
                own=[
                    name,
                    score if isinstance(score := question.values.get(name), float) else None,
                ],
                question=question.doc["question"],
                answer=question.answer,
                reply=question.reply,
                flags=[STATES[state].name for state in question.states],
            )
            self.details.add("replies", **_details(run, question))
        return self._numbers[id(question)]


class Packed:
    """Tables by column. A text is replaced by its number, and each of its lines is stored once."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._texts: dict[str, str] = {}

    def add(self, table: str, **row: Any) -> None:
        for column, value in row.items():
            self._tables[table][column].append(self._packed(value))

    def _packed(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._texts.setdefault(value, str(len(self._texts)))
        return [*map(self._packed, value)] if isinstance(value, list) else value

    def as_json(self) -> dict[str, Any]:
        lines: dict[str, int] = {}
        texts = [
            [lines.setdefault(line, len(lines)) for line in text.split("\n")]
            for text in self._texts
        ]
        return {"tables": self._tables, "texts": texts, "lines": list(lines)}


def _details(run: SavedRun, question: Question) -> dict[str, Any]:
    context, prompt, doc = question.context, question.prompt, question.doc
    start = end = len(context)
    if question.values.get("trimmed") and context not in prompt:
        start, end = trimmed_range(context, prompt, run.setup.trim)
    before, found, after = prompt.rpartition(context[:start] + context[end:] or "\0")
    # A server or a backend may have cut the prompt after it was logged.
    is_left_to_backend = run.setup.trim == "none" and question.values.get("trimmed")
    is_whole = not (
        question.received.is_prompt_cut or question.received.error or is_left_to_backend
    )
    is_known = _is_context_known(run, question) and (found or not prompt or not start)
    scoring, lenient = run.description.scoring, lenient_answer_of(run, question)
    turns = (f"Q: {pair['question']}\nA: {pair['answer']}" for pair in doc.get("history") or [])
    return {
        "parts": [context[:start], context[start:end], context[end:]],  # the second was trimmed
        "around": [before, after],
        "isInPrompt": int(bool(found)),
        "isShown": int(bool(is_whole and is_known)),
        "history": "\n".join(turns),
        "gold": [*map(str, scoring.gold_spans(doc))],
        "evidence": [*dict.fromkeys(scoring.evidence(doc))],
        "chosen": scoring.chosen_spans(doc, question.answer),
        "explanations": [*_explanations(run, question)],
        "lenient": None if lenient == question.answer else lenient,
        "ending": _about_reply(question.received),
        "reasoning": question.received.reasoning,
    }
