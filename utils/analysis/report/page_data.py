"""A report's questions as compact JSON, which `report.js` reads.

A long text is a list of numbered lines, so that each passage, paragraph and turn is stored once.
"""

from bisect import bisect_left
from typing import Any

from ...runs.run import Question, Run
from ...runs.values import value_of
from .sections import Section, answer_type

_EMPTY, _TRIMMED, _LOST_TO_FORMAT = 1, 2, 4


class PageData:
    def __init__(self, sections: list[Section]) -> None:
        self._lines: dict[str, int] = {}
        self._texts: dict[str, int] = {}
        self._split_texts: list[list[int]] = []
        self._samples: dict[int, int] = {}  # by identity
        self._rows: list[list[Any]] = []
        self._details: list[list[Any]] = []
        self._short: dict[str, int] = {}
        self._sections = [self._section(section) for section in sections]

    @property
    def lists(self) -> dict[str, Any]:
        """What the page needs in order to open."""
        return {"strings": list(self._short), "samples": self._rows, "sections": self._sections}

    @property
    def details(self) -> dict[str, Any]:
        """What it parses only when a question is first opened."""
        return {"lines": list(self._lines), "texts": self._split_texts, "samples": self._details}

    def _section(self, section: Section) -> list[list[Any]]:
        field = section.formula.references if section.formula else "answers"
        return [
            [
                [self._string(each) for each in dict.fromkeys(doc.get(field) or doc["answers"])],
                list(map(self._sample, section.runs, samples)),
                [score and round(score, 6) for score in scores],
            ]
            for doc, samples, scores in section.questions
        ]

    def _sample(self, run: Run, sample: Question) -> int:
        if id(sample) not in self._samples:
            self._samples[id(sample)], doc = len(self._rows), sample.doc
            flags = _EMPTY * (not sample.answer) + _TRIMMED * bool(sample.values.get("trimmed"))
            texts = (doc.get("id", ""), doc["title"], doc["question"], sample.answer, sample.reply)
            row = [*map(self._string, texts), self._string(answer_type(run, doc))]
            self._rows.append([*row, flags + _LOST_TO_FORMAT * _is_lost_to_format(run, sample)])
            self._details.append(self._detail(run, sample))
        return self._samples[id(sample)]

    def _detail(self, run: Run, sample: Question) -> list[Any]:
        context, scoring = sample.context, run.description.scoring
        start, end = _shown_part(sample, run.setup.trim or "none")
        before, found, after = sample.prompt.rpartition(context[start:end] or sample.prompt + " ")
        history = "\n".join(
            f"Q: {pair['question']}\nA: {pair['answer']}"
            for pair in sample.doc.get("history") or []
        )
        spans = scoring.gold_spans(sample.doc)
        return [
            *map(self._text, (context, before, after, history)),
            _utf16_length(context[:start]),
            _utf16_length(context[:end]) if found else 0,
            [self._line(str(span)) for span in dict.fromkeys(spans)],
            scoring.cut_offset(sample.doc),
        ]

    def _string(self, text: object) -> int:
        return self._short.setdefault(str(text), len(self._short))

    def _line(self, line: str) -> int:
        return self._lines.setdefault(line, len(self._lines))

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            lines = self._lines
            self._split_texts.append(
                [lines.setdefault(each, len(lines)) for each in text.split("\n")]
            )
        return self._texts[text]


def _is_lost_to_format(run: Run, sample: Question) -> bool:
    scoring = run.description.scoring
    if not (scoring.has_lenient and scoring.metric) or sample.id is None:
        return False
    name = scoring.metric.name
    strict, lenient = value_of(run, sample, name), value_of(run, sample, f"{name}_lenient")
    return lenient is not None and lenient > strict


def _shown_part(sample: Question, trim: str) -> tuple[int, int]:
    """A sample holds its whole context, so the prompt must tell how much of it was kept."""
    context, prompt, size = sample.context, sample.prompt, len(sample.context)
    if not sample.values.get("trimmed") or context in prompt:
        return 0, size
    if trim == "start":
        return bisect_left(range(size), True, key=lambda start: context[start:] in prompt), size
    return 0, bisect_left(range(size), True, key=lambda end: context[: end + 1] not in prompt)


def _utf16_length(text: str) -> int:
    """As JavaScript counts."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2
