"""`seekqa run`: lm-eval's own command line, with the pack preset.

lm-eval has no flag or plugin hook for any of this, so its names are swapped while it runs.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import lm_eval.models  # must come before any registration, or the built-in backends vanish
import lm_eval.tasks
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.registry import model_registry
from lm_eval.config.evaluate_config import EvaluatorConfig
from lm_eval.models.utils import Collator
from lm_eval.tasks import TaskManager

from .. import tasks_path

_BUILTIN_QASPER = Path(lm_eval.tasks.__file__).parent / "qasper"


def run(arguments: Sequence[str]) -> None:
    if "hf-fast" not in model_registry:  # by name, so that other backends need no torch
        model_registry.register("hf-fast", target="seekqa.harness.fast:FastHFLM")
    stock_process_tasks = EvaluatorConfig.process_tasks

    with ExitStack() as swaps:

        def process_tasks(config: EvaluatorConfig, *args: Any, **kwargs: Any) -> TaskManager:
            if "completions" in config.model:
                swaps.enter_context(patch("lm_eval.models.api_models.Collator", _PrefixCollator))
            with patch("lm_eval.tasks.TaskManager", partial(_task_manager, config.tasks)):
                return stock_process_tasks(config, *args, **kwargs)

        swaps.enter_context(patch.object(EvaluatorConfig, "process_tasks", process_tasks))
        swaps.enter_context(patch.object(sys, "argv", ["seekqa", "run", *arguments]))
        cli_evaluate()


def _task_manager(tasks: str | list[str], include_path: str | None, **options: Any) -> TaskManager:
    """Index lm-eval's thousands of tasks only if something but the pack's own is asked for."""
    paths = [tasks_path()]
    if include_path and Path(include_path).resolve() != paths[0]:
        paths.append(Path(include_path))
    requested = (tasks if isinstance(tasks, str) else ",".join(tasks)).split(",")
    own = TaskManager(include_path=paths[0], include_defaults=False).all_tasks
    if set(requested) <= set(own):
        return TaskManager(
            include_path=[_BUILTIN_QASPER, *paths], include_defaults=False, **options
        )
    return TaskManager(include_path=paths, **options)


class _PrefixCollator(Collator):
    """API backends send the longest prompts first, which scatters each dialogue's turns.

    In alphabetical order, prompts that share a prefix arrive together and hit the server's cache.
    """

    def __init__(self, requests: list[Any], sort_fn: Any, **options: Any) -> None:
        if options.get("group_by") == "gen_kwargs":  # generation, not log-likelihoods
            sort_fn = self._prompt_text
        super().__init__(requests, sort_fn=sort_fn, **options)

    @staticmethod
    def _prompt_text(request: tuple[Any, ...]) -> str:
        return str(request[0])
