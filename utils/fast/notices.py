"""Tell the user what `hf-fast` cannot do for a model, without repeating it for every batch."""

from ..messages import log


class Notices:
    """The warnings that one backend has given."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def warn_once(self, message: str) -> None:
        if message not in self._given:
            self._given.add(message)
            log.warning(message)
