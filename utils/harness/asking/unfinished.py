"""Tell which replies never reached `think_end_token`.

Most backends drop the reasoning before a task sees the reply, and then a finished answer looks like
one that was cut off. So their post-processing is watched while they generate.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from lm_eval.models.utils import postprocess_generated_text

from ...data.fields import text_of
from ...records.hashing import digest
from ..internals import cache_entries, postprocessing_modules
from .backends.base import Backend


class _Fresh(str):
    """A reply from this run, as opposed to one from the cache."""

    is_unfinished = False

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("".join(self),)  # so a cache holds plain text, and opens without seekqa


class ReasoningWatch:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._token = backend, backend.think_end_token
        self._cache = cache_entries(backend.evaluation.call.lm)
        self._lacking_id: set[str] = set()
        self.can_tell = not backend.drops_reasoning or bool(postprocessing_modules(backend.lm))
        if backend.drops_reasoning:
            backend.evaluation.while_generating.setdefault("reasoning", self._watching)

    def is_unfinished(self, reply: Any) -> bool:
        """For a reply as the backend gave it."""
        if not self._backend.drops_reasoning:
            return _lacks(reply, str(self._token))
        if isinstance(reply, _Fresh):
            return reply.is_unfinished
        return self._cache is not None and _key(reply) in self._cache

    @contextmanager
    def _watching(self) -> Iterator[None]:
        lm = self._backend.lm
        with ExitStack() as patches:
            for module in postprocessing_modules(lm):
                patches.enter_context(
                    patch.object(module, "postprocess_generated_text", self._postprocess)
                )
            if isinstance(self._token, int):
                generate = self._noting_ids(lm._model_generate)
                patches.enter_context(patch.object(lm, "_model_generate", generate))
            yield

    def _postprocess(self, generation: Any, stop: Any, think_end_token: str | None) -> str:
        reply = _Fresh(postprocess_generated_text(text_of(generation), stop, think_end_token))
        if think_end_token:
            reply.is_unfinished = _lacks(generation, think_end_token)
        else:
            reply.is_unfinished = generation in self._lacking_id
        if reply.is_unfinished and self._cache is not None:  # for a run that resumes from it
            self._cache[_key(reply)] = True
        return reply

    def _noting_ids(self, model_generate: Any) -> Any:
        """`hf` looks for a token id before it decodes a reply, so its tokens are watched too."""
        lm = self._backend.lm

        def generate(context: Any, *args: Any, **options: Any) -> Any:
            output = model_generate(context, *args, **options)
            start = context.shape[1] if lm.backend == "causal" else 0
            for tokens in output[:, start:].tolist() if hasattr(output, "tolist") else []:
                if self._token not in tokens:
                    self._lacking_id.add(lm.tok_decode(tokens).lstrip())
            return output

        return generate


def _lacks(reply: Any, token: str) -> bool:
    """A reply in parts has its reasoning apart, and is unfinished if no text follows."""
    return not text_of(reply) if isinstance(reply, list) else bool(reply) and token not in reply


def _key(reply: object) -> str:
    return f"seekqa:unfinished:{digest([reply], 32)}"
