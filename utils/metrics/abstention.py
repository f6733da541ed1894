"""Whether an answer only says that the text does not answer the question. A heuristic for English.

Passages deny things too ("The band did not say why"), so a denial alone is not enough. It must be
about the source, about the speaker, or about nothing at all.
"""

import re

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
