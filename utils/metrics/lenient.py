"""Take an answer as a reader would, past a chat model's manners. It never sees a reference."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .abstention import SOURCE, abstains
from .answer import lenient_lines, spoken

_LEAD_INS = (
    r"(?:sure(?: thing)?|of course|certainly|absolutely|ok(?:ay)?|alright|(?:good|great) question"
    r"|(?:i'd be |i'm |i am )?(?:happy|glad) to help[\w ]{0,20}|i can help[\w ]{0,20})[!,.:]+",
    rf"(?:based on|according to|from|in|per|looking at|as \w+ in) {SOURCE}(?: in {SOURCE})?[,:]",
    rf"{SOURCE} (?:says|states|mentions|reports|indicates|notes)(?: that\b|[:,])",
    r"(?:the |my )?(?:final |short |correct )?(?:answer|response)(?: to (?:the|your) question)?"
    r"(?: is\b:?| ?:| - )|a: ",
    r"here(?:'s| is| are) [^:]{1,60}:",
)
_LEAD_IN = re.compile(rf"(?:(?:{'|'.join(_LEAD_INS)})\s*)+", re.IGNORECASE)
_LIST_MARKER = re.compile(r"(?:[-*+\u2022]|\d{1,2}[.)])\s+")
_HEADING = re.compile(r"#+ ")
_EMPHASIS = re.compile(r"\*+|`+|__|^> ")
_QUOTED = re.compile(r"""["'\u201c\u2018_](.+)["'\u201d\u2019_]\.?""")

_DELIMITER_LINE = re.compile(r"(?:```|~~~)[\w-]*|\$\$|\\[][]")  # of a code fence or a formula
_WRAPPERS = (
    re.compile(r"<(?:final_)?answer>(.*?)(?:</(?:final_)?answer>|$)", re.IGNORECASE),
    re.compile(r"^(.*?)</(?:final_)?answer>", re.IGNORECASE),
    re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}"),
    re.compile(r"^\\text\w*\{(.*)\}$"),
)
_JSON_ANSWER = re.compile(r'"(?:final_)?answer"\s*:\s*', re.IGNORECASE)


def lenient_answer(reply: str, abstention: str, stop: str | None = None) -> str:
    answer, _ = _read(lenient_lines(reply, stop))
    return abstention if abstains(answer) else answer


def is_settled(partial_reply: str) -> bool:
    """Whether no more text can change this answer. The strict answer is then settled too."""
    _, is_whole = _read(spoken(partial_reply).split("\n")[:-1])
    return is_whole


def unwrapped(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """The lines that have content, without tags, boxes, fences or JSON around it.

    With each comes whether it is final. In unfinished JSON, later text may yet change it.
    """
    for place, line in enumerate(map(str.strip, lines)):
        if line == "{" or line.startswith('{"'):
            text, is_final = _json_answer("\n".join(lines[place:]))
            yield line if text is None else text, is_final
            return
        for wrapper in _WRAPPERS:
            line = inner[1].strip() if (inner := wrapper.search(line)) else line
        if line and not _DELIMITER_LINE.fullmatch(line):
            yield line, True


def _json_answer(text: str) -> tuple[str | None, bool]:
    if not (key := _JSON_ANSWER.search(text)):
        return None, False
    try:
        value, end = json.JSONDecoder().raw_decode(text, key.end())
        if text[end:].lstrip()[:1] in (",", "}"):
            return _json_text(value), True
    except (ValueError, RecursionError):
        pass
    # Models leave quotes unescaped, and replies are cut off.
    return text[key.end() :].partition("\n")[0].rstrip(" },").strip('"'), False


def _json_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_json_text, value))
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return "No answer" if value is None else " ".join(str(value).split())


def _read(lines: list[str]) -> tuple[str, bool]:
    """The answer, and whether the lines show where it ends."""
    items: list[str] = []
    announcement = ""
    for line, is_final in unwrapped(lines):
        marker = _LIST_MARKER.match(line)
        if items and not marker:
            return ", ".join(items), is_final
        text = plain(line[marker.end() :] if marker else line)
        if marker:
            items.append(text)
        elif text and not text.endswith(":") and not _HEADING.match(text):
            return text, is_final
        else:  # it is the answer after all, if nothing follows
            announcement = announcement or text.lstrip("# ") or line
    return ", ".join(items) or announcement, False


def plain(line: str) -> str:
    """Without emphasis, lead-ins or enclosing quotes."""
    text = _EMPHASIS.sub("", line).strip()
    if lead_in := _LEAD_IN.match(text.replace("\u2019", "'")):
        text = text[lead_in.end() :]
    return quoted[1] if (quoted := _QUOTED.fullmatch(text)) else text
