"""Make a prompt fit a number of tokens: drop few-shot examples first, and then trim the context."""

from bisect import bisect_left
from collections.abc import Callable
from os.path import commonprefix
from typing import NamedTuple

from ..backends.counting import PromptCounter, Tokens
from ..records.prompt import Prompt
from .budget import CHARACTERS_PER_TOKEN, SEAM_TOKENS

Render = Callable[[int, str], Prompt]  # from a number of examples and a context to the prompt
_MOST_REFITS = 4  # of one prompt, for a counter that estimates


class Fit(NamedTuple):
    """A prompt, and what it shows."""

    prompt: Prompt
    shots: int
    context: str
    excess: int = 0  # tokens that still do not fit


class PromptFitter:
    """Fits the prompts of one run.

    Its own guesses only choose what to try. Every prompt that could overflow is counted whole.
    """

    def __init__(self, counter: PromptCounter, room: int, trim: str) -> None:
        """`room` is the most tokens of a prompt, and `trim` the setting of that name."""
        self.counter = counter
        self._room = room
        self._trim = trim
        # The tokens that a series of examples has added to an earlier prompt, by their ids.
        self._shot_costs: dict[tuple[int, ...], int] = {}

    def fit(self, render: Render, shot_ids: tuple[int, ...], context: str) -> Fit:
        """The longest prompt that fits.

        `shot_ids` tell its examples from those of other prompts.
        """
        whole = render(len(shot_ids), context)
        if self.counter.surely_fits(whole, self._room):
            return Fit(whole, len(shot_ids), context)
        if self._trim == "none":
            return Fit(whole, len(shot_ids), context, excess=max(0, self._excess(whole)))
        fit = self._fit_by_present_counts(render, shot_ids, context)
        for _ in range(_MOST_REFITS):
            is_whole = fit.prompt == whole and not fit.excess
            if is_whole or not self.counter.learn_more(fit.prompt, whole, self._room):
                break
            self._shot_costs.clear()
            fit = self._fit_by_present_counts(render, shot_ids, context)
        return fit

    def _fit_by_present_counts(
        self, render: Render, shot_ids: tuple[int, ...], context: str
    ) -> Fit:
        # Most of a long paper may be lost anyway. So count only a part that probably overflows, and
        # double it until it does or until it is the whole context.
        length = max(1, self._room) * CHARACTERS_PER_TOKEN
        if self._trim == "middle":  # Its two halves are equal in tokens, so all must be counted.
            length = len(context)
        while True:
            part = self._keep_characters(context, length)
            without_shots = render(0, part)
            tokens = self.counter.encode(without_shots)
            if tokens.count > self._room:
                return self._trimmed(render, part, tokens)
            if len(part) == len(context):
                spare = self._room - tokens.count
                with_shots = self._with_most_shots(render, shot_ids, context, spare)
                return with_shots or Fit(without_shots, 0, context)
            length *= 2

    def _excess(self, prompt: Prompt) -> int:
        """By how many tokens the prompt is too long. Not above 0 if it fits."""
        return self.counter.encode(prompt).count - self._room

    def _with_most_shots(
        self, render: Render, shot_ids: tuple[int, ...], context: str, spare: int
    ) -> Fit | None:
        """The prompt with as many examples as fit into `spare` tokens.

        None if not even one does.
        """
        for count in range(len(shot_ids), 0, -1):
            known_cost = self._shot_costs.get(shot_ids[:count], 0)
            if known_cost > spare + SEAM_TOKENS:
                continue
            prompt = render(count, context)
            excess = self._excess(prompt)
            self._shot_costs[shot_ids[:count]] = spare + excess
            if excess <= 0:
                return Fit(prompt, count, context)
        return None

    def _trimmed(self, render: Render, context: str, tokens: Tokens) -> Fit:
        """The prompt with as much of the context as fits. With all of it, it has these `tokens`."""
        if tokens.starts is None:
            return self._trimmed_by_search(render, context)

        # The context begins where the prompts with and without it first differ.
        frame = self.counter.text_of(render(0, ""))
        context_start = len(commonprefix([frame, tokens.text]))  # noqa: RUF071 (no paths)
        token_starts = [start - context_start for start in tokens.starts]
        inner_edges = [start for start in token_starts if 0 < start < len(context)]
        edges = [0, *inner_edges, len(context)]  # The context's token i lies between i and i + 1.
        context_tokens = len(edges) - 1

        # Text may split into other tokens at a cut, so count again, and drop more if need be.
        dropped = tokens.count - self._room
        while dropped < context_tokens:
            head = self._share_of_start(context_tokens - dropped)
            kept = context[: edges[head]] + context[edges[head + dropped] :]
            prompt = render(0, kept)
            excess = self._excess(prompt)
            if excess <= 0:
                return Fit(prompt, 0, kept)
            dropped += excess
        return self._without_context(render)

    def _without_context(self, render: Render) -> Fit:
        prompt = render(0, "")
        return Fit(prompt, 0, "", excess=max(0, self._excess(prompt)))

    def _trimmed_by_search(self, render: Render, context: str) -> Fit:
        """For a tokenizer that gives no offsets: find by bisection how many characters fit."""

        def overflows(length: int) -> bool:
            return self._excess(render(0, self._keep_characters(context, length))) > 0

        # The lengths start at 1, so the place of the first that overflows is the last that fits.
        longest = bisect_left(range(1, len(context)), True, key=overflows)
        if longest == 0:
            return self._without_context(render)
        kept = self._keep_characters(context, longest)
        return Fit(render(0, kept), 0, kept)

    def _keep_characters(self, context: str, length: int) -> str:
        """The context trimmed to at most `length` characters."""
        head = self._share_of_start(length)
        tail_start = max(head, len(context) - (length - head))
        return context[:head] + context[tail_start:]

    def _share_of_start(self, kept: int) -> int:
        """How much of what is kept comes from the start of the context. The rest is its end."""
        if self._trim == "end":
            return kept
        if self._trim == "start":
            return 0
        return (kept + 1) // 2
