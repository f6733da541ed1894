"""Load tasks by name: the members of a family, or one task outside any run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lm_eval.api.group import Group
from lm_eval.tasks import TaskManager

from .. import tasks_path
from ..backends.internals import loading_task_manager
from ..data.files import full_path
from ..messages import SeekqaError
from ..records.setting import OWN_NAMES
from ..records.setup import NAMES_BY_KEY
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
    paths = [tasks_path()]
    if include_path and (own := full_path(include_path).resolve()) != paths[0]:
        if not own.is_dir():
            raise SeekqaError(f"--include_path {include_path} is not a folder.")
        paths.append(own)
    manager = TaskManager(include_path=paths, include_defaults=False, metadata=metadata)
    names = [key for key in manager.all_subtasks if "members" not in manager.task_index[key].cfg]
    task = manager.load([name])["tasks"][name] if name in names else None
    if not isinstance(task, SeekqaTask):
        raise SeekqaError(
            f"--task {name} is not one of the pack's. Use one of: {', '.join(names)}; or give your "
            "variant's folder as --include_path."
        )
    return task
