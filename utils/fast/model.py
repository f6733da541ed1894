"""`--model hf-fast`: lm-eval's `hf` backend, without the work that cannot change a score."""

import copy
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size
from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from tqdm import tqdm

from ..messages import SeekqaError, log
from ..settings import token_count
from . import support
from .decoder import Decoder
from .internals import GenerateOptions, prepared_generation
from .lanes import Row
from .packed import attending_in_lanes
from .stopping import EndFinishedRows, Ending

Record = Callable[[int, str], None]  # takes a request's number and its reply
_END_MARKER = "<seekqa:end of reasoning>"


@register_model("hf-fast")
class FastHFLM(GenerateOptions, HFLM):
    sizes_its_batches = True

    def __init__(self, *args: Any, max_batch_tokens: int | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self._said: set[str] = set()
        self._decoder: Decoder | None = None
        self._obstacle, self._budget = "an encoder-decoder model", support.DEFAULT_BUDGET
        try:
            if self.backend == "causal":
                model = support.base_model(self.model)
                self._budget = support.token_budget(self.device, support.bytes_per_token(model))
                self._decoder = Decoder(model)
        except support.NoLanesError as obstacle:
            self._obstacle = str(obstacle)
        if max_batch_tokens is not None:
            self._budget = token_count("max_batch_tokens", max_batch_tokens)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        if self.batch_size == 1 and self.device.type != "cpu":
            self._say("On a GPU, hf-fast is faster with --batch_size auto.")
        stock, unshared, shared = {}, {}, {}
        for number, request in enumerate(requests):
            if obstacle := self._decoding_obstacle(request.args[1]):
                self._say(f"hf-fast behaves as hf, because of {obstacle}.")
                stock[number] = request
            elif self._decoder:
                shared[number] = request
            else:
                self._say(f"hf-fast stops early but shares no prefix, because of {self._obstacle}.")
                unshared[number] = request

        replies: dict[int, str] = {}
        if stock and self.batch_size != "auto":  # in one call, for `hf`'s order and random draws
            generated = super().generate_until(list(stock.values()), disable_tqdm)
            replies.update(zip(stock, generated, strict=True))
        hidden = disable_tqdm or self.rank != 0 or len(replies) == len(requests)
        with tqdm(desc="hf-fast", total=len(requests) - len(replies), disable=hidden) as progress:

            def record(number: int, reply: str) -> None:
                replies[number] = reply
                progress.update()

            self._generate_padded({n: stock[n] for n in stock if n not in replies}, record, False)
            self._generate_padded(unshared, record, stops_early=True)
            if shared:
                self._generate_in_lanes(shared, record)
        return [replies[number] for number in range(len(requests))]

    @property
    def _max_rows(self) -> int:
        return int((self.max_batch_size or 64) if self.batch_size == "auto" else self.batch_size)

    def _generate_in_lanes(self, requests: dict[int, Instance], record: Record) -> None:
        decoder, prepared = self._decoder, dict[str, Any]()
        assert decoder is not None
        numbers = {self._row(request, prepared): number for number, request in requests.items()}
        # In this order each prompt follows the one with which it shares most.
        pending = sorted(numbers, key=lambda row: row.prompt)

        def finish(row: Row) -> None:
            request = requests[number := numbers.pop(row)]
            reply = self._reply_text(row.reply, self._stops(request))
            self.cache_hook.add_partial("generate_until", request.args, reply)
            record(number, reply)

        precision = self.mixed_precision_dtype
        with (
            torch.no_grad(),
            torch.autocast(self.device.type, precision, enabled=precision is not None),
            attending_in_lanes(support.base_model(self.model)),
        ):
            decoder.forget(conversations=False)
            while pending:
                lanes = decoder.plan(pending[: self._max_rows], self._budget)
                size = sum(len(lane.rows) for lane in lanes)
                following = pending[size] if size < len(pending) else None
                work = partial(decoder.decode, lanes, following, self._budget, finish)
                if not self._fits_in_memory(work, size, sum(lane.size for lane in lanes)):
                    decoder.forget(conversations=True)
                pending[:size] = [row for row in pending[:size] if row in numbers]

    def _generate_padded(
        self, requests: dict[int, Instance], record: Record, stops_early: bool
    ) -> None:
        """`hf`'s own generation, in batches that the budget holds."""
        groups, lengths = defaultdict(list), {}
        for number, request in requests.items():
            groups[repr(request.args[1]), getattr(request, "is_settled", None)].append(number)
            lengths[number] = len(self._prompt(request)) + self._options(request)["max_gen_toks"]

        def generate(batch: list[int]) -> None:
            ending = self._ending(requests[batch[0]], self.model.generation_config)
            processors = [EndFinishedRows(ending)] if stops_early and ending.end_tokens else []
            with self.generating(
                len(batch), logits_processor=transformers.LogitsProcessorList(processors)
            ):
                replies = HFLM.generate_until(self, [requests[number] for number in batch], True)
            for number, reply in zip(batch, replies, strict=True):
                record(number, reply)

        for pending in groups.values():
            pending.sort(key=lambda number: (-lengths[number], requests[number].args[0]))
            while pending:
                longest = lengths[pending[0]]
                batch = pending[: max(1, min(self._max_rows, self._budget // longest))]
                if self._fits_in_memory(partial(generate, batch), len(batch), len(batch) * longest):
                    del pending[: len(batch)]

    def _fits_in_memory(self, work: Callable[[], None], rows: int, tokens: int) -> bool:
        try:
            work()
            return True
        except (RuntimeError, MemoryError) as error:
            is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
            if not (is_memory or should_reduce_batch_size(error)) or (
                rows == 1 and self._budget <= tokens
            ):
                raise
        self._budget = min(self._budget, tokens) // 2
        log.warning(f"hf-fast ran out of memory, and goes on with {self._budget} tokens a batch.")
        clear_device_cache(garbage_collection=True)
        return False

    def _row(self, request: Instance, prepared: dict[str, Any]) -> Row:
        prompt, options, key = self._prompt(request), self._options(request), repr(request.args[1])
        if key in prepared:
            limit, ending_config, processors = prepared[key]
        else:
            own_length, reply = options.pop("max_length", None), options.pop("max_gen_toks")
            del options["until"]
            ending_config, processors = prepared_generation(
                self, prompt, own_length or len(prompt) + reply, options
            )
            limit = ending_config.max_length - len(prompt)
            if not (processors or own_length):  # those depend on the prompt
                prepared[key] = limit, ending_config, processors
        return Row(
            prompt,
            limit,
            self._ending(request, ending_config),
            processors or None,
            getattr(request, "conversation", None),
            getattr(request, "goes_on", False),
        )

    def _options(self, request: Instance) -> dict[str, Any]:
        return dict(normalize_gen_kwargs(request.args[1], self.max_gen_toks))

    def _prompt(self, request: Instance) -> list[int]:
        reply = self._options(request)["max_gen_toks"] if self.backend == "causal" else 0
        if reply >= self.max_length:
            raise SeekqaError(
                f"max_gen_toks={reply} leaves no room in a window of {self.max_length}."
            )
        tokens, _ = self.tok_batch_encode(
            [request.args[0]], left_truncate_len=self.max_length - reply, truncation=self.truncation
        )
        return list(tokens[0].tolist())

    def _stops(self, request: Instance) -> list[str]:
        end = self.tok_decode(self.eot_token_id, skip_special_tokens=False)
        return list(handle_stop_sequences(self._options(request)["until"], eos=end))

    def _ending(self, request: Instance, config: Any) -> Ending:
        ends = config.eos_token_id
        # A later think_end_token would drop all that seemed settled.
        is_settled = (
            None if self.think_end_token is not None else getattr(request, "is_settled", None)
        )
        ends = [] if ends is None else [ends] if isinstance(ends, int) else list(ends)
        return Ending(self.tok_decode, ends, self._stops(request), is_settled)

    def _reply_text(self, tokens: list[int], stops: list[str]) -> Any:
        """As `hf` makes it."""
        end = self.think_end_token
        if not isinstance(end, int):
            return postprocess_generated_text(self.tok_decode(tokens), stops, end)
        # As text with a marker, so that a task can see whether the token was reached.
        start = len(tokens) - tokens[::-1].index(end) if end in tokens else 0
        text = _END_MARKER * bool(start) + self.tok_decode(tokens[start:])
        return postprocess_generated_text(text, stops, _END_MARKER)

    def _decoding_obstacle(self, options: dict[str, Any]) -> str | None:
        config = copy.copy(self.model.generation_config)
        vars(config).update(normalize_gen_kwargs(options))
        if config.get_generation_mode() != "greedy_search":
            return "sampling or another decoding method than greedy"
        for name in ("stop_strings", "max_time", "guidance_scale"):
            if getattr(config, name, None):
                return f"the generation setting {name}"
        return "a quantized cache" if config.cache_implementation == "quantized" else None

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning(message)
