"""The one record of a reply, which servers, batch files and local backends all fill."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, TypedDict

from ..metrics.answer import TAG, opened_by, opens_reasoning

# The field of a sample's doc that holds the record. lm-eval saves nothing else of ours there.
DOC_KEY = "seekqa_reply"

# "stop" is an end token or a stop string. "settled" is hf-fast's, once no score can change.
Ending = Literal["stop", "length", "filtered", "settled"]


class Retrieved(NamedTuple):
    """What a system says that it took from the paper. None stands for what it did not say."""

    context: list[str] | str | None = None  # what its reader was shown: passages, or one text
    predicted_evidence: list[str] | None = None  # whole paragraphs, as QASPER's authors ask

    @property
    def context_texts(self) -> list[str] | None:
        """The context as a list, even if it is one text."""
        return [self.context] if isinstance(self.context, str) else self.context


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model wrote for one prompt. None stands for what the source did not say."""

    text: str = ""
    reasoning: str | None = None  # apart from the text; empty if the server keeps it to itself
    ending: Ending | None = None
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    error: str | None = None  # the source's own words, if the request failed
    with_special_tokens: str | None = None  # the text, if the backend took any out of it
    is_prompt_cut: bool = False  # whether the run's token counts show that the server cut it
    model: str | None = None  # as the response names it
    corrections: Sequence[str] = ()  # what the pack changed in the request or the reply
    returned: Mapping[str, Any] | None = None  # what a user's function gave beside the text

    @classmethod
    def restored(cls, saved: Mapping[str, Any], text: str) -> "Reply":
        """The reply that `to_save` gave as `saved`. Unknown keys are passed over."""
        return cls(text, **{name: saved[name] for name in _SAVED_FIELDS if name in saved})

    def to_save(self) -> dict[str, object]:
        """All fields but the text, which lm-eval saves itself."""
        saved = {name: getattr(self, name) for name in _SAVED_FIELDS}
        if self.returned is None:
            del saved["returned"]
        return saved

    @property
    def retrieved(self) -> Retrieved:
        returned = self.returned or {}
        return Retrieved(returned.get("context"), returned.get("predicted_evidence"))

    @property
    def raw_text(self) -> str:
        """The text with any special tokens, among which some models' reasoning markers are."""
        return self.with_special_tokens or self.text

    def split_at(self, think_end_token: str | None) -> "Reply":
        """With all up to the last `think_end_token` moved from the text to the reasoning.

        A reply without that token is returned as it is.
        """
        if not think_end_token:
            return self
        whole = self.text if think_end_token in self.text else self.raw_text
        if think_end_token not in whole:
            return self
        reasoning, _, answer = whole.rpartition(think_end_token)
        return replace(
            self,
            text=TAG.sub(self._unless_special, answer).lstrip(),
            reasoning=(self.reasoning or "") + reasoning,
            with_special_tokens=None,
        )

    def after_reasoning(self, think_end_token: str | None, stops: Sequence[str]) -> "Reply":
        """Split at the token, and then end the answer at a stop string.

        In that order, a stop string inside the reasoning ends nothing.
        """
        answer = self.split_at(think_end_token)
        return self if answer is self else answer.until(stops)

    def _unless_special(self, tag: re.Match[str]) -> str:
        """The tag, or nothing if it is a special token, which the plain text does not have."""
        return tag[0] if tag[0] in self.text else ""

    def until(self, stops: Sequence[str]) -> "Reply":
        """With the text ended before the earliest of the stop strings that it holds."""
        ends = [self.text.index(stop) for stop in stops if stop and stop in self.text]
        if not ends:
            return self
        return replace(self, text=self.text[: min(ends)], ending="stop")

    def corrected(self, *corrections: str) -> "Reply":
        """With a note of these corrections, for the signature."""
        if not corrections:
            return self
        return replace(self, corrections=[*self.corrections, *corrections])

    @property
    def ran_out_before_answering(self) -> bool:
        """Whether it has no text because reasoning, shown or hidden, used up the reply."""
        has_reasoned = self.reasoning is not None or self.ending == "length"
        return has_reasoned and not self.text and not self.error

    def is_cut_off(self, think_end_token: str | int | None, prompt: object) -> bool:
        """Whether it ended inside its reasoning.

        Call it after `split_at`: a reply that reached `think_end_token` then has a `reasoning`.
        """
        if self.reasoning is not None or not self.text:
            return self.ran_out_before_answering
        expects_token = think_end_token is not None
        closing_tag = opened_by(prompt)
        if closing_tag:  # The prompt ends in a tag such as <think>, so the reply starts inside it.
            return expects_token or closing_tag not in self.text
        # A reply that the model ended by itself may have had no reasoning at all.
        if expects_token and self.ending != "stop":
            return True
        return opens_reasoning(self.raw_text)


_SAVED_FIELDS = [declared.name for declared in fields(Reply) if declared.name != "text"]


class TokenTotals(TypedDict):
    """The tokens of a run, as it is saved with them."""

    prompt: int | None
    reply: int | None
    questions: int  # the number of replies that the sums cover


def token_totals(replies: Sequence[Reply]) -> TokenTotals:
    """The sums over those replies that have both counts."""
    prompt_counts = []
    reply_counts = []
    for reply in replies:
        if reply.prompt_tokens is not None and reply.reply_tokens is not None:
            prompt_counts.append(reply.prompt_tokens)
            reply_counts.append(reply.reply_tokens)
    if not prompt_counts:
        return TokenTotals(prompt=None, reply=None, questions=0)
    return TokenTotals(
        prompt=sum(prompt_counts), reply=sum(reply_counts), questions=len(prompt_counts)
    )


def tokens_text(totals: TokenTotals) -> str:
    return (
        f"{totals['prompt']:,} prompt tokens and {totals['reply']:,} reply tokens, "
        f"for {totals['questions']:,} questions"
    )
