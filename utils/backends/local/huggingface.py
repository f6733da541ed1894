"""The backend for `hf` and `hf-fast`, which generate with transformers."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from lm_eval.models.utils import normalize_gen_kwargs, postprocess_generated_text

from ...adapter import models
from ...adapter.model_types import HuggingFaceModel
from ...records.generation import PLAIN_DECODING, Generation, stops_of
from ...records.model_args import model_name_in
from ...records.reply import Ending, Reply
from ..base import Window
from ..tokens import BosTokens, TokenCounter, count_bos
from .checkpoint import problem_of_weights
from .engines import Engine

_ANY_TEXT = "Question: Which data set do they use?\nAnswer: None."
_SAMPLING_KEYS = ("top_k", "top_p", "min_p", "typical_p")
_TRANSFORMERS_TOP_K = 50  # what transformers samples with, if neither request nor checkpoint says


class HuggingFace(Engine):
    """Its output for a prompt is a pair: the number of the prompt's tokens, and the reply's ids."""

    lm: HuggingFaceModel

    @property
    def shares_prefixes(self) -> bool:
        return self._is_hf_fast

    def check_model(self) -> None:
        call = self.call
        self.shared.problem_of_weights = problem_of_weights(self.lm, call.model_args, call.is_named)

    # Which model it is

    def model_name(self) -> str | None:
        keys = ("peft", "delta", "pretrained", "revision")
        return model_name_in({key: getattr(self.lm, key, None) for key in keys})

    def weights(self) -> list[object]:
        """A model in memory may have been changed in any way, so the model itself must tell.

        The sums show training. The loss shows what leaves the weights alone, such as an adapter
        that is switched off or scaled.
        """
        if self.call.is_named:  # An adapter's base need not be among the model args.
            return [*super().weights(), self.stamps_of(self.lm.pretrained)]
        import torch

        sums = [tensor.sum(dtype=torch.float32).item() for tensor in self.lm.model.parameters()]
        ids = torch.tensor([self._encode(_ANY_TEXT)], device=self.lm.device)
        with torch.no_grad():
            loss = self.lm.model(input_ids=ids, labels=ids).loss
        return [*sums, loss.item()]

    # How it reads a prompt

    def window(self, is_capped: bool) -> Window | None:
        size = self.lm.max_length
        longest_prompt = size
        if self.lm.truncation:
            longest_prompt = min(size, self.lm.tokenizer.model_max_length)
        return Window(
            TokenCounter(self.lm.tokenizer, self._encode),
            size,
            with_reply=size if self._is_causal else None,
            prompt_only=longest_prompt,
        )

    def bos_tokens(self, prompt: str) -> BosTokens | None:
        return count_bos(self.lm.tokenizer, self._encode(prompt), prompt)

    def _encode(self, prompt: str) -> list[int]:
        """The ids that `generate_until` makes of a prompt."""
        batch_of_ids, _mask = self.lm.tok_batch_encode([prompt])
        ids: list[int] = batch_of_ids[0].tolist()
        return ids

    # How it writes a reply

    def to_send(self, generation: Generation) -> Generation:
        added = self._turned_off(generation)
        if not self._is_causal:
            # `hf` adds the prompt's length to an encoder-decoder's reply unless given this.
            added["max_length"] = normalize_gen_kwargs(generation)["max_gen_toks"] + 1
        return added | generation

    def corrections(self, generation: Generation) -> list[str]:
        corrections = [f"{key}={value:g}" for key, value in self._turned_off(generation).items()]
        if self._of_checkpoint("max_new_tokens"):
            corrections.append("no max_new_tokens")
        return corrections

    def forced(self, generation: Generation, replies: list[Reply]) -> Generation:
        """When it samples, the checkpoint's limits on the choice of tokens apply."""
        if not normalize_gen_kwargs(generation)["do_sample"]:
            return {}
        limits = {key: self._of_checkpoint(key) for key in _SAMPLING_KEYS}
        if limits["top_k"] is None:
            limits["top_k"] = _TRANSFORMERS_TOP_K
        return {key: value for key, value in limits.items() if value and key not in generation}

    def default_seed(self) -> object:
        return self.call.seeds.torch

    def _turned_off(self, generation: Generation) -> Generation:
        """The arguments that undo the checkpoint's own way to decode, where the user gave none."""
        return {
            key: plain
            for key, plain in PLAIN_DECODING.items()
            if key not in generation and self._of_checkpoint(key) not in (None, plain)
        }

    def _of_checkpoint(self, key: str) -> object:
        """A value of the checkpoint's generation config, or None."""
        config = getattr(self.lm.model, "generation_config", None)
        return getattr(config, key, None)

    # How it is asked

    def needs_small_chunks(self) -> bool:
        """It shows each batch as it ends, unless a user's subclass has the last word."""
        return super().needs_small_chunks() and not models.is_stock(self.lm.generate_until)

    @contextmanager
    def generating(self, on_outputs: models.OnOutputs) -> Iterator[None]:
        """The changes last only while the model generates, so no failure can leave one behind."""
        with ExitStack() as changes:
            watch = partial(self._show_outputs, on_outputs)
            changes.enter_context(models.watching_engine(self.lm, watch))
            if self._of_checkpoint("max_new_tokens"):
                # `hf` drops this key from a request, so only the model's own config can unset it.
                config = self.lm.model.generation_config
                changes.enter_context(models.with_attribute(config, "max_new_tokens", None))
            if not self._is_causal:
                changes.enter_context(models.hf_silenced())
            yield

    def _show_outputs(
        self, on_outputs: models.OnOutputs, sequences: Any, options: Mapping[str, Any]
    ) -> None:
        """Hand on the output of each row of `sequences`, which transformers' `generate` gave."""
        mask = options.get("attention_mask")
        # `hf-fast` also calls `generate` just to get its config, which is no tensor.
        if mask is None or not hasattr(sequences, "tolist"):
            return
        # A causal model's row starts with the padded prompt, and any other with one start token.
        reply_start = mask.shape[1] if self._is_causal else 1
        prompt_lengths = mask.sum(1).tolist()
        replies = sequences[:, reply_start:].tolist()
        on_outputs(zip(prompt_lengths, replies, strict=False))

    def reply_from(self, output: tuple[int, list[int]], text: str, generation: Generation) -> Reply:
        prompt_tokens, generated = output
        end_ids = self._end_ids()
        ids = list(takewhile(lambda token: token not in end_ids, generated))
        has_end_token = len(ids) < len(generated)
        plain = self.lm.tok_decode(ids)
        has_stopped = has_end_token or any(stop in plain for stop in stops_of(generation))
        reply = Reply(
            text,
            ending="stop" if has_stopped else self._ending_without_stop(len(ids), generation),
            prompt_tokens=prompt_tokens,
            reply_tokens=len(ids) + 1 if has_end_token else len(ids),
        )

        answer_start = self._answer_start(ids)
        if answer_start == 0:
            whole = self._with_special_tokens(ids)
            return replace(reply, with_special_tokens=None if whole == plain else whole)
        # `hf` looks for a string in text without special tokens, and so misses one that is special.
        if isinstance(self.think_end_token, str) and self.think_end_token not in plain:
            answer = self.lm.tok_decode(ids[answer_start:]).lstrip()
            text = postprocess_generated_text(answer, stops_of(generation), None)
        return replace(reply, text=text, reasoning=self.lm.tok_decode(ids[:answer_start]))

    def _ending_without_stop(self, length: int, generation: Generation) -> Ending | None:
        """Why a reply of this many tokens ended, if not by an end token or a stop string."""
        limit = normalize_gen_kwargs(generation, self.lm.max_gen_toks)["max_gen_toks"]
        if length >= limit:
            return "length"
        return "settled" if self._is_hf_fast else None

    def _end_ids(self) -> set[object]:
        """The tokens that end a reply, or fill its row once it has ended."""
        end_ids: set[object] = {self.lm.eot_token_id, self.lm.tokenizer.pad_token_id}
        configured = self._of_checkpoint("eos_token_id")
        end_ids.update(configured if isinstance(configured, list) else [configured])
        return end_ids

    def _answer_start(self, ids: list[int]) -> int:
        """How many tokens there are up to the end of the last `think_end_token`.

        0 if it has none.
        """
        end = self.think_end_token
        if not isinstance(end, str):
            places = [place for place, token in enumerate(ids) if token == end]
            return places[-1] + 1 if places else 0

        # The text may span several tokens, so find the shortest start of the reply that has it as
        # often as the whole reply does.
        def count_within(length: int) -> int:
            return self._with_special_tokens(ids[:length]).count(end)

        return bisect_left(range(len(ids)), count_within(len(ids)), key=count_within)

    def _with_special_tokens(self, ids: list[int]) -> str:
        return self.lm.tok_decode(ids, skip_special_tokens=False)

    @property
    def _is_causal(self) -> bool:
        return self.lm.backend == "causal"

    @property
    def _is_hf_fast(self) -> bool:
        return getattr(self.lm, "is_hf_fast", False)
