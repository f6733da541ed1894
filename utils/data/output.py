"""Write a file without harm to what is already there."""

from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from ..messages import SeekqaError


def write_output(path: Path, chunks: Iterable[bytes]) -> None:
    if path.is_file() and path.suffix.lower() in (".json", ".jsonl"):
        raise SeekqaError(f"This would overwrite {path}. Give the output a name of its own.")
    target = path.resolve()
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        if path.exists() and not path.is_file():  # a device or a pipe
            _write(path, chunks)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        try:  # so that a full disk leaves the last good file whole
            _write(draft, chunks)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SeekqaError(f"Cannot write {path} ({error.strerror}). Give another file.") from None


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
