"""A report's questions as compact JSON, which `data.js` reads.

A long text is a list of numbered lines, so that each passage, paragraph and turn is stored once.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from ...records.reply import Reply
from ...records.states import Question, State
from ...runs.run import Run, lenient_answer_of
from ..cautions import cautions_of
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


def is_context_known(run: Run, question: Question) -> bool:
    return not run.is_outside or "evidence_recall" in question.values


def is_left_whole(run: Run, question: Question) -> bool:
    """Whether the model had the logged prompt. A server or a backend may have cut it afterwards."""
    is_left_to_backend = run.setup.trim == "none" and question.values.get("trimmed")
    return not (question.received.is_prompt_cut or is_left_to_backend)


def about_reply(reply: Reply) -> str:
    """Why it ended, and its tokens, as far as they are known."""
    counts = {"prompt": reply.prompt_tokens, "reply": reply.reply_tokens}
    tokens = [f"{count:,} {kind} tokens" for kind, count in counts.items() if count is not None]
    sentences = [_ENDINGS.get(reply.ending), f"{' and '.join(tokens)}." if tokens else None]
    return " ".join(filter(None, sentences))


def explanations(run: Run, question: Question) -> Iterator[str]:
    setup = run.setup
    if run.is_outside:
        yield (
            "This run was made outside lm-eval. Below is the context that its row carried."
            if is_context_known(run, question)
            else "This run was made outside lm-eval, so what its model saw is not known. Below is "
            "the context that its task or its samples file gave."
        )
        return
    if why := run.description.scoring.why_cut(question.doc):
        yield why
    if "context" in setup.labelled:
        yield _CONTEXTS.get(str(setup.context), f"The context came from the file {setup.context}.")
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


# The page's filter for each state. A reply has a bit for each, in this order.
FILTERS: dict[State, str] = {
    "empty": "empty",
    "trimmed": "trimmed",
    "format": "lost to format",
    "failed": "failed",
    "cut_off": "reasoning cut off",
    "reasoning": "reasoning scored",
    "end_token": "end token",
    "answer_cut": "answer cut short",
    "prompt_cut": "cut by the server",
    "failed_history": "broken history",
}


class PageData:
    def __init__(self, sections: list[Section]) -> None:
        self._strings: dict[str, int] = {}
        self._lines: dict[str, int] = {}
        self._texts: dict[str, int] = {}
        self._split_texts: list[list[int]] = []
        self._numbers: dict[int, int] = {}  # of the replies, by their questions' identity
        self._replies: list[list[Any]] = []
        self._details: list[list[Any]] = []
        self._keys: set[str] = set()
        self._sections = [self._section(section) for section in sections]

    @property
    def lists(self) -> dict[str, Any]:
        """What the page needs in order to open."""
        return {
            "flags": list(FILTERS.values()),
            "strings": list(self._strings),
            "replies": self._replies,
            "sections": self._sections,
        }

    @property
    def details(self) -> dict[str, Any]:
        """What it parses only when a question is first opened."""
        return {"lines": list(self._lines), "texts": self._split_texts, "replies": self._details}

    def _section(self, section: Section) -> dict[str, Any]:
        field = section.formula.references if section.formula else "answers"
        groups = in_order({group for own in section.groups for group in own})
        places = {group: place for place, group in enumerate(groups)}
        entries = [
            [
                [*map(self._string, dict.fromkeys(entry.doc.get(field) or entry.doc["answers"]))],
                [*map(self._reply, section.runs, entry.questions)],
                [score and round(score, 6) for score in entry.scores],
                [places[group] for group in own],
                self._string(entry.cluster),
                entry.doc.get("turn"),
                section.lenient_scores(entry),
            ]
            for entry, own in zip(section.entries, section.groups, strict=True)
        ]
        sides = [
            {
                "name": name,
                "shortName": short_name,
                "cautions": [caution.text for caution in cautions_of([(run, run.findings)])],
            }
            for run, name, short_name in zip(
                section.runs, section.names, section.short_names, strict=True
            )
        ]
        return {
            "key": self._key(section),
            "metric": section.metric,
            "whyUncounted": section.why_uncounted,
            "sides": sides,
            "groups": list(map(str, groups)),
            "entries": entries,
        }

    def _key(self, section: Section) -> str:
        """Names the section in a link."""
        key = ".".join(run.task for run in section.runs)
        while key in self._keys:
            key += "_"
        self._keys.add(key)
        return key

    def _reply(self, run: Run, question: Question) -> int:
        if id(question) not in self._numbers:
            self._numbers[id(question)], doc = len(self._replies), question.doc
            identifier = question.id or f"doc {question.number}"
            texts = (identifier, doc["title"], doc["question"], question.answer, question.reply)
            bits = sum(1 << bit for bit, state in enumerate(FILTERS) if state in question.states)
            self._replies.append([*map(self._string, texts), bits])
            self._details.append(self._detail(run, question))
        return self._numbers[id(question)]

    def _detail(self, run: Run, question: Question) -> list[Any]:
        context, doc, scoring = question.context, question.doc, run.description.scoring
        start, end = question.trimmed_range(run.setup.trim)
        before, found, after = question.prompt.rpartition(context[:start] + context[end:] or "\0")
        pairs, received = doc.get("history") or [], question.received
        history = "\n".join(f"Q: {pair['question']}\nA: {pair['answer']}" for pair in pairs)
        lenient = lenient_answer_of(run, question)
        return [
            *map(self._text, (context, before, after, history)),
            _utf16_length(context[:start]),
            _utf16_length(context[:end]),
            # Whether the prompt holds the context, and whether the model is known to have had it.
            int(bool(found)),
            int(
                bool(found or not question.prompt or not context[:start])
                and is_context_known(run, question)
                and is_left_whole(run, question)
            ),
            self._line_numbers(scoring.gold_spans(doc)),
            self._line_numbers(scoring.evidence(doc)),
            self._line_numbers(scoring.chosen_spans(doc, question.answer)),
            self._line_numbers(explanations(run, question)),
            0 if lenient == question.answer else [lenient],
            *map(
                self._text, (about_reply(received), received.reasoning or "", received.error or "")
            ),
        ]

    def _string(self, text: object) -> int:
        return self._strings.setdefault(str(text), len(self._strings))

    def _line_numbers(self, lines: Iterable[object]) -> list[int]:
        return [
            self._lines.setdefault(str(line), len(self._lines)) for line in dict.fromkeys(lines)
        ]

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text], lines = len(self._texts), self._lines
            self._split_texts.append(
                [lines.setdefault(line, len(lines)) for line in text.split("\n")]
            )
        return self._texts[text]


def _utf16_length(text: str) -> int:
    """As JavaScript counts."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2
