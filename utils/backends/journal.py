"""The file that holds an unfinished run's replies."""

import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from ..messages import SeekqaError
from .store import Entry


class Journal:
    """Entries that outlive a kill. Each is appended as one line, so at worst the last is torn."""

    def __init__(self, name: str, rank: int) -> None:
        """Open the journal of this name, with what it holds. OSError if it cannot be written."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = cache / "seekqa" / "unfinished"
        self._name = name
        self._path = self._folder / f"{name}-{rank}.jsonl"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=self._folder).close()  # Better to fail now than at the first reply.

        self._entries: dict[str, Entry] = {}
        if self._path.exists():
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError):  # a torn line
                    self._entries.update(json.loads(line))

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def __setitem__(self, key: str, entry: Entry) -> None:
        self._entries[key] = entry
        # The line feed comes first, so that it ends any torn line before it.
        line = "\n" + json.dumps({key: entry})
        try:
            with self._path.open("ab") as file:
                file.write(line.encode())
        except OSError as error:
            raise SeekqaError(
                f"Cannot keep replies in {self._folder} ({error.strerror}). Make room, and "
                "repeat the command to go on."
            ) from None

    def delete(self) -> None:
        """Delete the files of all ranks."""
        for path in self._folder.glob(f"{self._name}-*"):
            path.unlink(missing_ok=True)
