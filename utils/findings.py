"""Warnings for a low score that is more likely the set-up's doing than the model's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from .metrics.answer import has_unclosed_thought, has_unopened_thought, spoken
from .protocols.scoring import Scores

_TOLERATED_SHARE = 0.2
FORMAT_GAP = 0.05
# How other families open their reasoning, and the string that ends it.
_REASONING = {
    r"\[THINK\]": "[/THINK]",
    r"analysis(?=[A-Z])": "assistantfinal",  # gpt-oss, with its special tokens skipped
    r"<\|channel\|>analysis": "<|channel|>final<|message|>",
    r"<\|begin_of_thought\|>": "<|end_of_thought|>",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    **{f"<{tag}>": f"</{tag}>" for tag in ("thinking", "thought", "reasoning", "seed:think")},
}


def lost_answer_warnings(
    replies: Sequence[str], answer_of: Callable[[str], str], max_gen_toks: int
) -> Iterator[str]:
    tolerated = _TOLERATED_SHARE * len(replies)
    empty = [reply for reply in replies if not answer_of(reply) or not spoken(reply).strip()]
    if len(empty) > tolerated:
        unclosed = sum(map(has_unclosed_thought, empty))
        if 2 * unclosed >= len(empty):
            cause = (
                f"a reasoning model was cut off by max_gen_toks={max_gen_toks} or a stop string. "
                "Give it room with --gen_kwargs max_gen_toks=2048,until=[] and "
                "think_end_token='</think>' in --model_args"
            )
        else:
            cause = (
                "the model ends or meets a stop string at once (a chat model needs "
                "--apply_chat_template), or a server spent the reply on hidden reasoning "
                "(raise --gen_kwargs max_gen_toks=N)"
            )
        yield (
            f"{len(empty)} of {len(replies)} answers are empty, {unclosed} of them an "
            f"unclosed <think>. Likely cause: {cause}."
        )
    ends = Counter(filter(None, map(_end_of_reasoning, replies)))
    if (unopened := sum(map(has_unopened_thought, replies))) > tolerated:
        ends["</think>"] = unopened
    for end, count in ends.items():
        yield (
            f"{count} of {len(replies)} replies begin with reasoning, which was scored as the "
            f"answer. Add think_end_token='{end}' to --model_args (for `seekqa score`, "
            "--think-end-token), and give it room with --gen_kwargs max_gen_toks=2048,until=[]."
        )


def _end_of_reasoning(reply: str) -> str | None:
    text = reply.lstrip()
    found = (end for start, end in _REASONING.items() if end in text or re.match(start, text))
    return next(found, None)


def format_warnings(
    scored: Sequence[tuple[str, Scores]], headline: str, advice: str | None
) -> Iterator[str]:
    """From each reply with its scores: whether the wording of replies costs much of the score."""
    lenient = f"{headline}_lenient"
    gaps = [
        (scores[lenient] - scores[headline], reply)
        for reply, scores in scored
        if scores.get(lenient) is not None
    ]
    if gaps and (gap := fmean(gap for gap, _ in gaps)) > FORMAT_GAP:
        _, reply = max(gaps, key=lambda each: (each[0], -len(each[1])))
        yield (
            f"{lenient} is {gap:.3f} above {headline}, so the form of the replies costs score. "
            f"One reads {reply[:200]!r}. {advice or ''}"
        ).rstrip()
