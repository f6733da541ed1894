"""Put a run's findings into warnings, each with the next step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .findings import FORMAT_GAP, THINK_END, Finding

_TOLERATED_SHARE = 0.2
_MORE_ROOM = "--gen_kwargs max_gen_toks=N,until=[]"


@dataclass(frozen=True)
class Advisor:
    headline: str
    think_end_token: object = None  # the one in force, if any
    format_advice: str | None = None
    max_gen_toks: int | None = None  # None for replies that were made outside

    def warnings(self, findings: Sequence[Finding]) -> Iterator[str]:
        return (self._warning(finding) for finding in findings if self._is_notable(finding))

    def _is_notable(self, finding: Finding) -> bool:
        if finding.kind == "format":
            return (finding.gap or 0) > FORMAT_GAP
        # The metrics `empty` and `trimmed` already show these, and a few unclosed <think> blocks.
        if finding.kind == "empty" or (finding.detail == THINK_END and not self.think_end_token):
            return finding.share > _TOLERATED_SHARE
        return finding.kind != "trimmed"

    def _warning(self, finding: Finding) -> str:
        some, detail = f"{finding.count} of {finding.total}", finding.detail
        limit = f"max_gen_toks={self.max_gen_toks}" if self.max_gen_toks else "the reply length"
        add_token = (
            f"think_end_token={detail!r} to --model_args (for `seekqa score`, --think_end_token)"
        )
        match finding.kind:
            case "failed":
                step = (
                    "Under --use_cache, a repeated run asks only for these"
                    if self.max_gen_toks
                    else "Ask these again, and add the new rows to the file"
                )
                return (
                    f"{some} replies are failed requests, and score as empty answers. The server's "
                    f"words: {detail!r}. {step}."
                )
            case "failed_history":
                return (
                    f"{some} questions follow a failed request, so their history lacks an answer."
                )
            case "cut_off" if not detail:
                return (
                    f"{some} replies ran out of tokens while reasoning, or met a stop string, and "
                    f"have no answer. Raise {limit}, as in {_MORE_ROOM}."
                )
            case "cut_off" if self.think_end_token:
                return (
                    f"{some} replies lack the think_end_token {self.think_end_token!r}, so they "
                    f"were cut off by {limit} or a stop string. Raise max_gen_toks, as in "
                    f"{_MORE_ROOM}."
                )
            case "cut_off":
                return (
                    f"{some} replies end inside their reasoning, so they were cut off by {limit} "
                    f"or a stop string. Raise max_gen_toks, as in {_MORE_ROOM}, and add "
                    f"{add_token}."
                )
            case "reasoning":
                return (
                    f"{some} replies begin with reasoning, which was scored as the answer. Add "
                    f"{add_token}, and give it room with {_MORE_ROOM}."
                )
            case "empty":
                return (
                    f"{some} answers are empty. The model may end or meet a stop string at once: "
                    "a chat model needs --apply_chat_template."
                )
            case "end_token":
                return (
                    f"{some} answers hold the end token {detail!r}, which costs them score. Have "
                    "the server stop at it or skip special tokens. The lenient score leaves it out."
                )
            case "answer_cut" if detail == "filtered":
                return f"{some} answers were cut short by the server's content filter."
            case "answer_cut":
                return (
                    f"{some} answers were cut short by {limit} before their first line ended. To "
                    "score them whole, raise it with --gen_kwargs max_gen_toks=N."
                )
            case "prompt_cut":
                return (
                    f"The server cut {some} prompts to {detail} tokens, as its own counts show. "
                    "Raise its context size (in Ollama, num_ctx), or have prompts fitted to it "
                    f"with --metadata max_length={detail},tokenizer=NAME."
                )
        return (
            f"{self.headline}_lenient is {finding.gap:.3f} above {self.headline}, so the form of "
            f"the replies costs score. One reads {detail!r}. {self.format_advice or ''}"
        ).rstrip()
