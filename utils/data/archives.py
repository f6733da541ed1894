"""Open the content of a file that may be compressed, or be a tar or zip archive.

An archive's member is read in memory and never extracted, so no name in it can write to the disk.
"""

import tarfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, cast

from ..messages import SeekqaError


class Content(NamedTuple):
    """A stream of unpacked bytes. It closes with the file that it reads from."""

    stream: IO[bytes]
    member: str | None = None  # if it is from an archive, its name there, without folders


def packing_of(path: Path) -> str | None:
    """Return "tar", "zip", "gzip" or the like, by the file's first bytes. None is a plain file."""
    from datasets.utils.extract import Extractor

    return cast(str | None, Extractor.infer_extractor_format(path))


def open_content(file: IO[bytes], packing: str | None, wanted: str | None, path: Path) -> Content:
    """Open the content of `file`, which errors call `path`.

    Of an archive, that is the member named `wanted`, or the only member if `wanted` is None.
    """
    from fsspec.compression import compr as decompressors

    if packing == "tar":
        return _open_tar_member(file, wanted, path)
    if packing == "zip":
        return _open_zip_member(file, wanted, path)
    decompress = decompressors[packing]  # for None, fsspec has one that changes nothing
    return Content(decompress(file, mode="rb"))


def _open_tar_member(file: IO[bytes], wanted: str | None, path: Path) -> Content:
    archive = tarfile.open(fileobj=file)  # noqa: SIM115 (it closes with the file)
    names = [entry.name for entry in archive if entry.isfile()]
    name = _pick_member(names, wanted, path)
    stream = cast(IO[bytes], archive.extractfile(name))  # it is None only for what is no file
    return Content(stream, PurePosixPath(name).name)


def _open_zip_member(file: IO[bytes], wanted: str | None, path: Path) -> Content:
    archive = zipfile.ZipFile(file)
    names = []
    for name in archive.namelist():
        is_folder = name.endswith("/")
        is_macos_metadata = name.startswith("__MACOSX/")
        if not is_folder and not is_macos_metadata:
            names.append(name)
    if len(names) <= 1:
        wanted = None  # people zip a single file under any name, just as they gzip one
    name = _pick_member(names, wanted, path)
    return Content(archive.open(name), PurePosixPath(name).name)


def _pick_member(names: list[str], wanted: str | None, path: Path) -> str:
    """Return the one member that is named `wanted`, in any folder. None matches every member."""
    if wanted is None:
        matches = names
        noun = "files"
    else:
        matches = [name for name in names if PurePosixPath(name).name == wanted]
        noun = f"files named {wanted}"
    if len(matches) != 1:
        raise SeekqaError(
            f"{path}: the archive holds {len(matches)} {noun}, among {names[:5]}. "
            "Unpack it and give the file you want."
        )
    return matches[0]
