"""Read a list of passage numbers as a reader would, for `evidence_f1_lenient`."""

import re

from .abstention import abstains
from .answer import lenient_lines, spoken
from .lenient import plain, unwrapped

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
