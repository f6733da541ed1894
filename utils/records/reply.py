"""The one record of a reply, which servers, batch files and local backends all fill."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from ..metrics.answer import has_unclosed_thought, opened_by, opens_reasoning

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

    @classmethod
    def restored(cls, saved: Mapping[str, Any], text: str) -> "Reply":
        names = saved.keys() & {item.name for item in fields(cls)[1:]}
        return cls(text, **{name: saved[name] for name in names})

    def to_save(self) -> dict[str, Any]:
        """Without the text, which lm-eval saves itself."""
        return {name: value for name, value in asdict(self).items() if name != "text"}

    def split_at(self, think_end_token: str | None) -> "Reply":
        if not think_end_token or think_end_token not in self.text:
            return self
        reasoning, _, text = self.text.rpartition(think_end_token)
        return replace(self, text=text.lstrip(), reasoning=(self.reasoning or "") + reasoning)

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
        if self.ending == "stop":  # it may have answered without reasoning at all
            text = self.with_special_tokens or self.text
            return (
                opens_reasoning(text) if think_end_token is not None else has_unclosed_thought(text)
            )
        return think_end_token is not None or has_unclosed_thought(self.text)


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
