"""Keep each reply as it arrives, under a key that names the weights that made it.

The replies go into the database of `--use_cache`, or else into a journal of the unfinished run.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from ..records.hashing import short_hash
from ..records.reply import Reply
from ..records.request import Likelihood, Request, Result

# A result as plain JSON values, so that the database opens without seekqa.
Entry = dict[str, Any]


class Entries(Protocol):
    """A mapping that outlasts the process."""

    def get(self, key: str, /) -> Entry | None: ...

    def __setitem__(self, key: str, entry: Entry, /) -> None: ...


class Kept(NamedTuple):
    """A result from an earlier run."""

    result: Result
    faults: list[str]  # the names of those that may have spoiled it


class Store:
    """The results of one model: those of this run, and those that earlier runs have kept."""

    def __init__(self, entries: Entries | None, model: object) -> None:
        """Without `entries`, nothing outlasts the run.

        `model` is all that is known of the model.
        """
        self._entries = entries
        self._model_hash = short_hash(model, 16)
        self._fresh: dict[str, Result] = {}  # what this run has received, failures too
        self._faults: list[str] = []  # those that this run has found
        # Entries cannot be listed, and so not deleted. Only those of the latest era count instead.
        self._era_key = f"seekqa:{self._model_hash}:era"

    def key(self, request: Request, repeat: int) -> str:
        """lm-eval's own keys name no model, and its entries hold only text."""
        asked = request.row or request.arguments
        return f"seekqa:{self._model_hash}:{short_hash([asked, repeat], 32)}"

    def fresh(self, key: str) -> Result | None:
        """The result that this run has received for the key, as in its trial."""
        return self._fresh.get(key)

    def kept(self, key: str) -> Kept | None:
        """The result that an earlier run has received for the key."""
        entry = self._entry(key)
        if entry is None or entry.get("era") != self._era:
            return None
        faults = entry.get("faults", [])
        if "likelihood" in entry:
            return Kept(Likelihood(*entry["likelihood"]), faults)
        return Kept(Reply.restored(entry, entry["text"]), faults)

    def put(self, key: str, result: Result) -> None:
        """Note a result. A failed request is not kept, so that the next run asks it again."""
        is_new = self._fresh.get(key) != result
        self._fresh[key] = result
        if not is_new:
            return
        if isinstance(result, Likelihood):
            self._write(key, {"likelihood": list(result)})
        elif not result.error:
            self._write(key, {"text": result.text} | result.to_save())

    def spoil(self, keys: Iterable[str], fault: str) -> None:
        """Note that a fault may have spoiled these results, and all that are still to come.

        They stay, since a user who chooses to go on regardless should not pay for them again.
        """
        if fault not in self._faults:
            self._faults.append(fault)
        for key in keys:
            entry = self._entry(key)
            if entry is not None and entry.get("era") == self._era:
                self._write(key, entry)

    def drop_earlier_results(self) -> None:
        """From now on, only the results of this run count as kept."""
        if self._entries is not None:
            self._entries[self._era_key] = {"era": self._era + 1}
        received = self._fresh
        self._fresh = {}
        for key, result in received.items():
            self.put(key, result)

    @property
    def _era(self) -> int:
        """It is read each time, since another task's store may have begun a new one."""
        entry = self._entry(self._era_key)
        return entry["era"] if entry else 0

    def _entry(self, key: str) -> Entry | None:
        return None if self._entries is None else self._entries.get(key)

    def _write(self, key: str, entry: Entry) -> None:
        if self._entries is not None:
            faults = {*entry.get("faults", []), *self._faults}
            self._entries[key] = entry | {"faults": sorted(faults), "era": self._era}
