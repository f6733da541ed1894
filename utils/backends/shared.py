"""What the backends of one command's tasks have in common."""

from dataclasses import dataclass, field

from ..messages import log
from .model_args import HubLoader
from .servers.kinds.kind import Stated
from .servers.sending import Sender


@dataclass
class SharedByTasks:
    """Each task has its own backend object, since its settings may differ. They share this one."""

    hub: HubLoader = field(default_factory=HubLoader)
    warnings: set[str] = field(default_factory=set)
    # For a local model: the words for any weights that were not loaded.
    problem_of_weights: str | None = None
    # For a server. The first task that needs either of these makes it.
    sender: Sender | None = None
    stated: Stated | None = None
    learned_window: int | None = None  # as the server has named it, in refusing a longer prompt

    def warn_once(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.add(message)
            log.warning(message)
