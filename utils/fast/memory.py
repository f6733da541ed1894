"""Keep batches within the device's memory."""

import torch
from accelerate.utils.memory import should_reduce_batch_size

_CPU_BYTES = 2**31
_SHARE_OF_FREE_MEMORY = 0.6  # the rest is for activations


class BatchLimit:
    """It halves when memory runs out, and grows back once batches have gone well for a while."""

    def __init__(self, tokens: int) -> None:
        self.tokens = self._most = tokens
        self._patience = self._waited = 1

    def shrink(self, failed_tokens: int) -> None:
        self.tokens = min(self.tokens, failed_tokens) // 2
        self._patience, self._waited = 2 * self._patience, 0  # so that failures grow rare

    def note_success(self) -> None:
        self._waited += 1
        if self._waited >= self._patience:
            self.tokens, self._waited = min(self._most, 2 * self.tokens + 1), 0


def is_out_of_memory(error: Exception) -> bool:
    is_named_so = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_named_so or bool(should_reduce_batch_size(error))


def tokens_that_fit(device: torch.device, token_bytes: int) -> int:
    if device.type != "cuda":
        return _CPU_BYTES // token_bytes
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_SHARE_OF_FREE_MEMORY * (torch.cuda.mem_get_info(device)[0] + unused)) // token_bytes
