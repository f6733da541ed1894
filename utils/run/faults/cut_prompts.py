"""The faults of a server whose window is smaller than the prompts."""

from dataclasses import dataclass, replace

from ...backends.servers.failures import FIT_PROMPTS
from ...records.prompt import count_words
from ...records.reply import Reply
from ...records.request import Request
from ...records.setting import UNKNOWN
from ...records.setup import Setup
from .fault import Circumstances, Exchange, Fault
from .probes import probe, without_start

_SMALLEST_WINDOW = 32  # tokens. A lower count is from a server that leaves out its cached tokens.
_FEWEST_REMOVED_WORDS = 16
_FEWEST_TOKENS_PER_WORD = 0.25  # far below any tokenizer's, which is about 1.3 for English
_PROBE_REPLY_LENGTH = 16
_MORE_TRIES = 3
# Fewer missing tokens than these may be due to a text's own variation, and are not looked into.
_SMALLEST_CUT = 32
_SMALLEST_CUT_SHARE = 0.01
# A later prompt is suspect if it has under this share of the tokens that its words should give,
_SUSPECT_SHARE = 0.75
# or if it has this many times the words of the prompt with the highest count, and no higher count.
_SUSPECT_GROWTH = 1.15
_COUNT_TOLERANCE = 0.01  # Prompts that are cut to one window differ by a token or two.


class RefusedLongPrompts(Fault):
    """The server turns down long prompts, in words that do not say that they are too long."""

    name = "refused long prompts"

    def in_trial(self, exchanges: list[Exchange]) -> str | None:
        errors = [exchange.reply.error for exchange in exchanges[-2:]]
        if not all(errors):
            return None
        return (
            f"The longest prompts get no reply ({errors[-1]}). If they are too long, {FIT_PROMPTS}"
        )


@dataclass
class _WholePrompts:
    """What the server has counted in the prompts that it is known to have read whole."""

    lowest_rate: float  # Fewer tokens to a word than this are suspect.
    highest_count: int
    words_at_highest: int

    def is_suspect(self, count: int, words: int) -> bool:
        has_too_few_tokens = count < self.lowest_rate * words
        is_much_longer = words > _SUSPECT_GROWTH * self.words_at_highest
        return has_too_few_tokens or (is_much_longer and count <= self.highest_count)


