"""`seekqa.evaluate`: a run from Python, of a model that is being trained or of a function."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy
from lm_eval import simple_evaluate

from ..adapter.callers import refuse_unknown_options
from ..adapter.function import Function
from ..adapter.saving import Results, Saver, folder_of, git_silenced, require_writable
from ..records.setting import positive
from ..records.setup import NAMES_BY_KEY, OWN_PREFIX
from ..records.tokenizer import Tokenizer
from .loading import task_manager

_CONCURRENCY = 8  # questions that an `async` function is asked at a time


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

    `model` is a transformers model, one of lm-eval's, or a function that answers one question.
    `options` are seekqa's settings, such as `step`, and arguments of lm-eval's `simple_evaluate`.
    With a function, they may also be `concurrency` and `resume`.
    """
    task_names = tasks.split(",") if isinstance(tasks, str) else list(tasks)
    task_names = [name.strip() for name in task_names]
    settings = _take_settings(options)
    for name in ("model_args", "gen_kwargs"):  # Saving hides the keys in them.
        options[name] = deepcopy(options.get(name))
    require_writable(folder_of(Path(output_path)), "output_path")
    saver = Saver(output_path=str(output_path))

    network = getattr(model, "_model", model)  # lm-eval's `hf` wraps one.
    with _in_eval_mode(network), _keeping_random_state(), git_silenced():
        if _is_network(model):
            from .live_model import as_hf_fast  # It needs torch, which a function does not.

            model = as_hf_fast(model, tokenizer, options)
        elif tokenizer is not None:
            settings["tokenizer"] = getattr(tokenizer, "name_or_path", tokenizer)
        if callable(model):
            concurrency = positive("concurrency", options.pop("concurrency", _CONCURRENCY))
            model = Function(model, concurrency, resumes=options.pop("resume", False))
        refuse_unknown_options(options)
        manager = task_manager(task_names, include_path, metadata=settings)
        results = simple_evaluate(
            model, tasks=task_names, task_manager=manager, evaluation_tracker=saver, **options
        )
    if results is None:  # on any rank but the first
        return {}
    _save(results, saver)
    return {task: _by_metric(figures) for task, figures in results["results"].items()}


def _take_settings(options: dict[str, Any]) -> dict[str, object]:
    """Take the pack's settings out of `options`, and return them in a form that JSON can hold."""
    settings: dict[str, object] = {}
    for key in list(options):
        if key in NAMES_BY_KEY or key.startswith(OWN_PREFIX):
            value = options.pop(key)
            settings[key] = str(value) if isinstance(value, Path) else value
    return settings


def _is_network(model: object) -> bool:
    """Whether it is one of torch's modules. Those can be called too, as a function can."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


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
def _in_eval_mode(network: Any) -> Iterator[None]:
    """Afterwards each module has its own mode again, which may not be that of the whole model."""
    modules = network.modules() if _is_network(network) else []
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
    with ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(numpy.random.set_state, numpy.random.get_state())
        torch = sys.modules.get("torch")
        if torch is not None:
            restoring.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        yield
