"""Cut a context to a number of tokens: to the `budget` setting, and to fit the window."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import lru_cache
from itertools import chain, pairwise
from os.path import commonprefix
from pathlib import PurePath
from typing import Any, NamedTuple

from ..backends.tokens import Prompt, TokenCounter, Tokens
from ..records.hashing import digest
from ..records.setting import Content
from ..records.urls import without_credentials

_CHARACTERS_PER_TOKEN = 6  # above English text's, so that a first look usually covers the budget
_SEAM_TOKENS = 8  # a cut changes no token that lies further back than this
# Tokenizers join nothing across a line break that a letter or digit follows.
_LINE_END, _LEAD = re.compile(r"\n(?=[A-Za-z0-9])"), "x\n"
_PROBE = "Are 1,024 tokenizers' splits alike? Na\u00efve\tBLEU-4 (e.g. \u6771\u4eac)  says\nno."


class ContextCounter:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # The library under transformers counts twice as fast. A copy, since a backend sets padding
        # and truncation on its own.
        is_fast = getattr(tokenizer, "is_fast", False)
        self._fast: Any = deepcopy(tokenizer.backend_tokenizer) if is_fast else None
        if self._fast:
            self._fast.no_padding()
            self._fast.no_truncation()
        # The questions on one text follow each other, and mostly share their context.
        self.count = lru_cache(maxsize=4)(self._count)
        self.cut = lru_cache(maxsize=4)(self._cut)
        self._line_tokens = lru_cache(maxsize=2**16)(self._count_line)
        self._lead_tokens, with_letter = self._count(_LEAD), self._count(f"{_LEAD}x")
        self._around = {False: with_letter, True: with_letter - self._lead_tokens}

    @property
    def identity(self) -> Content:
        """Known by how it splits text, since one tokenizer comes under many names."""
        tokenizer = self._tokenizer
        name = getattr(tokenizer, "name_or_path", None) or getattr(tokenizer, "name", "tokenizer")
        ids = self._ids(_PROBE).ids if self._fast else self._ids(_PROBE)
        hashed = digest([getattr(tokenizer, "vocab_size", None), ids], 12)
        return Content.hashed(PurePath(without_credentials(str(name))).name, str(hashed))

    def _count(self, text: str) -> int:
        return len(self._ids(text))

    def _ids(self, text: str) -> Any:
        if self._fast:
            return self._fast.encode_batch_fast([text], add_special_tokens=False)[0]
        if callable(self._tokenizer):
            return self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return self._tokenizer.encode(text)  # tiktoken's and a server's add no special tokens

    def _cut(self, context: str, budget: int | None) -> str:
        """The longest start of the context that is within the budget."""
        if budget is None:
            return context
        start, _, room = self.lines_within(context, budget)
        lead = _LEAD if start else ""
        rest = self._longest_start(lead + context[start:], room + self._lead_tokens * bool(start))
        return context[: start + len(rest) - len(lead)]

    def lines_within(self, context: str, budget: int) -> tuple[int, int, int]:
        """Two places between which the budget ends, and the tokens that are left at the first.

        Rankings repeat a paper's passages in other orders, so each line is counted only once.
        """
        start, room, spent = 0, budget, 0
        ends = (found.end() for found in _LINE_END.finditer(context))
        for previous, end in pairwise(chain([0], ends)):
            spent += self._line_tokens(context[previous:end], previous == 0)
            if spent <= budget - _SEAM_TOKENS:
                start, room = end, budget - spent
            elif spent > budget + _SEAM_TOKENS:
                return start, end, room
        return start, len(context), room

    def _count_line(self, line: str, is_first: bool) -> int:
        """Text on both sides makes it split as it does inside a context."""
        return self._count(f"{'' if is_first else _LEAD}{line}x") - self._around[is_first]

    def _longest_start(self, context: str, budget: int) -> str:
        length = (budget + _SEAM_TOKENS) * _CHARACTERS_PER_TOKEN
        while len(starts := self._token_starts(context[:length])) <= budget + _SEAM_TOKENS:
            if length >= len(context):
                break
            length *= 2
        if len(starts) <= budget:
            return context
        # Tokens before the seam stay as they are, so only the text from there on is counted again.
        seam, edge = starts[budget - _SEAM_TOKENS] if budget > _SEAM_TOKENS else 0, starts[budget]
        room = budget - self._count(context[:edge]) + self._count(context[seam:edge])
        # The start of a word may have more tokens than the word, so try every end near the edge.
        beyond = budget + _SEAM_TOKENS // 2
        last = starts[beyond] if len(starts) > beyond else len(context)
        fitting = (
            end
            for end in range(last, 0, -1)
            if self._count(context[seam:end]) <= room and self._count(context[:end]) <= budget
        )
        return context[: next(fitting, 0)]

    def _token_starts(self, text: str) -> Sequence[int]:
        if self._fast:
            return [start for start, _ in self._fast.encode(text, add_special_tokens=False).offsets]
        return _SearchedStarts(text, self._count)


class _SearchedStarts(Sequence[int]):
    """Where each token starts, found by bisection for a tokenizer that gives no offsets."""

    def __init__(self, text: str, count: Callable[[str], int]) -> None:
        self._text, self._count, self._length = text, count, count(text)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        ends = range(1, len(self._text))
        return bisect_left(ends, True, key=lambda end: self._count(self._text[:end]) > index)


Render = Callable[[int, str], Prompt]  # from a number of shots and a context to the final prompt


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
