"""Fit a prompt into a number of tokens: drop shots from the last, then trim the context."""

from bisect import bisect_left
from collections.abc import Callable
from os.path import commonprefix
from typing import NamedTuple

from .counting import Prompt, TokenCounter, Tokens

Render = Callable[[int, str], Prompt]  # from a number of shots and a context to the final prompt

_CHARACTERS_PER_TOKEN = 6  # above English text's, so that a first look usually sees enough
_SEAM_TOKENS = 8  # how far a count may be from the sum of its parts


class Fit(NamedTuple):
    prompt: Prompt
    shots: int
    context: str
    excess: int = 0  # tokens that still do not fit


class PromptFitter:
    """Estimates only choose what to try. Every prompt that could overflow is counted whole."""

    def __init__(self, counter: TokenCounter, room: int, trim: str) -> None:
        self.counter, self._room, self._trim = counter, room, trim
        self._shot_costs: dict[tuple[int, ...], int] = {}

    def fit(self, render: Render, shot_ids: tuple[int, ...], context: str) -> Fit:
        whole = render(len(shot_ids), context)
        if self.counter.surely_fits(whole, self._room):
            return Fit(whole, len(shot_ids), context)
        if self._trim == "none":
            return Fit(whole, len(shot_ids), context, max(0, self._excess(whole)))

        # Most of a long paper may be lost anyway, so look at no more of it than needed.
        length = max(1, self._room) * _CHARACTERS_PER_TOKEN
        if self._trim == "middle":  # whose halves are equal in tokens, and so need them all
            length = len(context)
        while True:
            part = self._kept(context, length)
            bare = render(0, part)
            tokens = self.counter.encode(bare)
            if tokens.count > self._room:
                return self._trimmed(render, part, tokens)
            if len(part) == len(context):
                return self._with_shots(render, shot_ids, context, tokens) or Fit(bare, 0, context)
            length *= 2

    def _excess(self, prompt: Prompt) -> int:
        return self.counter.encode(prompt).count - self._room

    def _with_shots(
        self, render: Render, shot_ids: tuple[int, ...], context: str, bare: Tokens
    ) -> Fit | None:
        spare = self._room - bare.count
        for shots in range(len(shot_ids), 0, -1):
            if self._shot_costs.get(shot_ids[:shots], 0) > spare + _SEAM_TOKENS:
                continue
            prompt = render(shots, context)
            excess = self._excess(prompt)
            self._shot_costs[shot_ids[:shots]] = spare + excess
            if excess <= 0:
                return Fit(prompt, shots, context)
        return None

    def _kept(self, context: str, size: int) -> str:
        """`size` characters of the context."""
        head = self._head(size)
        return context[:head] + context[max(head, len(context) - (size - head)) :]

    def _head(self, kept: int) -> int:
        """How much of what is kept comes from the start of the context. The rest is its end."""
        return {"end": kept, "start": 0, "middle": (kept + 1) // 2}[self._trim]

    def _trimmed(self, render: Render, context: str, tokens: Tokens) -> Fit:
        empty = render(0, "")
        frame = self.counter.encode(empty)
        if frame.count > self._room:
            return Fit(empty, 0, "", frame.count - self._room)
        if tokens.encoding is None:  # with no offsets to go by, search
            size = bisect_left(
                range(1, len(context)),
                True,
                key=lambda size: self._excess(render(0, self._kept(context, size))) > 0,
            )
            return Fit(render(0, kept := self._kept(context, size)), 0, kept)

        begin = len(commonprefix([frame.text, tokens.text]))  # noqa: RUF071 (not paths)
        starts = (start - begin for start, _ in tokens.encoding.offsets)
        cuts = [start for start in starts if 0 < start < len(context)]
        edges, dropped = [0, *cuts, len(context)], tokens.count - self._room
        while dropped <= len(cuts):
            head = self._head(len(cuts) + 1 - dropped)
            prompt = render(0, kept := context[: edges[head]] + context[edges[head + dropped] :])
            excess = self._excess(prompt)
            if excess <= 0:
                return Fit(prompt, 0, kept)
            dropped += excess
        return Fit(empty, 0, "")
