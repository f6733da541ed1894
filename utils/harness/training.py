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

from ..adapter.saving import Results, Saver
from ..fast.model import FastHFLM
from ..records.setup import NAMES_BY_KEY
from ..records.tokenizer import Tokenizer
from .loading import task_manager

_MODEL_ARGS = ("max_length", "think_end_token", "enable_thinking", "add_bos_token", "batch_size")


def evaluate(
    model: object,
    tokenizer: Tokenizer | str | None = None,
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
    task_names = tasks.split(",") if isinstance(tasks, str) else list(tasks)
    settings = _take_settings(options)
    for name in ("model_args", "gen_kwargs"):  # Saving hides the keys in them.
        options[name] = deepcopy(options.get(name))
    saver = Saver(output_path=str(output_path))

    network = getattr(model, "_model", model)  # lm-eval's `hf` wraps one.
    with _in_eval_mode(network), _keeping_random_state():
        if isinstance(model, torch.nn.Module):
            model = _as_hf_fast(model, tokenizer, options)
        elif tokenizer is not None:
            settings["tokenizer"] = getattr(tokenizer, "name_or_path", tokenizer)
        manager = task_manager(task_names, include_path, metadata=settings)
        results = simple_evaluate(
            model, tasks=task_names, task_manager=manager, evaluation_tracker=saver, **options
        )
    if results is None:  # on any rank but the first
        return {}
    _save(results, saver)
    return {task: _by_metric(figures) for task, figures in results["results"].items()}


def _take_settings(options: dict[str, Any]) -> dict[str, object]:
    """Take the pack's settings out of `options`, and return them."""
    settings: dict[str, object] = {}
    for key in list(options):
        if key in NAMES_BY_KEY or key.startswith("user_"):
            value = options.pop(key)
            settings[key] = (
                str(value) if isinstance(value, Path) else value
            )  # They are saved as JSON.
    return settings


def _as_hf_fast(
    network: torch.nn.Module, tokenizer: Tokenizer | str | None, options: dict[str, Any]
) -> FastHFLM:
    """Wrap a transformers model, and take the arguments for that out of `options`."""
    model_args = {key: options.pop(key) for key in _MODEL_ARGS if key in options}
    for inside_wrapper in ("_orig_mod", "module"):  # of torch.compile, and of parallel training
        network = getattr(network, inside_wrapper, network)
    own_tokenizer = deepcopy(tokenizer)  # `hf` gives it a padding token.
    return FastHFLM(network, tokenizer=own_tokenizer, **model_args)


def _save(results: Results, saver: Saver) -> None:
    first_task = next(iter(results["configs"].values()))
    saver.name_folder_after(first_task["metadata"].get("model") or "model")
    samples = results.pop("samples", None)
    saver.save_results_aggregated(results, samples)


def _by_metric(figures: dict[str, Any]) -> dict[str, Any]:
    """lm-eval's figures, which are named "metric,filter", by metric. The first filter's count."""
    by_metric: dict[str, Any] = {}
    for key, value in figures.items():
        metric, comma, _filter = key.partition(",")
        if comma:
            by_metric.setdefault(metric, value)
    return by_metric


@contextmanager
def _in_eval_mode(network: object) -> Iterator[None]:
    """Afterwards each module has its own mode again, which may not be that of the whole model."""
    modules = network.modules() if isinstance(network, torch.nn.Module) else []
    modes = {module: module.training for module in modules}
    for module in modes:
        module.training = False
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    """lm-eval seeds every global generator, which would change the rest of the training."""
    python_state = random.getstate()
    numpy_state = numpy.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
