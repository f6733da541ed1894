"""The QASPER authors' Evidence-F1, with a paper's paragraphs and captions named by number."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from ..data.qasper import CaptionedPaper
from ..metrics.answer import first_line, lenient_lines, spoken
from ..metrics.lenient import abstains, plain, unwrapped
from .evidence import EVIDENCE_F1, best_evidence_f1, evidence_references
from .qasper import annotated_doc, group_fields, title_and_abstract
from .scoring import Doc, Metric, Scores, each_against_the_others, scorer

_NOUN = r"(?:passages?|paragraphs?|items?)"
_NUMBER = rf"(?:{_NOUN}:? )?[\[#]?(?<![^\W_])\d+(?![^\W_]|%)\]?"
_TO = r"(?: ?[-\u2010-\u2014] ?| (?:to|through) )"
_RUN = re.compile(rf"{_NUMBER}(?:(?:{_TO}|[,; ]*(?:and |& )?){_NUMBER})*", re.IGNORECASE)
_SPAN = re.compile(rf"(\d+)(?:\]?{_TO}(?:{_NOUN} )?\[?(\d+))?", re.IGNORECASE)
_MARKER = re.compile(rf"[-+\u2022] +|\d{{1,2}}[.)] +(?={_NUMBER})", re.IGNORECASE)
# Numbers that name something else, and an explanation that opens with a number after "[3] - ".
_OTHER_NUMBERS = re.compile(
    rf"\((?! *{_NUMBER})[^()]*\)|\b(?:table|figure|fig\.|section|equation)s? ?\d[\d.]*"
    r"|(?<=\]) - \d+",
    re.IGNORECASE,
)
_IS_LABELLED = re.compile(rf"\[|{_NOUN}", re.IGNORECASE)


def lenient_numbers(reply: str, abstention: str) -> str:
    """The numbers and ranges as one plain line, or `abstention`. Empty if there is neither."""
    return _read(lenient_lines(reply), abstention)[0]


def numbers_are_settled(partial_reply: str) -> bool:
    return _read(spoken(partial_reply).split("\n")[:-1], "")[1]


def _read(lines: list[str], abstention: str) -> tuple[str, bool]:
    runs: list[str] = []
    is_enumerated = False
    for line, is_final in unwrapped(lines):
        text = plain(line)
        # In a list that is numbered from 1, those numbers name no passages.
        is_enumerated = is_enumerated or (not runs and bool(re.match(r"1[.)] ", text)))
        if is_enumerated and (marker := re.match(r"\d+[.)] +", text)):
            text = text[marker.end() :]
        text = text[marker.end() :] if (marker := _MARKER.match(text)) else text
        text = _OTHER_NUMBERS.sub("", text).strip()
        if runs and not _RUN.match(text):
            return _joined(runs), is_final
        if re.match(r"none\b|no (?:\w+ )?passages?\b|\[\]", text, re.IGNORECASE) or abstains(text):
            return abstention, is_final
        found = _RUN.findall(text)
        # In a lead-in or an explanation, a number counts only if it is marked as a passage's.
        is_aside = (is_enumerated or text.endswith(":")) and not _RUN.match(text)
        first = [] if is_aside else found[:1]
        runs += [*first, *filter(_IS_LABELLED.match, found[len(first) :])]
        if not runs and text and not text.endswith(":") and not text.startswith("#"):
            return "", is_final
    return _joined(runs), False


def _joined(runs: list[str]) -> str:
    spans = (span for run in runs for span in _SPAN.findall(run))
    return ", ".join(f"{low}-{high}" if high else low for low, high in spans)


_CAPTION = "FLOAT SELECTED: "  # how the annotations quote a figure or table
_NONE = "None"
# Part of the protocol, unlike the lenient rule: a change here must raise the task's version.
_ABSTENTION = re.compile(
    r"^(?!.*:\W*$).*?(?:\bnone\b|\bn/a\b|unanswerable|cannotanswer"
    r"|\bno (?:\w+ )?(?:passage|evidence|answer|information|mention)"
    r"|(?:not|n['\u2019]t|unable to) (?:\w+ ){0,2}"
    r"(?:answer|say|mention|specif|stat|provid|giv|find|know|address|discuss|contain))",
    re.IGNORECASE,
)
# Python refuses to read a number of thousands of digits.
_RANGE = re.compile(r"(\d{1,100})\d*(?:\]? *[-\u2010-\u2014] *\[?(\d{1,100})\d*)?")


def numbered_passages(papers: Iterable[CaptionedPaper]) -> list[Doc]:
    docs = []
    for paper in papers:
        context, items = _numbered(paper)
        numbers = {text: str(number) for number, text in enumerate(items, 1)}
        groups = group_fields(paper)
        for question in paper["questions"]:
            evidence = evidence_references(question)
            answers = [
                ", ".join(numbers[text] for text in texts if text in numbers) or _NONE
                for texts in evidence
            ]
            own = {"answers": answers, "evidence": evidence, "items": items, "context": context}
            docs.append(annotated_doc(paper, question) | groups[question["id"]] | own)
    return docs


def _numbered(paper: CaptionedPaper) -> tuple[str, list[str]]:
    lines, items = [title_and_abstract(paper) + "\n"], []
    for section in paper["sections"]:
        if section["name"]:
            lines.append(section["name"])
        for paragraph in filter(str.strip, section["paragraphs"]):
            items.append(paragraph)
            lines.append(f"[{len(items)}] {paragraph}")
    for caption in paper["captions"]:
        items.append(_CAPTION + caption)
        lines.append(f"[{len(items)}] {caption}")
    return "\n".join(lines), items


def evidence_visible(doc: Doc, shown: str) -> float | None:
    whole = [all(text in shown for text in _as_shown(texts)) for texts in doc["evidence"] if texts]
    return float(any(whole)) if whole else None


def _as_shown(evidence: Iterable[str]) -> list[str]:
    return [text.removeprefix(_CAPTION) for text in evidence]


def _named(answer: str, items: Sequence[str]) -> tuple[set[str], int]:
    """The texts that an answer names, and how many of its distinct numbers name nothing."""
    ranges = sorted(sorted((int(a), int(b or a))) for a, b in _RANGE.findall(answer))
    texts: set[str] = set()
    strays, counted_to = 0, -1
    for low, high in ranges:  # by arithmetic, since a range may hold billions
        low = max(low, counted_to + 1)
        if low <= high:
            named = items[max(low, 1) - 1 : high]
            texts.update(named)
            strays += high - low + 1 - len(named)
            counted_to = high
    return texts, strays


def _best_f1(doc: Doc, predicted: Collection[str], strays: int = 0) -> float:
    return best_evidence_f1(doc["evidence"], predicted, strays)


def _evidence_f1(doc: Doc, answer: str) -> float:
    """Without a number, only an abstention is the empty set. Anything else scores 0."""
    if not (_RANGE.search(answer) or _ABSTENTION.search(answer)):
        return 0.0
    return _best_f1(doc, *_named(answer, doc["items"]))


def _chosen_lines(doc: Doc, answer: str) -> list[str]:
    lines = [f"[{number}] {text}" for number, text in enumerate(_as_shown(doc["items"]), 1)]
    return sorted(_named(answer, lines)[0])


def _score_evidence(doc: Doc, predicted: list[str]) -> Scores:
    score = _best_f1(doc, predicted)
    return {"evidence_f1": score, "evidence_f1_lenient": score}


def _evidence_as_reply(doc: Doc, predicted: list[str]) -> str:
    """A text that is no item of the paper is given the number 0, which names none."""
    numbers = {text: number for number, text in enumerate(doc["items"], 1)}
    chosen = (numbers.get(text, 0) for text in predicted)
    return ", ".join(map(str, chosen)) or _NONE


_lenient_answer = partial(lenient_numbers, abstention=_NONE)


@scorer(
    answer=first_line,
    is_settled=numbers_are_settled,
    metric=Metric(EVIDENCE_F1, _evidence_f1, human=each_against_the_others("evidence", _best_f1)),
    lenient_answer=_lenient_answer,
    abstention=_NONE,
    gold_spans=lambda doc: [],
    chosen_spans=_chosen_lines,
    evidence=lambda doc: [text for texts in doc["evidence"] for text in _as_shown(texts)],
    score_evidence=_score_evidence,
    evidence_as_reply=_evidence_as_reply,
)
def score_qasper_evidence(doc: Doc, replies: Sequence[str]) -> Scores:
    return {
        "evidence_f1": _evidence_f1(doc, first_line(replies[0])),
        "evidence_f1_lenient": _evidence_f1(doc, _lenient_answer(replies[0])),
    }
