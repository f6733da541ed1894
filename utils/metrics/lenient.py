"""Take an answer as a reader would, past a chat model's manners. It never sees a reference."""

import re

from .answer import spoken

_SOURCE = (  # how a model speaks of what it was shown
    r"(?:the|this|your) (?:given |provided |above |available )?"
    r"(?:text|passage|paper|context|article|document|section|excerpt|information)"
    r"(?: you)?(?: provided| given)?(?: above)?"
)
_LEAD_INS = (
    r"(?:sure(?: thing)?|of course|certainly|absolutely|ok(?:ay)?|alright|(?:good|great) question"
    r"|(?:i'd be |i'm |i am )?(?:happy|glad) to help[\w ]{0,20}|i can help[\w ]{0,20})[!,.:]+",
    rf"(?:based on|according to|from|in|per|looking at|as \w+ in) {_SOURCE}[,:]",
    rf"{_SOURCE} (?:says|states|mentions|reports|indicates|notes)(?: that\b|[:,])",
    r"(?:the |my )?(?:final |short |correct )?(?:answer|response)(?: to (?:the|your) question)?"
    r"(?: is\b:?| ?:| - )|a: ",
    r"here(?:'s| is| are) [^:]{1,60}:",
)
_LEAD_IN = re.compile(rf"(?:(?:{'|'.join(_LEAD_INS)})\s*)+", re.IGNORECASE)
_LIST_MARKER = re.compile(r"(?:[-*+\u2022]|\d{1,2}[.)])\s+")
_HEADING = re.compile(r"#+ ")
_EMPHASIS = re.compile(r"\*+|`+|__|^> ")
_QUOTED = re.compile(r"""["'\u201c\u2018_](.+)["'\u201d\u2019_]\.?""")

_NEGATION = r"(?:not|no|nothing|cannot|unable|insufficient|impossible)"
_TELLING = (
    r"(?:answer|say|tell|know|mention|specif|stat|provid|giv|find|found|determin|discuss|address"
    r"|contain|includ|report|indicat|explain|describ|cover|availab|clear|sure|inform|detail)\w*"
)
_DENIAL = re.compile(
    rf"\b{_NEGATION}(?: \w+){{0,3}} {_TELLING}"
    r"|cannotanswer|\bun(?:answerable|known|specified|clear)"
)
_EMPTY_WORDS = re.compile(
    rf"\b(?:{_SOURCE}|{_NEGATION}|{_TELLING}|un\w+|\w+ly|i|am|it|this|that|there|the|an?|any|is|s|m"
    r"|be|do|does|can|could|have|to|in|from|by|on|of|for|with|about|based|here|enough|able|possible"
    r"|question|your|sorry|afraid|apologi[sz]e|but|cannotanswer)\b|[\W_]"
)
_GOES_ON = re.compile(r"^(?:yes|no)[,.]|\bdid\b|(?<!sorry, )(?<!ize, )\b(?:but|however|although)\b")


def lenient_answer(reply: str, abstention: str, stop: str | None = None) -> str:
    answer, _ = _read(spoken(reply, stop).split("\n"))
    return abstention if _abstains(answer) else answer


def is_settled(partial_reply: str) -> bool:
    """Whether no more text can change this answer, or the first line's, which ends no later."""
    _, is_whole = _read(spoken(partial_reply).split("\n")[:-1])
    return is_whole


def _read(lines: list[str]) -> tuple[str, bool]:
    """The answer, and whether the lines show where it ends."""
    items: list[str] = []
    announcement = ""
    for line in filter(None, map(str.strip, lines)):
        marker = _LIST_MARKER.match(line)
        if items and not marker:
            return ", ".join(items), True
        text = _plain(line[marker.end() :] if marker else line)
        if marker:
            items.append(text)
        elif text and not text.endswith(":") and not _HEADING.match(text):
            return text, True
        else:  # the answer after all, if nothing follows
            announcement = announcement or text.lstrip("# ") or line
    return ", ".join(items) or announcement, False


def _plain(line: str) -> str:
    text = _EMPHASIS.sub("", line).strip()
    if lead_in := _LEAD_IN.match(text.replace("\u2019", "'")):
        text = text[lead_in.end() :]
    return quoted[1] if (quoted := _QUOTED.fullmatch(text)) else text


def _abstains(answer: str) -> bool:
    """Passages deny things too. A denial abstains if it has no subject, or is about the source."""
    text = re.sub(r"(?<=\bca)n't", "nnot", answer.lower().replace("\u2019", "'"))
    text = re.sub(r"^n/a\b", "no answer", text.replace("n't", " not"))
    sentence = re.split(r"[.!] ", text)[0]
    if not _DENIAL.search(sentence) or _GOES_ON.search(text):
        return False
    return not _EMPTY_WORDS.sub("", sentence) or bool(re.search(rf"\b{_SOURCE}\b", sentence))
