"""`--model hf-fast`: lm-eval's `hf` backend, without the work that cannot change a score."""

import copy
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import normalize_gen_kwargs
from tqdm import tqdm

from ..messages import log
from .internals import has_plain_cache
from .lookup_decoding import LookupDecoder

_LENGTH_DEPENDENT = ("dynamic", "longrope")  # kinds of rotary encoding


@register_model("hf-fast")
class FastHFLM(HFLM):
    _decoder: LookupDecoder | None = None  # None while behaving as `hf`
    _is_settled: Any = None

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        model_obstacle = self._model_obstacle()
        fast, plain, obstacles = [], [], set()
        for index, request in enumerate(requests):
            if obstacle := model_obstacle or self._decoding_obstacle(request.args[1]):
                obstacles.add(obstacle)
                plain.append(index)
            else:
                fast.append(index)

        for obstacle in obstacles:
            log.warning(f"hf-fast behaves as hf, because of {obstacle}.")
        replies: dict[int, str] = {}
        if plain:  # all in one call, for `hf`'s order and so its random draws
            generated = super().generate_until([requests[index] for index in plain], disable_tqdm)
            replies.update(zip(plain, generated, strict=True))
        # In alphabetical order each prompt follows the one with which it shares most.
        fast.sort(key=lambda index: requests[index].args[0])
        self._decoder = LookupDecoder()
        try:
            for index in tqdm(fast, "hf-fast", disable=disable_tqdm or self.rank != 0 or not fast):
                self._is_settled = (
                    self._may_stop_early(requests[index]) and requests[index].is_settled
                )
                [replies[index]] = super().generate_until([requests[index]], disable_tqdm=True)
        finally:
            self._decoder = None
        return [replies[index] for index in range(len(requests))]

    def _model_generate(
        self, context: torch.Tensor, max_length: int, stop: list[str], **options: Any
    ) -> Any:
        if self._decoder is not None:
            options["custom_generate"] = self._decode
        return super()._model_generate(context, max_length, stop, **options)

    def _decode(
        self, model: Any, input_ids: torch.Tensor, stopping_criteria: Any, **model_kwargs: Any
    ) -> torch.Tensor:
        assert self._decoder is not None
        start = input_ids.shape[1]

        def is_finished(sequence: torch.Tensor) -> bool:
            return bool(stopping_criteria(sequence, None).all()) or (
                self._is_settled and self._is_settled(self.tok_decode(sequence[0, start:]))
            )

        return self._decoder.decode(model, input_ids, is_finished, **model_kwargs)

    def _may_stop_early(self, request: Instance) -> bool:
        """A later think_end_token, or a stop string that spans lines, can still alter a line."""
        stops = normalize_gen_kwargs(request.args[1])["until"]
        spans_lines = any("\n" in stop.strip("\n") for stop in stops if stop)
        return hasattr(request, "is_settled") and self.think_end_token is None and not spans_lines

    def _model_obstacle(self) -> str | None:
        if self.backend != "causal":
            return "an encoder-decoder model"
        if self.batch_size != 1:
            return "batches (use --batch_size 1)"
        if int(transformers.__version__.partition(".")[0]) < 5:
            return "a transformers release before 5"
        if not type(self.model).__module__.startswith("transformers.models."):
            return "an adapter or custom model code"
        config = self.model.config.get_text_config(decoder=True)
        layers = transformers.DynamicCache(config=config).layers
        if not has_plain_cache(self.model) or any(
            type(layer) is not transformers.DynamicLayer for layer in layers
        ):
            return "a sliding-window or recurrent cache, which cannot be cut back"
        if any(kind in str(getattr(config, "rope_parameters", "")) for kind in _LENGTH_DEPENDENT):
            return "position encodings that change with the prompt's length"
        return None

    def _decoding_obstacle(self, options: dict[str, Any]) -> str | None:
        config = copy.copy(self.model.generation_config)
        vars(config).update(normalize_gen_kwargs(options))
        if config.get_generation_mode() != "greedy_search":
            return "sampling or another decoding method than greedy"
        if config.cache_implementation not in (None, "dynamic"):
            return f"a {config.cache_implementation} cache"
        return None
