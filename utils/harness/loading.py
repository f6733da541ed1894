"""Find and load tasks, without indexing the thousands that lm-eval brings."""

from collections.abc import Mapping
from pathlib import Path

import lm_eval.tasks
from lm_eval.tasks import TaskManager

from .. import tasks_path
from ..data.files import full_path
from ..messages import SeekqaError
from ..records.setup import NAMES_BY_KEY, OWN_NAMES, OWN_PREFIX
from .task import SeekqaTask

_LM_EVALS_QASPER = Path(lm_eval.tasks.__file__).parent / "qasper"


def load_task(
    name: str, settings: Mapping[str, object], include_path: str | Path | None
) -> SeekqaTask:
    """One task, for use outside a run. A setting of None is left at its default."""
    known = [*NAMES_BY_KEY, "tokenizer"]
    for key in settings:
        if key not in known and not key.startswith(OWN_PREFIX):
            raise SeekqaError(f"{key} is not a setting. Use: {', '.join(known)}. {OWN_NAMES}")
    metadata = {key: value for key, value in settings.items() if value is not None}
    manager = _manager_of(_folders(include_path), metadata=metadata)
    # lm-eval lists a family as a task.
    names = [task for task in manager.all_subtasks if "members" not in manager.task_index[task].cfg]
    if name in names:
        task = manager.load([name])["tasks"][name]
        if isinstance(task, SeekqaTask):
            return task
    raise SeekqaError(
        f"--task {name} is not one of the pack's. Use one of: {', '.join(names)}; or give your "
        "variant's folder as --include_path."
    )


def task_manager(
    tasks: str | list[str], include_path: str | Path | None, **options: object
) -> TaskManager:
    """A manager that can load these tasks. `options` are other arguments of `TaskManager`.

    To index lm-eval's own tasks takes seconds, so that is done only if one may be needed.
    """
    folders = _folders(include_path)
    listed = tasks if isinstance(tasks, str) else ",".join(tasks)
    included = _manager_of(folders)
    # Only the pack's groups count, since a user's group may list any of lm-eval's tasks.
    packs_groups = _manager_of([tasks_path()]).all_groups
    if set(listed.split(",")) <= {*included.all_subtasks, *included.all_tags, *packs_groups}:
        return _manager_of([_LM_EVALS_QASPER, *folders], **options)
    return TaskManager(include_path=folders, **options)


def _manager_of(folders: list[Path], **options: object) -> TaskManager:
    return TaskManager(include_path=folders, include_defaults=False, **options)


def _folders(include_path: str | Path | None) -> list[Path]:
    """The pack's folder of tasks, and then the user's, whose YAMLs may replace the pack's."""
    users_folder = full_path(include_path or tasks_path()).resolve()
    if not users_folder.is_dir():
        raise SeekqaError(f"--include_path {include_path} is not a folder.")
    return list(dict.fromkeys([tasks_path(), users_folder]))
