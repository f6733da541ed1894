"""The file that holds an unfinished run's replies."""

import json
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from ..messages import SeekqaError
from .store import Entry


class Journal:
    """Entries that outlive a kill. Each is appended as one line, so at worst the last is torn.

    The same command may be running twice, as for two draws of a sampled run. Each then has its own
    copy of the journal, which it holds by a lock.
    """

    def __init__(self, name: str, rank: int) -> None:
        """Open a journal of this name, with what it holds. OSError if it cannot be written."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = cache / "seekqa" / "unfinished"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._name, self._lock = _lock_free_copy(self._folder, name, rank)
        self._path = self._folder / f"{self._name}-{rank}.jsonl"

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

    def close(self) -> None:
        """Leave it for a repeat of the command."""
        self._lock.release()

    def delete(self) -> None:
        """Delete the files of all ranks."""
        for path in self._folder.glob(f"{self._name}-*"):
            with suppress(OSError):  # Windows deletes no lock that is held.
                path.unlink()
        self.close()


def _lock_free_copy(folder: Path, name: str, rank: int) -> tuple[str, FileLock]:
    """The name of a copy that no other run is using, and its lock. One with replies comes first."""
    with_replies = sorted(
        path.stem.rpartition("-")[0] for path in folder.glob(f"{name}.*-{rank}.jsonl")
    )
    numbers = count()
    while True:
        copy = with_replies.pop(0) if with_replies else f"{name}.{next(numbers)}"
        lock = FileLock(folder / f"{copy}-{rank}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return copy, lock
