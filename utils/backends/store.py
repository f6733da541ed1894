"""Keep each reply as it arrives, under a key that names the weights that made it.

The replies go into the database of `--use_cache`, or else into a file of the unfinished run.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ..messages import SeekqaError
from ..records.hashing import digest
from ..records.reply import Reply


class Journal:
    """Entries that outlive a kill. Each change is one line, so at worst the last is torn."""

    def __init__(self, run: str, rank: int) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._run, self._path = run, cache / "seekqa" / "unfinished" / f"{run}-{rank}.jsonl"
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=self._path.parent).close()  # fails now, if it cannot be written
        earlier: dict[str, Any] = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError):
                earlier.update(json.loads(line))
        self.get = earlier.get

    def __setitem__(self, key: str, value: Any) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(f"\n{json.dumps({key: value})}".encode())
        except OSError as error:
            raise SeekqaError(
                f"Cannot keep replies in {self._path.parent} ({error.strerror}). Make room, and "
                "repeat the command to go on."
            ) from None

    def delete(self) -> None:
        """The files of all ranks."""
        for path in self._path.parent.glob(f"{self._run}-*"):
            path.unlink(missing_ok=True)


class Store:
    def __init__(self, entries: Any, identity: object) -> None:
        """`entries` is a lasting mapping, or None. `identity` is what is known of the model."""
        self._entries, self._model = entries, digest(identity, 16)
        self.fresh: dict[str, Any] = {}  # what this run has received, failures too

    def key(self, arguments: Any, repeat: int) -> str:
        """lm-eval's own keys name no model, and its entries hold only text."""
        return f"seekqa:{self._model}:{digest([arguments, repeat], 32)}"

    def kept(self, key: str) -> Any:
        """An earlier run's `Reply` or log-likelihood, or None."""
        found = None if self._entries is None else self._entries.get(key)
        if isinstance(found, dict):
            return Reply.restored(found, found["text"])
        return found and tuple(found)

    def put(self, key: str, result: Any) -> None:
        is_new, is_reply = self.fresh.get(key) != result, isinstance(result, Reply)
        self.fresh[key] = result
        if self._entries is not None and is_new and not (is_reply and result.error):
            # As a dict, so that the database opens without seekqa.
            self._entries[key] = {"text": result.text} | result.to_save() if is_reply else result

    def forget(self, key: str) -> None:
        if self._entries is not None:
            self._entries[key] = None
