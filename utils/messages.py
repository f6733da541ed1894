"""How the pack speaks to its user: one error type, one logger, and text kept as text."""

import logging
import re
import sys

# A child of lm-eval's logger shares its handler, format and level.
log = logging.getLogger("lm_eval.seekqa")

_LONGEST_QUOTE = 200  # characters
# Control codes, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class SeekqaError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class LeftOut(str):
    """A note that a run does not count. Even a figure must say that there is one."""


def printable(text: str) -> str:
    """Spell out what a terminal would obey or a page would hide."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def error_line(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "seekqa: interrupted. Repeat the command to go on."
    return f"seekqa: error: {printable(str(error))}"


def tell(text: str) -> None:
    """Tell the user something, outside the command's output."""
    print(f"seekqa: {printable(text)}", file=sys.stderr)


def note(text: str) -> None:
    """Tell the user of a choice that a command has made."""
    tell(f"note: {text}")


def first_words_of(error: BaseException) -> str:
    """Another library's error, short enough to stand in brackets in one line."""
    one_line = " ".join(str(error).split())
    return f"{type(error).__name__}: {one_line[:_LONGEST_QUOTE]}"


def without_surrogates(text: str) -> str:
    """JSON can hold half a surrogate pair, as when a server cuts an emoji. UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
