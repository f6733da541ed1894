"""`seekqa.evaluate`: a run from inside a training loop."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy
import torch
from lm_eval import simple_evaluate
from lm_eval.utils import sanitize_model_name

from ..adapter.saving import Saver
from ..fast.model import FastHFLM
from ..records.setup import NAMES_BY_KEY
from .loading import task_manager

_OF_THE_MODEL = ("max_length", "think_end_token", "enable_thinking", "add_bos_token", "batch_size")


def evaluate(
    model: Any,
    tokenizer: Any = None,
    tasks: str | Sequence[str] = "quac",
    *,
    output_path: str | Path = "runs",
    include_path: str | Path | None = None,
    **options: Any,
) -> dict[str, dict[str, Any]]:
    """Save a run, and return each task's scores by metric.

    `model` is a transformers model or one of lm-eval's. `options` are seekqa's settings, such as
    `step`, and arguments of lm-eval's `simple_evaluate`.
    """
    names = tasks.split(",") if isinstance(tasks, str) else list(tasks)
    own = [key for key in options if key in NAMES_BY_KEY or key.startswith("user_")]
    settings = {key: options.pop(key) for key in own}
    settings |= {key: str(value) for key, value in settings.items() if isinstance(value, Path)}
    saver = Saver(output_path=str(output_path))
    with _left_as_found(getattr(model, "_model", model)):
        if isinstance(model, torch.nn.Module):
            arguments = {key: options.pop(key) for key in _OF_THE_MODEL if key in options}
            arguments["tokenizer"] = deepcopy(tokenizer)  # `hf` gives it a padding token
            model = FastHFLM(getattr(model, "module", model), **arguments)
        elif tokenizer is not None:
            settings["tokenizer"] = getattr(tokenizer, "name_or_path", tokenizer)
        options |= {"model_args": deepcopy(options.get("model_args"))}  # saving hides their keys
        manager = task_manager(names, include_path, metadata=settings)
        results = simple_evaluate(
            model, tasks=names, task_manager=manager, evaluation_tracker=saver, **options
        )
    if results is None:  # on any rank but the first
        return {}
    name = next(iter(results["configs"].values()))["metadata"].get("model") or "model"
    saver.general_config_tracker.model_name_sanitized = sanitize_model_name(name)
    saver.save_results_aggregated(results, results.pop("samples", None))
    return {
        task: {key.partition(",")[0]: value for key, value in reversed(row.items()) if "," in key}
        for task, row in results["results"].items()
    }


@contextmanager
def _left_as_found(model: Any) -> Iterator[None]:
    """lm-eval seeds every global generator, and `hf` puts its model into eval mode."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    modes = {module: module.training for module in modules}
    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    for module in modes:
        module.training = False
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
        for module, mode in modes.items():
            module.training = mode
