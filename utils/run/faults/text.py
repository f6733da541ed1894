"""The faults of a server that does not turn the model's tokens into the right text."""

import re

from ...metrics.answer import END_TOKEN
from ...records.generation import stops_of
from ...records.reply import Reply
from ...records.request import Request
from .fault import Exchange, Fault

# How vocabularies spell a space and a line feed. A detokenizer that works leaves none of them.
_VOCABULARY_MARK = re.compile("[\u0120\u010a\u2581]")
# One such reply may be the model's own doing, so it takes two, and a quarter of those seen.
_FEWEST_GARBLED = 2
_SMALLEST_GARBLED_SHARE = 0.25
_EXAMPLE_LENGTH = 40  # characters


class TextAfterEnd(Fault):
    """A server may have been sent no stop strings, or may not know the model's end token."""

    name = "end token"

    def corrected(self, request: Request, reply: Reply) -> Reply:
        if not self.run.backend.is_server:
            return reply
        reply = reply.until(stops_of(request.generation))
        end_token = END_TOKEN.search(reply.text)
        if end_token is None:
            return reply
        return reply.until([end_token[0]]).corrected(self.name)


class GarbledReplies(Fault):
    """The server's tokenizer is not its model's, so that words are joined by `Ġ` or `▁`."""

    name = "garbled replies"

    def in_first_replies(self, exchanges: list[Exchange]) -> str | None:
        garbled = [exchange.reply.text for exchange in exchanges if _is_garbled(exchange)]
        are_several = len(garbled) >= min(_FEWEST_GARBLED, len(exchanges))
        are_common = len(garbled) >= _SMALLEST_GARBLED_SHARE * len(exchanges)
        if not (are_several and are_common):
            return None
        return (
            f"Replies are garbled, as in {garbled[0][:_EXAMPLE_LENGTH]!r}. The server's tokenizer "
            "does not fit its model: correct it there"
        )


def _is_garbled(exchange: Exchange) -> bool:
    mark = _VOCABULARY_MARK.search(exchange.reply.text)
    # A paper on tokenizers may have such marks, which the model can then quote.
    return mark is not None and mark[0] not in str(exchange.request.prompt)
