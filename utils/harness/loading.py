"""Load the tasks: for `seekqa run`, as the members of a family, or one outside any run."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import lm_eval.models  # must come before any registration, or the built-in backends vanish
import lm_eval.tasks
from lm_eval.api.group import Group
from lm_eval.api.registry import model_registry
from lm_eval.tasks import TaskManager

from .. import tasks_path
from ..adapter.internals import loading_task_manager, preset_command_line
from ..adapter.saving import Saver, folder_of
from ..data.files import full_path
from ..messages import SeekqaError
from ..records.credentials import Secrets
from ..records.setup import NAMES_BY_KEY, OWN_NAMES
from .task import SeekqaTask


class Family(Group, list[Any]):
    """lm-eval unpacks a list, as it does a tag's tasks. Inside a user's group it needs a Group."""

    def __init__(self, config: dict[str, Any]) -> None:
        Group.__init__(self, name=config["task"])
        # The user's manager knows of any YAML that overrides a member.
        manager = loading_task_manager()
        # Any other key comes from a user's group that lists the family, and is for the members.
        overrides = {key: config[key] for key in config.keys() - {"task", "class", "members"}}
        if overrides["metadata"].keys() <= {"config_source", *(manager.metadata or {})}:
            del overrides["metadata"]
        members = [overrides | {"task": name} for name in config["members"]]
        for task in manager.load([{"group": self.name, "task": members}])["tasks"].values():
            task.is_in_family = True
            self.add(task)


def load_task(
    name: str, settings: Mapping[str, Any], include_path: str | Path | None
) -> SeekqaTask:
    """A setting of None is left at its default."""
    known = [*NAMES_BY_KEY, "tokenizer"]
    for key in settings:
        if key not in known and not key.startswith("user_"):
            raise SeekqaError(f"{key} is not a setting. Use: {', '.join(known)}. {OWN_NAMES}")
    metadata = {key: value for key, value in settings.items() if value is not None}
    paths = _folders(include_path)
    manager = TaskManager(include_path=paths, include_defaults=False, metadata=metadata)
    names = [key for key in manager.all_subtasks if "members" not in manager.task_index[key].cfg]
    task = manager.load([name])["tasks"][name] if name in names else None
    if not isinstance(task, SeekqaTask):
        raise SeekqaError(
            f"--task {name} is not one of the pack's. Use one of: {', '.join(names)}; or give your "
            "variant's folder as --include_path."
        )
    return task


_BUILTIN_QASPER = Path(lm_eval.tasks.__file__).parent / "qasper"


def run(arguments: Sequence[str]) -> None:
    """`seekqa run`: lm-eval's own command line, with the pack preset."""
    from lm_eval.__main__ import cli_evaluate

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
    folder = folder_of(Path(config.output_path))  # a run is saved at its end, so try that now
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SeekqaError(
            f"Cannot write into {folder} ({error.strerror}). Give another --output_path."
        ) from None


def task_manager(tasks: str | list[str], include_path: Any, **options: Any) -> TaskManager:
    """Index lm-eval's thousands of tasks only if something but the included is asked for."""
    paths = _folders(include_path)
    requested = (tasks if isinstance(tasks, str) else ",".join(tasks)).split(",")
    small = partial(TaskManager, include_defaults=False)
    own = small(include_path=paths)
    # A user's group may list any of lm-eval's tasks.
    packs_groups = small(include_path=paths[0]).all_groups
    if set(requested) <= {*own.all_subtasks, *own.all_tags, *packs_groups}:
        return small(include_path=[_BUILTIN_QASPER, *paths], **options)
    return TaskManager(include_path=paths, **options)


def _folders(include_path: str | Path | None) -> list[Path]:
    own = full_path(include_path or tasks_path()).resolve()
    if not own.is_dir():
        raise SeekqaError(f"--include_path {include_path} is not a folder.")
    return list(dict.fromkeys([tasks_path(), own]))
