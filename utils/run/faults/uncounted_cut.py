"""The fault of a server that cuts prompts, and gives no counts that would show it."""

from dataclasses import replace
from itertools import cycle, islice

from ...backends.servers.failures import FIT_PROMPTS
from ...records.prompt import Prompt, count_words, messages_of, plain_text, with_messages
from ...records.request import Request
from ...records.setup import Setup
from .cut_prompts import CutPrompts
from .fault import Circumstances, Exchange, Fault
from .probes import probe, reply_length_of

_SMALLEST_WINDOW = 200  # words. No server has less.
_FILLER = "The notes below were left as they stood, and say nothing more on this matter."


class UncountedCut(Fault):
    """Only the replies can show it: a text that changes a reply does so no longer from far back.

    A question is asked three times. *Near* has the start of its text, and then the question. *Far*
    has filler between the two, which makes it as long as the run's longest prompt. *Blank* has as
    many words as far, but filler in place of the text.

    A server that reads all of far answers it otherwise than blank. If it does not, and yet answers
    near otherwise, then the text matters and was not read.
    """

    name = CutPrompts.name

    def __init__(self, run: Circumstances) -> None:
        super().__init__(run)
        self._is_found = False

    def in_trial(self, exchanges: list[Exchange]) -> str | None:
        longest = exchanges[-1]
        words = count_words(longest.request.prompt)
        has_count = longest.reply.prompt_tokens is not None or longest.reply.error is not None
        if not self.run.backend.is_server or has_count or words < _SMALLEST_WINDOW:
            return None
        for request, _ in exchanges:
            is_read = self._reads_start(request, words)
            if is_read is not None:
                self._is_found = not is_read
                break
        if not self._is_found or self.run.task.setup.trim == "none":
            return None
        return (
            f"The server cuts prompts: its reply to one of {words} words does not depend on how "
            f"that starts. Raise its context size, or {FIT_PROMPTS}"
        )

    def signed(self, setup: Setup) -> Setup:
        return replace(setup, backend_cuts="yes") if self._is_found else setup

    def _reads_start(self, request: Request, words: int) -> bool | None:
        """Whether the start of a prompt of this many words is read.

        None if this text cannot tell.
        """
        text, _, question = _last_text(request.prompt).rpartition("\n\n")
        start = _first_words(text, words // 2)
        gap = words - len(question.split())
        far = self._reply(request, start, _filler(gap - len(start.split())), question)
        blank = self._reply(request, _filler(gap), question)
        if far is None or blank is None:
            return None
        if far != blank:
            return True
        near = self._reply(request, start, question)
        return None if near in (None, far) else False

    def _reply(self, like: Request, *paragraphs: str) -> str | None:
        """The greedy reply to these paragraphs. None if the request fails."""
        text = "\n\n".join(paragraphs)
        prompt: Prompt = text
        if not isinstance(like.prompt, str):
            prompt = with_messages(like.prompt, [{"role": "user", "content": text}])
        greedy = replace(like, generation=like.generation | {"temperature": 0})
        reply = probe(self.run.backend, greedy, prompt, reply_length_of(like))
        return None if reply.error else (reply.reasoning or "") + reply.text


def _last_text(prompt: Prompt) -> str:
    """The part of a prompt that holds its own question: all of it, or a chat's last message."""
    return plain_text(prompt if isinstance(prompt, str) else messages_of(prompt)[-1:])


def _first_words(text: str, count: int) -> str:
    """The text's start, with its line breaks as they are."""
    parts = text.split(maxsplit=count)
    if len(parts) <= count:
        return text
    return text.removesuffix(parts[-1]).rstrip()


def _filler(words: int) -> str:
    return " ".join(islice(cycle(_FILLER.split()), max(0, words)))
