"""A family of tasks, which runs as a tag would.

It is no tag, because every YAML that includes a task would inherit that, and so join the family.
"""

from lm_eval.api.group import Group

from ..adapter.callers import loading_task_manager
from .yaml_files import Config, without_keys


class Family(Group, list[object]):
    """The tasks that a YAML lists under `members`.

    As a list, lm-eval unpacks it as it does a tag's tasks. Inside a user's group it must be a
    Group.
    """

    def __init__(self, config: Config) -> None:
        Group.__init__(self, name=config["task"])
        manager = (
            loading_task_manager()
        )  # The user's manager knows any YAML that replaces a member.

        # Any other key comes from a user's group that lists the family, and is for the members.
        overrides = without_keys(config, {"task", "class", "members"})
        # So is the metadata, if it has more than the manager gives to every task anyway.
        usual_metadata = {"config_source", *(manager.metadata or {})}
        if overrides["metadata"].keys() <= usual_metadata:
            del overrides["metadata"]

        members = [overrides | {"task": name} for name in config["members"]]
        loaded = manager.load([{"group": self.name, "task": members}])
        for task in loaded["tasks"].values():
            task.is_in_family = True
            self.add(task)
