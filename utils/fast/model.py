"""`--model hf-fast`: lm-eval's `hf` backend, without the work that cannot change a score."""

import copy
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from accelerate.utils.memory import clear_device_cache
from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models import utils as lm_utils
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm
from transformers import LogitsProcessorList

from ..messages import SeekqaError, log
from ..records.setup import positive
from . import support
from .attention import attending_in_lanes
from .decoder import Decoder
from .endings import EndFinishedRows, Ending
from .internals import GenerateOptions, prepared_generation
from .lanes import Row
from .memory import BatchLimit, is_out_of_memory, tokens_that_fit
from .padding_probe import padding_obstacle

Record = Callable[[int, str], None]  # takes a request's number and its reply


@register_model("hf-fast")
class FastHFLM(GenerateOptions, HFLM):
    is_hf_fast = True  # for the tasks, which cannot import this module without torch

    def __init__(
        self,
        *args: Any,
        batch_size: int | str = "auto",
        max_batch_tokens: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*args, batch_size=batch_size, **options)
        self._said: set[str] = set()
        self._support = support.examine(self.model, self.backend == "causal")
        shares = not self._support.sharing_obstacle
        self._decoder = Decoder(support.base_model(self.model)) if shares else None
        self._padding_was_tried_at = 0  # tokens
        if max_batch_tokens is None:
            max_batch_tokens = max(1, tokens_that_fit(self.device, self._support.token_bytes))
        self._batch_limit = BatchLimit(positive("max_batch_tokens", max_batch_tokens))

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        stock, own = {}, {}
        for number, request in enumerate(requests):
            if obstacle := self._decoding_obstacle(request.args[1]):
                rows = " at batch size 1" if self.batch_size == "auto" else ""
                self._say(f"hf-fast behaves as hf{rows}, because of {obstacle}.")
                stock[number] = request
            else:
                own[number] = request

        replies: dict[int, str] = {}
        if stock:  # in one call, for `hf`'s order and random draws
            with self.generating(1 if self.batch_size == "auto" else self.batch_size):
                generated = super().generate_until(list(stock.values()), disable_tqdm)
            replies.update(zip(stock, generated, strict=True))
        hidden = disable_tqdm or self.rank != 0 or not own
        with tqdm(desc="hf-fast", total=len(own), disable=hidden) as progress:

            def record(number: int, reply: str) -> None:
                replies[number] = reply
                progress.update()

            if own:
                (self._generate_in_lanes if self._decoder else self._generate_padded)(own, record)
        return [replies[number] for number in range(len(requests))]

    def _detect_batch_size(self, *args: Any, **options: Any) -> int:
        """For log-likelihoods. On a CPU the search takes minutes, and batches gain nothing."""
        if self.device.type == "cpu" or not self._decoder:
            return 1
        return int(super()._detect_batch_size(*args, **options))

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
            if show := getattr(self.cache_hook, "show_outputs", None):  # seekqa's tasks have one
                show([(len(row.prompt), row.reply)])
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
                lanes = decoder.plan(pending[: self._max_rows], self._batch_limit.tokens)
                size = sum(len(lane.rows) for lane in lanes)
                following = pending[size] if size < len(pending) else None
                work = partial(decoder.decode, lanes, following, self._batch_limit.tokens, finish)
                if not self._fits_in_memory(work, size, sum(lane.size for lane in lanes)):
                    decoder.forget(conversations=True)
                pending[:size] = [row for row in pending[:size] if row in numbers]

    def _generate_padded(self, requests: dict[int, Instance], record: Record) -> None:
        """`hf`'s own generation, stopped early, and in batches where padding changes nothing."""
        obstacle = self._support.sharing_obstacle
        self._say(f"hf-fast stops early but shares no prefix, because of {obstacle}.")
        groups, prompts = defaultdict(list), {}
        for number, request in requests.items():
            prompts[number] = self._prompt(request)
            # In these cases `hf` takes the length of a reply from the batch's longest prompt.
            by_length = ("max_length" in request.args[1]) == (self.backend == "causal")
            key = repr(request.args[1]), getattr(request, "is_settled", None)
            groups[key, by_length and len(prompts[number])].append(number)

        def generate(pending: list[int], size: int, reply: int) -> None:
            """Takes a batch off the start of `pending`."""
            if size > 1 and not self._may_pad(prompts[pending[-1]], prompts[pending[0]], reply):
                size = 1
            batch = [requests[number] for number in pending[:size]]
            ending = self._ending(batch[0], self.model.generation_config)
            processors = LogitsProcessorList([EndFinishedRows(ending)] if ending.end_tokens else [])
            with self.generating(size, logits_processor=processors):
                for text in HFLM.generate_until(self, batch, True):
                    record(pending.pop(0), text)

        for pending in groups.values():
            pending.sort(key=lambda number: (-len(prompts[number]), requests[number].args[0]))
            reply = self._options(requests[pending[0]])["max_gen_toks"]
            while pending:
                longest = len(prompts[pending[0]]) + reply
                size = min(len(pending), self._max_rows, self._batch_limit.tokens // longest) or 1
                self._fits_in_memory(partial(generate, pending, size, reply), size, size * longest)

    def _may_pad(self, shortest: list[int], longest: list[int], reply: int) -> bool:
        is_untried = len(longest) + reply > self._padding_was_tried_at
        if is_untried and not self._support.batching_obstacle:
            obstacle = padding_obstacle(self, shortest, longest, reply)
            self._padding_was_tried_at = len(longest) + reply
            self._support = self._support._replace(batching_obstacle=obstacle)
        if obstacle := self._support.batching_obstacle:
            if self.batch_size == "auto":
                self._say(f"hf-fast generates one row at a time, because of {obstacle}.")
                return False
            self._say(
                f"At --batch_size {self.batch_size}, replies may differ from those at size 1, "
                f"because of {obstacle}. Use auto or 1."
            )
        return True

    def _fits_in_memory(self, work: Callable[[], None], rows: int, tokens: int) -> bool:
        try:
            work()
            self._batch_limit.note_success()
            return True
        except (RuntimeError, MemoryError) as error:
            cannot_shrink = rows == 1 and self._batch_limit.tokens <= tokens
            if cannot_shrink or not is_out_of_memory(error):
                raise
        self._batch_limit.shrink(tokens)
        limit = self._batch_limit.tokens
        log.warning(f"hf-fast ran out of memory, and goes on with {limit} tokens a batch.")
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
        turn = getattr(request, "conversation", None), getattr(request, "goes_on", False)
        return Row(prompt, limit, self._ending(request, ending_config), processors or None, *turn)

    def _options(self, request: Instance) -> dict[str, Any]:
        return dict(lm_utils.normalize_gen_kwargs(request.args[1], self.max_gen_toks))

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
        return list(lm_utils.handle_stop_sequences(self._options(request)["until"], eos=end))

    def _ending(self, request: Instance, config: Any) -> Ending:
        ends = config.eos_token_id
        # A later think_end_token would drop all that seemed settled.
        is_settled = getattr(request, "is_settled", None) if self.think_end_token is None else None
        ends = [] if ends is None else [ends] if isinstance(ends, int) else list(ends)
        return Ending(self.tok_decode, ends, self._stops(request), is_settled)

    def _reply_text(self, tokens: list[int], stops: list[str]) -> Any:
        """As `hf` makes it."""
        end = self.think_end_token
        if not isinstance(end, int):
            return lm_utils.postprocess_generated_text(self.tok_decode(tokens), stops, end)
        start = len(tokens) - tokens[::-1].index(end) if end in tokens else 0
        return lm_utils.postprocess_generated_text(
            self.tok_decode(tokens[start:]).lstrip(), stops, None
        )

    def _decoding_obstacle(self, options: dict[str, Any]) -> str | None:
        config = copy.copy(self.model.generation_config)
        vars(config).update(lm_utils.normalize_gen_kwargs(options))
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
