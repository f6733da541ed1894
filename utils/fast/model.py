"""`--model hf-fast`: lm-eval's `hf` backend, without the work that cannot change a score.

A request goes one of three ways. One that is not plain greedy decoding is left to `hf`. The others
go into lanes, our own caches in which prompts that start alike share that start. If the model does
not allow that, they go into padded batches.
"""

from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.registry import register_model
from lm_eval.models.huggingface import HFLM
from tqdm import tqdm

from ..adapter.hf_loading import construct_as_saved
from ..records.setting import positive
from .decoder import Decoder
from .internals import GenerateOptions
from .lane_generation import LaneGeneration
from .memory import BatchLimit, tokens_that_fit
from .notices import Notices
from .padded_generation import PaddedGeneration
from .padding_probe import PaddingProbe
from .request_reader import ReplySink, RequestReader
from .support import base_model, examine

_DEFAULT_MAX_ROWS = 64  # prompts in a batch, with batch_size=auto and no max_batch_size


@register_model("hf-fast")
class FastHFLM(GenerateOptions, HFLM):
    """It takes `hf`'s arguments, and `max_batch_tokens`, which by default follows free memory."""

    is_hf_fast = True  # for the tasks, which cannot import this module without torch

    def __init__(
        self,
        pretrained: object,
        *args: Any,
        batch_size: int | str = "auto",
        max_batch_tokens: int | None = None,
        **options: Any,
    ) -> None:
        construct_as_saved(
            self, super().__init__, pretrained, *args, batch_size=batch_size, **options
        )
        self._notices = Notices()
        self._support = examine(self.model, is_causal=self.backend == "causal")
        self._padding = PaddingProbe(self._support.batching_obstacle)
        self._decoder: Decoder | None = None  # None for a model that cannot run in lanes
        if not self._support.sharing_obstacle:
            self._decoder = Decoder(base_model(self.model))
        if max_batch_tokens is None:
            max_batch_tokens = max(1, tokens_that_fit(self.device, self._support.token_bytes))
        self._batch_limit = BatchLimit(positive("max_batch_tokens", max_batch_tokens))

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        """Return the reply to each request. lm-eval calls this."""
        reader = RequestReader(self)
        for_hf = {}
        greedy = {}
        for index, request in enumerate(requests):
            obstacle = reader.decoding_obstacle(request)
            if obstacle:
                at_size = " at batch size 1" if self.batch_size == "auto" else ""
                self._notices.warn_once(f"hf-fast behaves as hf{at_size}, because of {obstacle}.")
                for_hf[index] = request
            else:
                greedy[index] = request

        replies: dict[int, str] = {}
        if for_hf:
            replies |= self._generate_as_hf(for_hf, disable_tqdm)
        if greedy:
            replies |= self._generate_greedy(greedy, disable_tqdm)
        return [replies[index] for index in range(len(requests))]

    def _generate_as_hf(self, requests: dict[int, Instance], disable_tqdm: bool) -> dict[int, str]:
        """Return `hf`'s replies by index. One call keeps its order, and so its random draws."""
        batch_size = 1 if self.batch_size == "auto" else self.batch_size
        with self.generating(batch_size):
            texts = super().generate_until(list(requests.values()), disable_tqdm)
        return dict(zip(requests, texts, strict=True))

    def _generate_greedy(self, requests: dict[int, Instance], disable_tqdm: bool) -> dict[int, str]:
        """Return the replies by index, from the fastest way that the model allows."""
        replies = {}
        hides_progress = disable_tqdm or self.rank != 0
        with tqdm(desc="hf-fast", total=len(requests), disable=hides_progress) as progress:

            def deliver(index: int, text: str) -> None:
                replies[index] = text
                progress.update()

            if self._decoder is None:
                self._generate_padded(requests, deliver)
            else:
                generation = LaneGeneration(self, requests, deliver)
                generation.run(self._decoder, self._batch_limit, self._max_rows)
        return replies

    def _generate_padded(self, requests: dict[int, Instance], deliver: ReplySink) -> None:
        obstacle = self._support.sharing_obstacle
        self._notices.warn_once(f"hf-fast stops early but shares no prefix, because of {obstacle}.")
        generation = PaddedGeneration(
            lm=self,
            limit=self._batch_limit,
            max_rows=self._max_rows,
            padding=self._padding,
            notices=self._notices,
            deliver=deliver,
        )
        generation.run(requests)

    @property
    def _max_rows(self) -> int:
        """The most prompts in one batch."""
        if self.batch_size == "auto":
            return int(self.max_batch_size or _DEFAULT_MAX_ROWS)
        return int(self.batch_size)

    def _detect_batch_size(self, *args: Any, **options: Any) -> int:
        """Return the batch size for log-likelihoods, which `hf` asks for with batch_size=auto.

        On a CPU, `hf`'s search for it takes minutes, and batches gain nothing. A model that cannot
        run in lanes gets 1 too, since it may not give the same results in a batch.
        """
        if self.device.type == "cpu" or self._decoder is None:
            return 1
        return int(super()._detect_batch_size(*args, **options))
