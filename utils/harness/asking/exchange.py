"""One task's requests to the model, and the model's replies."""

from copy import deepcopy
from typing import Any

from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS

from ...metrics.reasoning import opened_by
from ...records.findings import Finding
from ...records.setting import token_count
from ..defining.definition import Definition
from ..internals import forget_cached
from .backends import find_backend
from .backends.base import Generation
from .evaluation import Evaluation
from .unfinished import ReasoningWatch

_REPLY_LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")


class Exchange:
    def __init__(
        self, definition: Definition, evaluation: Evaluation, generation: Generation
    ) -> None:
        """`generation` is what the task asks for. It is empty for log-likelihoods."""
        self._task, self.evaluation, self.generation = definition.name, evaluation, generation
        self.backend = find_backend(evaluation, definition.metadata)
        self._sent = generation and self.backend.request(generation)
        self.sampling = self.backend.sampling(self._sent) if generation else None
        if generation.get("temperature") and not self.sampling:
            self.backend.warn(
                f"temperature={generation['temperature']} has no effect: this backend stays "
                "greedy. To sample on `hf` or `vllm`, add do_sample=true to --gen_kwargs."
            )
        # lm-eval's cache is bypassed only by `do_sample`, so it would replay another draw.
        self._may_resume = not self.sampling or (
            self.sampling.seed_is_sent and definition.yaml.get("repeats", 1) == 1
        )
        has_token = generation and self.backend.think_end_token is not None
        self._watch = ReasoningWatch(self.backend) if has_token else None
        self._received: list[Any] = []

    def adapt(self, request: Any) -> None:
        if not self._sent:
            return
        request.arguments = (request.args[0], deepcopy(self._sent))
        if self.backend.is_api or self.sampling:
            forget_cached(self.evaluation.call.lm, request.args, self._is_stale)

    def _is_stale(self, cached: Any) -> bool:
        return not (self._may_resume and self._text(cached))  # a failed request is cached as ""

    def generate(self, requests: list[Any]) -> None:
        """Ask the model as lm-eval would, for requests that lm-eval does not know of."""
        repeated = [request for request in requests for _ in range(request.repeats)]
        replies = self.evaluation.call.lm.generate_until(repeated)
        for request, reply in zip(repeated, replies, strict=True):
            request.resps.append(reply)

    def receive(self, requests: list[Any]) -> None:
        """Make text of each request's replies, and note `has_failed` and `is_cut_off` on it."""
        for request in requests if self._sent else []:
            first, request.resps = request.resps[0], [*map(self._text, request.resps)]
            request.is_cut_off = self._is_cut_off(request.args[0], first)
            is_empty = self.backend.is_api and not request.resps[0]
            request.has_failed = (first is None or is_empty) and not request.is_cut_off
            self._received.append(request)

    def _is_cut_off(self, prompt: Any, reply: Any) -> bool | None:
        """None if nothing says where reasoning must end."""
        if self._watch:
            return self._watch.is_unfinished(reply) if self._watch.can_tell else None
        end = opened_by(prompt) if isinstance(prompt, str) else None
        return bool(reply) and end not in self._text(reply) if end else None

    @property
    def failures(self) -> Finding:
        """Of all requests, which with own history include turns that are not scored."""
        failed = sum(request.has_failed for request in self._received)
        return Finding(
            "failed", failed, len(self._received), "API" if self.backend.is_api else "backend"
        )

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
