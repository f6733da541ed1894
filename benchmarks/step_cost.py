"""Count the work in one decoding step that Python does, which on a GPU decides the speed."""

import logging
import time
from random import Random
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from torch.utils._python_dispatch import TorchDispatchMode

from seekqa.fast import decoder
from seekqa.fast.costs import ACCELERATOR
from seekqa.fast.drafts import as_characters, draft
from seekqa.fast.model import FastHFLM

ROWS, LAYERS = 64, 30


class Operations(TorchDispatchMode):  # type: ignore[no-untyped-call]
    count = 0

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return function(*args, **kwargs or {})


def draft_milliseconds(prompt_tokens: int) -> float:
    random, times = Random(0), []
    weights = [1 / rank for rank in range(1, 50_001)]  # Zipf's law, as in text
    rows = [random.choices(range(50_000), weights, k=prompt_tokens + 20) for _ in range(ROWS)]
    prompts = [as_characters(row[:-20]) for row in rows]
    for _ in range(20):
        start = time.perf_counter()
        for prompt, row in zip(prompts, rows, strict=True):
            draft(prompt + as_characters(row[-20:]), 5)
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def operations_per_step(backend: Any, prompts: list[str]) -> float:
    """From the difference between a short and a long reply, so that reading does not count."""
    totals: list[int] = []
    for length in (2, 6):
        options: dict[str, Any] = {"until": [], "max_gen_toks": length}
        with Operations() as operations, patch.object(decoder, "draft", lambda *_: []):  # type: ignore[no-untyped-call]
            backend.generate_until(
                [Instance("generate_until", {}, (prompt, options), 0) for prompt in prompts], True
            )
        totals.append(operations.count)
    return (totals[1] - totals[0]) / 4


def main() -> None:
    logging.disable(logging.WARNING)
    for size in (1000, 8000):
        print(f"drafts for {ROWS} rows of {size} tokens: {draft_milliseconds(size):.2f} ms")
    torch.manual_seed(0)
    shape = {"hidden_size": 48, "intermediate_size": 48, "num_attention_heads": 6}
    config = transformers.LlamaConfig(
        **shape, num_key_value_heads=2, num_hidden_layers=LAYERS, vocab_size=384, eos_token_id=None
    )
    model, random = transformers.AutoModelForCausalLM.from_config(config).eval(), Random(0)
    options = {"tokenizer": transformers.ByT5Tokenizer(), "backend": "causal", "batch_size": ROWS}
    for label, low, high in (
        ("similar lengths", 60, 80),
        ("lengths of 1 to 2", 60, 120),
        ("lengths of 1 to 4", 40, 160),
    ):
        prompts = [
            "".join(random.choices("abcdefgh", k=random.randint(low, high))) for _ in range(ROWS)
        ]
        fast = FastHFLM(model, **options)
        fast._decoder._costs = ACCELERATOR
        ours, theirs = (
            operations_per_step(backend, prompts) for backend in (fast, HFLM(model, **options))
        )
        print(
            f"tensor operations for each step, {label}: {ours / theirs:.2f} times hf's {theirs:.0f}"
        )


if __name__ == "__main__":
    main()
