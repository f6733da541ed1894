"""One task's requests to the model, and the model's replies."""

from copy import deepcopy
from typing import Any

from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS

from ..messages import log
from ..settings import token_count
from .backends import find_backend
from .backends.base import Generation
from .definition import Definition
from .evaluation import Evaluation
from .internals import forget_cached

_REPLY_LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")


class Exchange:
    def __init__(
        self, definition: Definition, evaluation: Evaluation, generation: Generation
    ) -> None:
        """`generation` is what the task asks for. It is empty for log-likelihoods."""
        self._task, self.evaluation, self.generation = definition.name, evaluation, generation
        self.backend = find_backend(evaluation, definition.metadata)
        self._sent = generation and self.backend.request(generation)

    def adapt(self, request: Any) -> None:
        if not self._sent:
            return
        request.arguments = (request.args[0], deepcopy(self._sent))
        if self.backend.is_api:  # lm-eval caches a failed request as an empty reply
            forget_cached(self.evaluation.call.lm, request.args, lambda old: not self._text(old))

    def generate(self, requests: list[Any]) -> None:
        """Ask the model as lm-eval would, for requests that lm-eval does not know of."""
        repeated = [request for request in requests for _ in range(request.repeats)]
        replies = self.evaluation.call.lm.generate_until(repeated)
        for request, reply in zip(repeated, replies, strict=True):
            request.resps.append(reply)

    def receive(self, requests: list[Any]) -> None:
        for request in requests if self._sent else []:
            request.resps = [self._text(reply) for reply in request.resps]

    def close(self, requests: list[Any]) -> None:
        replies = [request.resps[0] for request in requests]
        if self.backend.is_api and (failed := replies.count("")):
            log.warning(
                f"{self._task}: {failed} of {len(replies)} replies from the API are empty. "
                "Each may be a failed request, and is scored as an empty answer. To ask again, "
                "repeat the command: with --use_cache, only the empty replies are asked for."
            )
        self.evaluation.leave(self._task)

    def _text(self, reply: Any) -> str:
        return self.backend.finish(reply, self._sent)


def with_one_reply_length(generation: Generation, protocols: int | None = None) -> Generation:
    """Backends disagree on which name for the reply length wins, so leave only `max_gen_toks`.

    Another name overrides it, unless it was itself changed from the length in `protocols`.
    """
    aliases = [generation[name] for name in _REPLY_LENGTH_ALIASES if name in generation]
    length = generation.get("max_gen_toks")
    if length == protocols:
        length = next(iter(aliases), protocols or DEFAULT_MAX_GEN_TOKS)
    others = {key: generation[key] for key in generation if key not in _REPLY_LENGTH_ALIASES}
    return others | {"max_gen_toks": token_count("max_gen_toks", length)}
