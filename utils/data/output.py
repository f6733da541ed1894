"""Write a command's output, without ever leaving half a file or replacing a run."""

from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from ..messages import SeekqaError


def write_output(path: Path, chunks: Iterable[bytes]) -> None:
    """Write a command's output to a file, a device or a pipe.

    An existing JSON or JSON Lines file is never replaced, since it may be a run or the data.
    """
    if path.is_file() and path.suffix.lower() in (".json", ".jsonl"):
        raise SeekqaError(f"This would overwrite {path}. Give the output a name of its own.")
    is_device_or_pipe = path.exists() and not path.is_file()
    try:
        if is_device_or_pipe:
            _write(path, chunks)
        else:
            _write_atomically(path.resolve(), chunks)
    except OSError as error:
        raise SeekqaError(f"Cannot write {path} ({error.strerror}). Give another file.") from None


def _write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Write under another name and then rename, so that a full disk leaves the old file whole."""
    temporary = path.with_name(f".{uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(temporary, chunks)
        temporary.replace(path)
    finally:
        if temporary.exists():
            temporary.unlink()


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
