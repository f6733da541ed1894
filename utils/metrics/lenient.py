"""Take an answer as a reader would, past a chat model's manners. It never sees a reference."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .answer import lenient_lines, spoken

# How a model speaks of what it was shown.
SOURCE = (
    r"(?:the|this|these|your) (?:(?:given|provided|above|available|retrieved|supplied|research) )*"
    r"(?:text|passage|paper|context|article|document|section|excerpt|abstract|information|snippet)s?"
    r"(?: information)?(?: (?:that )?(?:you|i was))?(?: provided| given| above| here)*"
)
_ADVERB = r"(?:\w+ly )?"
_INFORMATION = r"(?:\w+ ){0,3}?(?:information|details?|mention|answer|indication|context|data)\b"
_TELL = (
    r"(?:answer|say|tell|mention|specify|state|provide|give|discuss|address|report|indicate|explain"
    r"|describe|cover|name|list|reveal|detail|clarify|elaborate|identify|disclose|talk|make clear"
    rf"|(?:contain|include|have|offer|go into) (?:{_INFORMATION}|(?:it|this|that)\b))"
)
_TOLD = (
    r"(?:answered|mentioned|specified|stated|provided|given|discussed|addressed|reported|indicated"
    r"|explained|described|covered|named|listed|found|included|available|present|contained|clear"
    r"|determined|inferred|known)"
)
_FIND = r"(?:answer|find|determine|tell|say|know|see|provide|give|locate|identify|infer|confirm)"
_FROM_SOURCE = rf"(?:anywhere )?(?:in|within|by|from|based on|using|with|given) {SOURCE}\b"
_VERDICT = r"(?:unanswerable|cannotanswer)"

_DENIALS = (
    rf"^(?:{SOURCE}|the stud(?:y|ies)) do(?:es)? not {_ADVERB}(?:(?:seem|appear) to )?{_TELL}",
    rf"^the (?:\w+ )?(?:text|passage|context) (?:did not|fails to) {_ADVERB}{_TELL}",
    rf"^{SOURCE} (?:\w+s? no|lacks?|is (?:not enough|insufficient) to) {_INFORMATION}",
    rf"^{SOURCE} (?:says? nothing|is silent|is not sufficient|is insufficient)",
    rf"^(?:none of|nothing in|nowhere in) {SOURCE}\b",
    rf"^the authors? do(?:es)? not {_ADVERB}(?:mention|specify|say|state)\b",
    rf"^i (?:cannot|could not|do not|(?:am|was) (?:unable|not able) to) {_ADVERB}{_FIND}\b",
    rf"^i (?:(?:do not have|have no|(?:would )?need more) {_INFORMATION}|am not (?:sure|certain))",
    rf"\b(?:is|are|was|were|be|^) ?(?:not|un)[ ]?{_ADVERB}{_TOLD} {_FROM_SOURCE}",
    rf"\bcannot be {_ADVERB}{_TOLD} {_FROM_SOURCE}",
    rf"^it is (?:not possible|impossible) to {_FIND}\b.* {_FROM_SOURCE}",
    rf"(?:\b(?:is|are) not {_ADVERB}(?:mentioned|specified|stated)|\bcannot be answered)$",
    rf"^it is not {_ADVERB}(?:mentioned|specified|stated) (?:wh\w+|how|if)\b",
    rf"^there (?:is|are) (?:no|not enough|insufficient) {_INFORMATION}.*{_FROM_SOURCE}",
    r"^there is (?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b",
    rf"^(?:no|not enough|insufficient) {_INFORMATION}(?: (?:is|was))?"
    rf"(?: {_TOLD}| about| regarding| to answer|.* {_FROM_SOURCE})",
)
_DENIAL = re.compile("|".join(_DENIALS))

# A bare denial, such as "Not mentioned", has a negation, a word of telling, and only filler.
_NEGATION = r"(?:not|no|nothing|cannot|unable|insufficient|impossible)"
_TELLING = (
    r"(?:answer|say|tell|know|mention|specif|stat|provid|giv|find|found|determin|discuss|address"
    r"|contain|includ|report|indicat|explain|describ|cover|availab|clear|sure|inform|detail)\w*"
)
_BARE_DENIAL = re.compile(rf"\b{_NEGATION}(?: \w+){{0,3}} {_TELLING}|\bun(?:known|specified|clear)")
_FILLER = re.compile(
    rf"\b(?:{SOURCE}|{_NEGATION}|{_TELLING}|un(?:known|specified|clear)|explicitly|directly|i|am|it"
    r"|this|that|there|the|an?|any|is|be|do|does|can|could|have|to|in|from|by|on|of|for|with|about"
    r"|based|here|enough|able|possible|question|your)\b|[\W_]"
)
_SAYS_VERDICT = re.compile(
    rf"(?:^|[.:!] |\b(?:answer|question|this|it) (?:is|would be|should be|must be):? )\W*{_VERDICT}"
    rf"(?:\W*$|\W*[.,:;(-]| {_FROM_SOURCE}| (?:because|as|since)\b)"
)
_PREAMBLE = re.compile(
    r"(?:(?:(?:i am )?(?:\w+ )?sorry|i apologi[sz]e|apologies|unfortunately|i am afraid)"
    r"\b[,.!]? ?(?:but )?"
    rf"|(?:based on|according to|from) {SOURCE},? "
    r"|the question (?:asks|is asking)[^.]*\. )+"
)
_CONTRAST = re.compile(r"[,;.]? \b(?:but|however|although|though)\b,? ")
# After a contrast, a model either says what the source has instead, or answers after all.
_DESCRIBES_SOURCE = re.compile(
    rf"(?:it|they|{SOURCE}) (?:only |does |do |\w+ly )?"
    r"(?:discuss|cover|focus|describ|talk|mention|provid|list|refer)|(?:if you|please|you can)\b"
)
_MAY_DENY = re.compile(
    r"\b(?:no|un|cannot|insufficient|impossible|lack|fail|silent|need)|n['\u2019/]"
)
_CONTRACTIONS = (("\u2019", "'"), ("can't", "cannot"), ("can not", "cannot"), ("n't", " not"),
                 ("i'm", "i am"), ("it's", "it is"), ("there's", "there is"))  # fmt: skip


def abstains(answer: str) -> bool:
    text = answer.lower()
    if not _MAY_DENY.search(text):  # most answers end here, which saves the slow patterns
        return False
    for short, long in _CONTRACTIONS:
        text = text.replace(short, long)
    if re.match(r"n/a\b", text) or _SAYS_VERDICT.search(text):
        return True
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    claim, *contrast = _CONTRAST.split(text, maxsplit=1)
    if re.match(r"(?:yes|no)[,.]", claim) or (
        contrast and not _DESCRIBES_SOURCE.match(contrast[0])
    ):
        return False
    sentence = re.split(r"[.!](?: |$)|, so\b", claim)[0]
    is_bare = _BARE_DENIAL.search(sentence) and not _FILLER.sub("", sentence)
    return bool(is_bare or _DENIAL.search(sentence))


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
_TYPOGRAPHIC = {
    ord(character): plain
    for plain, alike in {
        "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
        "'": "\u2018\u2019\u02bc\u2032",
        '"': "\u201c\u201d\u201e\u2033",
        " ": "\u00a0\u2009\u202f",
        "...": "\u2026",
        "": "\u00ad\u200b\u2060",
    }.items()
    for character in alike
}
_JSON_ANSWER = re.compile(r'"(?:final_)?answer"\s*:\s*', re.IGNORECASE)


def lenient_answer(reply: str, abstention: str, stop: str | None = None) -> str:
    answer = plain_characters(_read(lenient_lines(reply, stop))[0])
    return abstention if abstains(answer) else answer


def plain_characters(text: str) -> str:
    return text if text.isascii() else text.translate(_TYPOGRAPHIC)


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
