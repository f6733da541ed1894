"""`qaspercut_family` and `quac_family`: several tasks under one name, which no variant joins."""

from typing import Any

from lm_eval.api.group import Group

from ..internals import loading_task_manager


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
            self.add(task)