class CutPrompts(Fault):
    """The server cuts a long prompt to its window, and answers as if nothing had happened.

    Only its count of the prompt's tokens shows that. The trial tests the longest prompt, and the
    run tests one more if a later count looks too low.
    """

    name = "cut prompts"

    def __init__(self, run: Circumstances) -> None:
        super().__init__(run)
        self._whole: _WholePrompts | None = None  # while later counts are being watched
        self._has_read_longest = False
        self._cut_to: int | None = None  # the count of a prompt that was cut

    def in_trial(self, exchanges: list[Exchange]) -> str | None:
        return self._test(exchanges[-1])

    def in_reply(self, exchange: Exchange) -> str | None:
        count = exchange.reply.prompt_tokens
        if self._whole is None or not count:
            return None
        words = count_words(exchange.request.prompt)
        if self._whole.is_suspect(count, words):
            found = self._test(exchange)
            self._whole = None  # If it was not cut, this server's counts are no guide.
            return found
        if count > self._whole.highest_count:
            self._whole.highest_count = count
            self._whole.words_at_highest = words
        return None

    def corrected_at_end(self, request: Request, reply: Reply) -> Reply:
        """A prompt was cut if it has the same count as the one that the test showed to be cut."""
        if self._cut_to is None or reply.prompt_tokens is None:
            return reply
        if abs(reply.prompt_tokens - self._cut_to) > _COUNT_TOLERANCE * self._cut_to:
            return reply
        return replace(reply, is_prompt_cut=True)

    def signed(self, setup: Setup) -> Setup:
        """A server is signed as cutting nothing only if its counts or its own window show that."""
        backend = self.run.backend
        is_shown = self._has_read_longest or (backend.states_its_window() and setup.trim != "none")
        if not backend.is_server or setup.backend_cuts != "no" or is_shown:
            return setup
        return replace(setup, backend_cuts="unverified" if setup.window else UNKNOWN)

    def _test(self, exchange: Exchange) -> str | None:
        """Send the prompt again without its first eighth, and compare the server's counts.

        A server that read all of it now counts about an eighth less: 8,000 tokens become 7,000. One
        that cuts to its window counts the same both times: 4,096 and 4,096.
        """
        count = exchange.reply.prompt_tokens or 0
        if not self.run.backend.is_server or count < _SMALLEST_WINDOW:
            return None
        words = count_words(exchange.request.prompt)
        removed = min(max(_FEWEST_REMOVED_WORDS, words // 8), words // 2)
        shortened_count = self._count_without(exchange, removed)
        if not shortened_count:
            return None

        least_fall = removed * _FEWEST_TOKENS_PER_WORD
        if count - shortened_count >= least_fall:
            skipped = self._words_of_small_cut(exchange, removed, shortened_count)
            if skipped:
                return self._found(count, words, count, words - skipped)
            lowest_rate = min(1, _SUSPECT_SHARE * count / words)
            self._whole = _WholePrompts(lowest_rate, count, words)
            self._has_read_longest = True
            return None
        # A server that gives one number for all prompts gives it for a single word too.
        if self._count_without(exchange, words) in (count, shortened_count):
            return None
        if self._falls_on_more_tries(exchange, removed, shortened_count, least_fall):
            self._has_read_longest = True
            return None
        return self._found(count, words, shortened_count, words - removed)

    def _words_of_small_cut(self, exchange: Exchange, removed: int, shortened_count: int) -> int:
        """A number of first words that the server does not count, or 0 if it counts them all.

        A prompt may be only a little too long. At a window of 4,096, one of 4,400 tokens counts as
        4,096. Without an eighth it has 3,850, which shows that about 300 are missing. The test is
        then to remove only 150: if the count is still 4,096, the prompt was cut.
        """
        count = exchange.reply.prompt_tokens or 0
        words = count_words(exchange.request.prompt)
        tokens_per_word = shortened_count / (words - removed)
        missing_tokens = words * tokens_per_word - count
        if missing_tokens < max(_SMALLEST_CUT, _SMALLEST_CUT_SHARE * count):
            return 0
        skipped = int(missing_tokens / tokens_per_word / 2)
        is_same_count = abs(self._count_without(exchange, skipped) - count) <= 1
        return skipped if is_same_count else 0

    def _found(self, count: int, words: int, other_count: int, fewer_words: int) -> str | None:
        """Note that prompts are cut to `count` tokens, and return the words for the user."""
        self._cut_to = count
        if self.run.task.setup.trim == "none":  # The user has left long prompts to the backend.
            return None
        return (
            f"The server cuts prompts: it counted {count} tokens in {words} words, and "
            f"{other_count} in {fewer_words}. Raise its context size (for Ollama, "
            f"OLLAMA_CONTEXT_LENGTH), or {FIT_PROMPTS}"
        )

    def _falls_on_more_tries(
        self, exchange: Exchange, removed: int, shortened_count: int, least_fall: float
    ) -> bool:
        """Count both prompts a few more times, and see whether any pair of counts shows the fall.

        One pair can mislead. A server may have left out the tokens that it had cached. And of
        several providers behind one name, one may add 70 tokens of its own. Each try starts a word
        later, so that no cache has it.
        """
        highest_whole = exchange.reply.prompt_tokens or 0
        lowest_shortened = shortened_count
        for skipped in range(_MORE_TRIES):
            highest_whole = max(highest_whole, self._count_without(exchange, skipped))
            if highest_whole - lowest_shortened >= least_fall:
                return True
        for skipped in range(1, _MORE_TRIES):
            again = self._count_without(exchange, removed + skipped) or lowest_shortened
            lowest_shortened = min(lowest_shortened, again)
        return highest_whole - lowest_shortened >= least_fall

    def _count_without(self, exchange: Exchange, first_words: int) -> int:
        """The server's count for the prompt less its first words. 0 if it gives none."""
        prompt = without_start(exchange.request.prompt, first_words)
        reply = probe(self.run.backend, exchange.request, prompt, _PROBE_REPLY_LENGTH)
        return reply.prompt_tokens or 0
