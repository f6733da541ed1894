"""The one record of a reply, which servers, batch files and local backends all fill."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from ..metrics.answer import TAG, opened_by, opens_reasoning

# The field of a sample's doc that holds the record. lm-eval saves nothing else of ours there.
DOC_KEY = "seekqa_reply"

# "stop" is an end token or a stop string. "settled" is hf-fast's, once no score can change.
Ending = Literal["stop", "length", "filtered", "settled"]


@dataclass(frozen=True, slots=True)
class Reply:
    """None stands for what the source did not say."""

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

    @classmethod
    def restored(cls, saved: Mapping[str, Any], text: str) -> "Reply":
        names = saved.keys() & {item.name for item in fields(cls)[1:]}
        return cls(text, **{name: saved[name] for name in names})

    def to_save(self) -> dict[str, Any]:
        """Without the text, which lm-eval saves itself."""
        return {name: getattr(self, name) for name in self.__slots__[1:]}

    def split_at(self, think_end_token: str | None) -> "Reply":
        is_plain = not think_end_token or think_end_token in self.text
        whole = self.text if is_plain else self.with_special_tokens or ""
        if not think_end_token or think_end_token not in whole:
            return self
        reasoning, _, text = whole.rpartition(think_end_token)
        text = TAG.sub(lambda tag: tag[0] * (tag[0] in self.text), text).lstrip()
        reasoning = (self.reasoning or "") + reasoning
        return replace(self, text=text, reasoning=reasoning, with_special_tokens=None)

    def until(self, stops: Sequence[str]) -> "Reply":
        ends = [self.text.index(stop) for stop in stops if stop and stop in self.text]
        return replace(self, text=self.text[: min(ends)], ending="stop") if ends else self

    def corrected(self, *corrections: str) -> "Reply":
        return replace(self, corrections=[*self.corrections, *corrections]) if corrections else self

    @property
    def ran_out_before_answering(self) -> bool:
        has_reasoned = self.reasoning is not None or self.ending == "length"
        return has_reasoned and not self.text and not self.error

    def is_cut_off(self, think_end_token: object, prompt: str) -> bool:
        """Whether it ended inside its reasoning. Call it after `split_at`."""
        if self.reasoning is not None or not self.text:
            return self.ran_out_before_answering
        if end := opened_by(prompt):
            return think_end_token is not None or end not in self.text
        if think_end_token is not None and self.ending != "stop":  # else it may not have reasoned
            return True
        return opens_reasoning(self.with_special_tokens or self.text)


def token_totals(replies: Sequence[Reply]) -> dict[str, int | None]:
    """The sums over those replies that have both counts, and their number."""
    counted = [reply for reply in replies if None not in (reply.prompt_tokens, reply.reply_tokens)]
    return {
        "prompt": sum(reply.prompt_tokens or 0 for reply in counted) if counted else None,
        "reply": sum(reply.reply_tokens or 0 for reply in counted) if counted else None,
        "questions": len(counted),
    }


def tokens_text(totals: Mapping[str, int | None]) -> str:
    return (
        f"{totals['prompt']:,} prompt tokens and {totals['reply']:,} reply tokens, "
        f"for {totals['questions']:,} questions"
    )
