"""Answer requests with `hf`'s own generation, for a model that cannot share prefixes.

It still saves work in two ways: a reply stops once its score is settled, and prompts go in padded
batches if a probe shows that padding changes nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import LogitsProcessorList

from .endings import EndFinishedRows
from .memory import BatchLimit
from .notices import Notices
from .padding_probe import PaddingProbe
from .request_reader import ReplySink, RequestReader, hints_of, options_key


class _Pending(NamedTuple):
    """A request that has no reply yet."""

    request_index: int
    request: Instance
    prompt: list[int]


class _GroupKey(NamedTuple):
    """What the requests of one batch must have in common."""

    options: str
    is_settled: Callable[[str], bool] | None
    prompt_length: int | None  # None if prompts of any length may go together


@dataclass
class PaddedGeneration:
    """One call's work, with what the backend has learnt in earlier calls."""

    lm: HFLM  # it must have `GenerateOptions` mixed in
    limit: BatchLimit
    max_rows: int  # the most prompts in a batch
    padding: PaddingProbe
    notices: Notices
    deliver: ReplySink

    def __post_init__(self) -> None:
        self._reader = RequestReader(self.lm)

    def run(self, requests: dict[int, Instance]) -> None:
        """Answer the requests, which are keyed by the index with which `deliver` is called."""
        for group in self._groups(requests):
            group.sort(key=_longest_first)
            self._answer_group(group)

    def _groups(self, requests: dict[int, Instance]) -> Iterable[list[_Pending]]:
        """Return the requests in groups, within which any of them may share a batch."""
        groups = defaultdict(list)
        for index, request in requests.items():
            prompt = self._reader.prompt(request)
            key = _GroupKey(
                options=options_key(request),
                is_settled=hints_of(request).is_settled,
                prompt_length=len(prompt) if self._padding_changes_limit(request) else None,
            )
            groups[key].append(_Pending(index, request, prompt))
        return groups.values()

    def _padding_changes_limit(self, request: Instance) -> bool:
        """Whether `hf` would take the length of this reply from the batch's longest prompt.

        A causal model's `max_length` counts the padded prompt too, so padding shortens the reply.
        An encoder-decoder's counts only the reply, but unless it is given, `hf` sets it to the
        padded prompt's length plus `max_gen_toks`. There, padding lengthens the reply.
        """
        _, options = request.args
        if self.lm.backend == "causal":
            return "max_length" in options
        return "max_length" not in options

    def _answer_group(self, group: list[_Pending]) -> None:
        """Answer a sorted group batch by batch. A batch that runs out of memory is planned anew."""
        reply_tokens = self._reader.reply_tokens(group[0].request)
        while group:
            row_tokens = len(group[0].prompt) + reply_tokens  # the others are padded to the first
            rows_that_fit = self.limit.tokens // row_tokens
            size = max(1, min(len(group), self.max_rows, rows_that_fit))
            answer_batch = partial(self._answer_batch, group, size, reply_tokens)
            self.limit.attempt(answer_batch, size, size * row_tokens)

    def _answer_batch(self, group: list[_Pending], size: int, reply_tokens: int) -> None:
        """Answer the group's first `size` requests and remove them, or one if padding is unsafe."""
        if size > 1 and not self._may_pad(group, reply_tokens):
            size = 1
        batch = [pending.request for pending in group[:size]]

        rule = self._reader.end_rule(batch[0], self.lm.model.generation_config)
        processors = LogitsProcessorList()
        if rule.end_tokens:  # without one, there is no way to end a single row
            processors.append(EndFinishedRows(rule))
        with self.lm.generating(size, logits_processor=processors):
            for text in HFLM.generate_until(self.lm, batch, disable_tqdm=True):
                answered = group.pop(0)
                self.deliver(answered.request_index, text)

    def _may_pad(self, group: list[_Pending], reply_tokens: int) -> bool:
        """Whether to pad the group's prompts. A batch size that the user gave holds in any case."""
        shortest = group[-1].prompt
        longest = group[0].prompt
        self.padding.check(self.lm, shortest, longest, reply_tokens)
        obstacle = self.padding.obstacle
        if not obstacle:
            return True
        if self.lm.batch_size == "auto":
            self.notices.warn_once(f"hf-fast generates one row at a time, because of {obstacle}.")
            return False
        self.notices.warn_once(
            f"At --batch_size {self.lm.batch_size}, replies may differ from those at size 1, "
            f"because of {obstacle}. Use auto or 1."
        )
        return True


def _longest_first(pending: _Pending) -> tuple[int, str]:
    """Return the key by which `hf` sorts requests. Neighbours then need little padding."""
    text, _ = pending.request.args
    return -len(pending.prompt), text
