"""`seekqa run`: lm-eval's own command line, with the pack preset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lm_eval.models  # must come before any registration, or the built-in backends vanish
import lm_eval.tasks
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.registry import model_registry
from lm_eval.models.utils import Collator
from lm_eval.tasks import TaskManager

from .. import tasks_path
from .internals import preset_command_line

_BUILTIN_QASPER = Path(lm_eval.tasks.__file__).parent / "qasper"


def run(arguments: Sequence[str]) -> None:
    if "hf-fast" not in model_registry:  # by name, so that other backends need no torch
        model_registry.register("hf-fast", target="seekqa.fast.model:FastHFLM")
    with preset_command_line(["seekqa", "run", *arguments], _task_manager, _PrefixCollator):
        cli_evaluate()


def _task_manager(tasks: str | list[str], include_path: str | None, **options: Any) -> TaskManager:
    """Index lm-eval's thousands of tasks only if something but the included is asked for."""
    paths = [tasks_path()]
    if include_path and Path(include_path).resolve() != paths[0]:
        paths.append(Path(include_path))
    requested = (tasks if isinstance(tasks, str) else ",".join(tasks)).split(",")
    own = TaskManager(include_path=paths, include_defaults=False)
    # A user's group may list any of lm-eval's tasks.
    packs_groups = TaskManager(include_path=paths[0], include_defaults=False).all_groups
    if set(requested) <= {*own.all_subtasks, *own.all_tags, *packs_groups}:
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
