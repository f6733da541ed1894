"""Keep batches within the device's memory."""

from collections.abc import Callable

import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from ..messages import log

_BYTES_WITHOUT_CUDA = 2**31  # only CUDA says how much is free
_SHARE_OF_FREE_MEMORY = 0.6  # the rest is for activations


class BatchLimit:
    """The most tokens that a batch may hold, as `tokens`.

    It halves when memory runs out, and doubles back once enough batches have gone well. Each
    failure doubles how many that takes, so that failures grow rare.
    """

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self._ceiling = tokens
        self._successes = 0
        self._successes_to_grow = 1

    def attempt(self, run_batch: Callable[[], None], prompts: int, tokens: int) -> bool:
        """Run a batch of so many prompts and tokens, and return whether it fitted into memory.

        If it did not, the limit is lowered, and the caller should plan a smaller batch. The error
        is raised only when a single prompt fails that fills the limit by itself.
        """
        try:
            run_batch()
        except (RuntimeError, MemoryError) as error:
            cannot_shrink = prompts == 1 and self.tokens <= tokens
            if cannot_shrink or not is_out_of_memory(error):
                raise
        else:
            self.note_success()
            return True

        # This stands outside the `except`, whose traceback would keep the batch's tensors alive.
        self.shrink(tokens)
        log.warning(f"hf-fast ran out of memory, and goes on with {self.tokens} tokens a batch.")
        clear_device_cache(garbage_collection=True)
        return False

    def shrink(self, failed_tokens: int) -> None:
        """Lower the limit after a batch of `failed_tokens` ran out of memory."""
        self.tokens = min(self.tokens, failed_tokens) // 2
        self._successes = 0
        self._successes_to_grow *= 2

    def note_success(self) -> None:
        """Count a batch that fitted, and raise the limit if enough have."""
        self._successes += 1
        if self._successes >= self._successes_to_grow:
            # The 1 lets a limit that has fallen to 0 grow again.
            self.tokens = min(self._ceiling, 2 * self.tokens + 1)
            self._successes = 0


def is_out_of_memory(error: Exception) -> bool:
    """Whether the error means that memory ran out. accelerate knows those that only say so."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return bool(should_reduce_batch_size(error))


def tokens_that_fit(device: torch.device, token_bytes: int) -> int:
    """Return how many tokens a batch can hold on the device, if each takes `token_bytes`."""
    if device.type != "cuda":
        return _BYTES_WITHOUT_CUDA // token_bytes
    # The driver counts all that torch has reserved as taken, even what torch does not use now.
    reserved_but_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free, _ = torch.cuda.mem_get_info(device)
    usable = int(_SHARE_OF_FREE_MEMORY * (free + reserved_but_unused))
    return usable // token_bytes
