"""Warn when a low score is more likely the set-up's doing than the model's."""

from collections.abc import Sequence

from ..messages import log
from ..metrics.answer import first_line, has_unclosed_thought, has_unopened_thought

_TOLERATED_SHARE = 0.2


def warn_of_lost_answers(task: str, replies: Sequence[str], max_gen_toks: int) -> None:
    tolerated = _TOLERATED_SHARE * len(replies)
    empty = [reply for reply in replies if not first_line(reply)]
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
        log.warning(
            f"{task}: {len(empty)} of {len(replies)} answers are empty, {unclosed} of them an "
            f"unclosed <think>. Likely cause: {cause}."
        )
    if (unopened := sum(map(has_unopened_thought, replies))) > tolerated:
        log.warning(
            f"{task}: {unopened} of {len(replies)} replies close a <think> that the chat template "
            "opened, so reasoning was scored as the answer. Add think_end_token='</think>' to "
            "--model_args."
        )
