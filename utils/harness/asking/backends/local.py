"""Backends that load the model in this process."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

from lm_eval.models.utils import normalize_gen_kwargs

from ....records.model_names import model_in
from ....records.signature import joined_seeds
from ...prompting.counting import TokenCounter
from .base import PLAIN_DECODING, Backend, Generation, Sampling, Window, count_bos


class Engine(Backend):
    """vLLM, and what the other local backends share with it."""

    def model_name(self) -> str | None:
        args = getattr(self.lm, "model_args", {})
        adapter = getattr(getattr(self.lm, "lora_request", None), "lora_path", None)
        model = args.get("model") or args.get("model_path") or self.lm.model
        return model_in({"peft": adapter, "model": model, "revision": args.get("revision")})

    def window(self, is_capped: bool) -> Window | None:
        counter = TokenCounter(self.lm.tokenizer, self.lm.tok_encode)
        return Window(counter, self.lm.max_length, shared=self.lm.max_length)

    @property
    def reloads_for_each_call(self) -> bool:  # type: ignore[override]
        return int(getattr(self.lm, "data_parallel_size", 1)) > 1

    def sampling(self, sent: Generation) -> Sampling | None:
        options = normalize_gen_kwargs(sent)
        if not (options["do_sample"] and options.get("temperature")):
            return None
        return Sampling(seed=joined_seeds([sent.get("seed", self._seed)]))

    def tokenizer(self, may_fetch: bool) -> tuple[Any, str]:
        return self.lm.tokenizer, ""

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        return count_bos(self.lm.tokenizer, self.lm.tok_encode(prompt), prompt)

    @property
    def _seed(self) -> Any:
        return getattr(self.lm, "model_args", {}).get("seed", self.given.args.get("seed"))

    def _setting(self, name: str) -> Any:
        return getattr(self.lm, name, None)

    def _template(self) -> Any:
        own = getattr(self.lm, "hf_chat_template", None)
        return own or getattr(self.lm.tokenizer, "chat_template", None)


class SGLang(Engine):
    reloads_for_each_call = False

    def sampling(self, sent: Generation) -> Sampling | None:
        """It ignores `do_sample`."""
        seed = joined_seeds([self.given.args.get("random_seed")])
        return Sampling(seed=seed) if sent.get("temperature") else None


class TensorRT(Engine):
    def window(self, is_capped: bool) -> Window | None:
        counter, size = TokenCounter(self.lm.tokenizer, self.lm.tok_encode), self.lm.max_length
        return Window(counter, size, shared=size + self.lm.max_output_len, prompt_only=size)


class Transformers(Engine):
    @property
    def synchronises_ranks(self) -> bool:  # type: ignore[override]
        return self.lm.batch_size == "auto" and not getattr(self.lm, "sizes_its_batches", False)

    def model_name(self) -> str | None:
        keys = ("peft", "delta", "pretrained", "revision")
        return model_in({key: getattr(self.lm, key, None) for key in keys})

    def window(self, is_capped: bool) -> Window | None:
        lm, size = self.lm, self.lm.max_length
        counter = TokenCounter(lm.tokenizer, lambda text: lm.tok_batch_encode([text])[0][0])
        truncates_at = lm.tokenizer.model_max_length if lm.truncation else size
        shared = size if lm.backend == "causal" else None
        return Window(counter, size, shared, prompt_only=min(size, truncates_at))

    def request(self, generation: Generation) -> Generation:
        config, adjustments = self._generation_config, self.evaluation.while_generating
        if getattr(config, "max_new_tokens", None):
            self.warn(
                f"The checkpoint's max_new_tokens={config.max_new_tokens} would beat max_gen_toks. "
                "It is set aside for this run."
            )
            # `hf` drops this key from a request, so only the model's own config can unset it.
            adjustments["max_new_tokens"] = partial(patch.object, config, "max_new_tokens", None)
        plain = {
            key: value
            for key, value in PLAIN_DECODING.items()
            if key not in generation and getattr(config, key, None) not in (None, value)
        }
        if plain:
            own = ",".join(f"{key}={getattr(config, key)}" for key in plain)
            self.warn(
                f"The checkpoint's generation_config has {own}, which is no part of the protocol "
                "and is turned off. To use it, give it in --gen_kwargs."
            )
        if self.lm.backend != "causal":
            # `hf` adds the prompt's length to an encoder-decoder's reply unless given this.
            plain["max_length"] = normalize_gen_kwargs(generation)["max_gen_toks"] + 1
            adjustments["max_length advice"] = _without_max_length_advice
        return plain | generation

    def forced(self, generation: Generation) -> Generation:
        if not normalize_gen_kwargs(generation)["do_sample"]:
            return {}
        keys = {"top_k", "top_p", "min_p", "typical_p"} - generation.keys()
        return {key: own for key in keys if (own := getattr(self._generation_config, key, None))}

    def bos_tokens(self, prompt: str) -> tuple[int, int] | None:
        return count_bos(self.lm.tokenizer, self.lm.tok_batch_encode([prompt])[0][0], prompt)

    @property
    def _seed(self) -> Any:
        return self.evaluation.call.seeds[-1]

    @property
    def _generation_config(self) -> Any:
        return getattr(self.lm.model, "generation_config", None)


@contextmanager
def _without_max_length_advice() -> Iterator[None]:
    def is_not_advice(record: logging.LogRecord) -> bool:
        return record.funcName != "generate_until"

    logger = logging.getLogger("lm_eval.models.huggingface")
    logger.addFilter(is_not_advice)
    try:
        yield
    finally:
        logger.removeFilter(is_not_advice)
