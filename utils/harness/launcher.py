"""`seekqa run`: lm-eval's own command line, with the pack preset."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import lm_eval.models  # must come before any registration, or the built-in backends vanish
import lm_eval.tasks
from lm_eval.__main__ import cli_evaluate
from lm_eval.api.registry import model_registry
from lm_eval.tasks import TaskManager

from .. import tasks_path
from ..backends.internals import preset_command_line
from ..messages import SeekqaError
from ..records.credentials import Secrets
from .saving import Saver, folder_of

_BUILTIN_QASPER = Path(lm_eval.tasks.__file__).parent / "qasper"


def run(arguments: Sequence[str]) -> None:
    if "hf-fast" not in model_registry:  # by name, so that other backends need no torch
        model_registry.register("hf-fast", target="seekqa.fast.model:FastHFLM")
    with preset_command_line(["seekqa", "run", *arguments], _configure, task_manager, Saver):
        cli_evaluate()


def _configure(config: Any, has_batch_size: bool) -> None:
    # lm-eval logs the model args before any task is there to hide a key in them.
    Secrets(config.model_args or {}).hide_in_logs()
    if config.model == "hf-fast" and not has_batch_size:
        config.batch_size = "auto"
    config.log_samples = True  # every other command needs them
    folder = folder_of(config.output_path)  # a run is saved only at its end, so try that now
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SeekqaError(
            f"Cannot write into {folder} ({error.strerror}). Give another --output_path."
        ) from None


def task_manager(tasks: str | list[str], include_path: str | None, **options: Any) -> TaskManager:
    """Index lm-eval's thousands of tasks only if something but the included is asked for."""
    paths = [tasks_path()]
    if include_path and Path(include_path).resolve() != paths[0]:
        paths.append(Path(include_path))
    requested = (tasks if isinstance(tasks, str) else ",".join(tasks)).split(",")
    small = partial(TaskManager, include_defaults=False)
    own = small(include_path=paths)
    # A user's group may list any of lm-eval's tasks.
    packs_groups = small(include_path=paths[0]).all_groups
    if set(requested) <= {*own.all_subtasks, *own.all_tags, *packs_groups}:
        return small(include_path=[_BUILTIN_QASPER, *paths], **options)
    return TaskManager(include_path=paths, **options)
