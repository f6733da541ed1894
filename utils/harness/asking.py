"""One task's requests to the model, and the model's replies."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from lm_eval.defaults import DEFAULT_MAX_GEN_TOKS

from ..backends import find_backend
from ..backends.base import Backend, Generation
from ..backends.internals import Evaluation
from ..backends.store import ReplyCache
from ..messages import log
from ..records.setting import token_count
from .definition import Definition

_NEAR = 0.99  # a server may cut at a message's or a word's end
_MARGIN = 0.8  # for texts that have fewer tokens to a word than others do
_SIZES_OF_A_PLATEAU = 3
_MOST_TOKENS_PER_WORD = 3
_SMALLEST_CONTEXT = 32  # lower counts come from a server that leaves out its cached tokens


def cut_prompts(words: Sequence[int], counts: Sequence[int | None], are_fitted: bool) -> list[bool]:
    """From each prompt's words and the server's count, with no need of the server's tokenizer.

    `are_fitted` says that the pack itself held prompts to one size, so equal counts prove nothing.
    """
    known = [(size, count) for size, count in zip(words, counts, strict=True) if size and count]
    ceiling = max((count for _, count in known), default=0)
    if ceiling < _SMALLEST_CONTEXT:
        return [False] * len(counts)
    at_ceiling = [size for size, count in known if count >= _NEAR * ceiling]
    # A word is at least one token. A server that counts less also does so for shorter prompts.
    rate = (
        max((count / size for size, count in known), default=1)
        if len(at_ceiling) < len(known)
        else 1
    )
    cannot_fit = any(size * min(1, _MARGIN * rate) > ceiling for size in at_ceiling)
    sizes = {size for size, count in known if count == ceiling}
    is_level = (
        not are_fitted
        and len(sizes) >= _SIZES_OF_A_PLATEAU
        and ceiling / _MOST_TOKENS_PER_WORD < min(sizes) < _MARGIN * max(sizes)
    )
    return [(cannot_fit or is_level) and (count or 0) >= _NEAR * ceiling for count in counts]


REPLY_LENGTH_ALIASES = ("max_new_tokens", "max_tokens", "max_completion_tokens")


class Exchange:
    def __init__(
        self, definition: Definition, evaluation: Evaluation, generation: Generation
    ) -> None:
        """`generation` is what the task asks for. It is empty for log-likelihoods."""
        self.evaluation, self.generation = evaluation, generation
        self.backend = find_backend(evaluation, definition.metadata)
        if evaluation.model is not None and not evaluation.answer:
            evaluation.answer = partial(_answer, self.backend, ReplyCache(self.backend))
            evaluation.hide(self.backend.headers())
        self._sent = generation and self.backend.request(generation)
        self.sampling = self.backend.sampling(self._sent) if generation else None
        if generation.get("temperature") and not self.sampling:
            self.backend.warn(
                f"temperature={generation['temperature']} has no effect: this backend stays "
                "greedy. To sample on `hf` or `vllm`, add do_sample=true to --gen_kwargs."
            )
        # A cached reply is of this draw only if the seed is in the request, and so in its key.
        self._may_resume = not self.sampling or (
            self.sampling.seed_is_sent and definition.yaml.get("repeats", 1) == 1
        )

    def adapt(self, request: Any) -> None:
        if self._sent:
            request.arguments = (request.args[0], deepcopy(self._sent))
            request.may_resume, request.replies = self._may_resume, []

    def generate(self, requests: list[Any]) -> None:
        """Ask the model as lm-eval would, for requests that lm-eval does not know of."""
        repeated = [request for request in requests for _ in range(request.repeats)]
        texts = self.evaluation.call.lm.generate_until(repeated)
        for request, text in zip(repeated, texts, strict=True):
            request.resps.append(text)

    def receive(self, requests: list[Any]) -> None:
        """Give each request its `reply`, and lm-eval the texts that are to be scored."""
        for request in requests if self._sent else []:
            # Without `evaluate`, the caller asked the model, and only the texts are known.
            replies = request.replies or map(self.backend.reply_of, request.resps)
            finished = [self.backend.finish(reply, self._sent) for reply in replies]
            request.reply, request.resps = finished[0], [reply.text for reply in finished]


def _answer(backend: Backend, cache: ReplyCache, kind: str, requests: list[Any]) -> list[Any]:
    results: list[Any] = [
        cache.get(kind, request.args) if getattr(request, "may_resume", True) else None
        for request in requests
    ]
    missing = [request for request, result in zip(requests, results, strict=True) if result is None]
    if cache.is_in_use:
        cached = len(requests) - len(missing)
        log.info(f"Cached requests: {cached}, Requests remaining: {len(missing)}")
    keep = partial(cache.put, kind)
    try:
        if kind == "generate_until":
            answered = [item for item, result in zip(requests, results, strict=True) if result]
            fresh = backend.ask(missing, keep, answered) if missing else []
        else:
            fresh = backend.loglikelihood(missing, keep) if missing else []
        for request, result in zip(missing, fresh, strict=True):
            keep(request.args, result)
    finally:
        cache.commit()
    remaining = iter(fresh)
    results = [next(remaining) if result is None else result for result in results]
    if kind != "generate_until":
        return results
    for request, reply in zip(requests, results, strict=True):
        request.replies.append(reply)
    return [reply.text for reply in results]


def with_one_reply_length(generation: Generation, default: int | None = None) -> Generation:
    """Backends disagree on which name for the reply length wins, so leave only `max_gen_toks`.

    `max_new_tokens=200` replaces the task's `default` length. If the user set `max_gen_toks` too,
    that wins.
    """
    aliases = [generation[name] for name in REPLY_LENGTH_ALIASES if name in generation]
    length = generation.get("max_gen_toks")
    if length == default:
        length = next(iter(aliases), default or DEFAULT_MAX_GEN_TOKS)
    others = {key: generation[key] for key in generation if key not in REPLY_LENGTH_ALIASES}
    return others | {"max_gen_toks": token_count("max_gen_toks", length)}
