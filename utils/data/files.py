"""Decode a user's file into JSON values. The content decides how, never the file's name."""

import gzip
import hashlib
import io
import json
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..messages import SeekqaError

MAX_BYTES = 2**30
_NON_SPACE = re.compile(r"\S")
GET_IT_AGAIN = "Download or save it again."


@dataclass(frozen=True)
class Content:
    name: str  # for messages: the path, and the member if it is an archive
    sha256: str  # of the unpacked bytes
    values: list[Any]  # one for JSON; one per line or row for JSON Lines and Parquet
    from_archive: bool = False


def read_file(path: Path, member: str | None = None) -> Content:
    """Read JSON, JSON Lines or Parquet, gzipped or not, or `member` of a tar archive."""
    name = str(path)
    raw = _unpacked_bytes(path)
    from_archive = member is not None and raw[257:262] == b"ustar"
    if member is not None and from_archive:
        raw = _tar_member(raw, member, name)
        name = f"{name} ({member})"
    sha256 = hashlib.sha256(raw).hexdigest()
    if raw.startswith(b"PAR1"):
        return Content(name, sha256, _parquet_rows(raw, name), from_archive)
    text = _decode(raw, name)
    del raw  # parsing is the peak of memory use
    return Content(name, sha256, _json_values(text, name), from_archive)


def read_saved_dataset(folder: Path) -> Content:
    """Read a folder written by `datasets.Dataset.save_to_disk`."""
    from datasets import Dataset

    shards = sorted(folder.glob("*.arrow"))
    _check_size(sum(shard.stat().st_size for shard in shards), str(folder))
    try:
        rows = Dataset.load_from_disk(str(folder)).to_list()
    except (OSError, ValueError, LookupError) as error:
        raise SeekqaError(
            f"{folder}: damaged save_to_disk folder ({error}). {GET_IT_AGAIN}"
        ) from None
    digest = hashlib.sha256()
    for shard in shards:
        digest.update(shard.read_bytes())
    return Content(str(folder), digest.hexdigest(), rows)


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise SeekqaError(f"{name}: over the limit of 1 GiB once unpacked. Use a smaller file.")


def _capped_chunks(stream: io.BufferedIOBase, name: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(2**22):
        size += len(chunk)
        _check_size(size, name)
        yield chunk


def _unpacked_bytes(path: Path) -> bytes:
    try:
        _check_size(path.stat().st_size, str(path))
        with path.open("rb") as stream:
            raw = b"".join(_capped_chunks(stream, str(path)))
    except OSError as error:
        raise SeekqaError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if not raw.startswith(b"\x1f\x8b"):
        return raw
    try:
        # A first pass keeps nothing, so that an oversized file never fills the memory.
        for _ in _capped_chunks(gzip.GzipFile(fileobj=io.BytesIO(raw)), str(path)):
            pass
        return gzip.decompress(raw)
    except (OSError, EOFError, zlib.error) as error:
        raise SeekqaError(
            f"{path}: truncated or damaged gzip file ({error}). {GET_IT_AGAIN}"
        ) from None


def _tar_member(raw: bytes, member: str, name: str) -> bytes:
    try:
        with tarfile.open(fileobj=io.BytesIO(raw), mode="r:") as archive:
            files = [entry for entry in archive if entry.isfile()]
            matches = [entry for entry in files if PurePosixPath(entry.name).name == member]
            if len(matches) != 1:
                raise SeekqaError(
                    f"{name}: the archive holds {len(matches)} files named {member}, among "
                    f"{[entry.name for entry in files[:5]]}. Unpack it and give the file you want."
                )
            _check_size(matches[0].size, name)  # a sparse member can outgrow its archive
            stream = archive.extractfile(matches[0])
            assert stream is not None
            return stream.read()
    except tarfile.TarError as error:
        raise SeekqaError(
            f"{name}: truncated or damaged archive ({error}). {GET_IT_AGAIN}"
        ) from None


def _parquet_rows(raw: bytes, name: str) -> list[Any]:
    import pyarrow
    import pyarrow.parquet

    batches, size = [], 0
    try:
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(raw)).iter_batches(batch_size=16):
            size += batch.nbytes
            _check_size(size, name)
            batches.append(batch)
    except (OSError, pyarrow.ArrowException) as error:
        raise SeekqaError(
            f"{name}: truncated or damaged Parquet ({error}). {GET_IT_AGAIN}"
        ) from None
    return [row for batch in batches for row in batch.to_pylist()]


def _decode(raw: bytes, name: str) -> str:
    if raw.startswith((b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise SeekqaError(f"{name}: a zip, bzip2, xz or zstd file. Unpack it first.")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise SeekqaError(
            f"{name}: byte {error.start} is not valid {error.encoding}. "
            "The file is truncated or in another encoding; save it whole as UTF-8."
        ) from None
    start = text[:1000].lstrip()
    if start.startswith("<"):
        raise SeekqaError(f"{name}: an HTML or XML page, probably a server's error. {GET_IT_AGAIN}")
    if start.startswith("version https://git-lfs"):
        raise SeekqaError(f"{name}: a Git LFS pointer, not the data. Run `git lfs pull`.")
    return text


def _json_values(text: str, name: str) -> list[Any]:
    """Every value in the text, which makes JSON and JSON Lines one case."""

    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        parsed = dict(pairs)
        if len(parsed) < len(pairs):  # json would silently keep only the last
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise SeekqaError(f"{name}: duplicate id or key {key!r}. Remove or rename one.")
        return parsed

    decoder = json.JSONDecoder(object_pairs_hook=without_duplicates)
    values, position = [], 0
    try:
        while start := _NON_SPACE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise SeekqaError(
            f"{name}: truncated or invalid JSON at line {error.lineno}, column {error.colno} "
            f"({error.msg}). {GET_IT_AGAIN}"
        ) from None
    except RecursionError:
        raise SeekqaError(f"{name}: JSON nested too deeply to be data. Check the file.") from None
    except SeekqaError:
        raise
    except ValueError:  # Python refuses to read a number of thousands of digits
        raise SeekqaError(
            f"{name}: invalid JSON, with an endless number. Check the file."
        ) from None
    if not values:
        raise SeekqaError(f"{name}: the file is empty. {GET_IT_AGAIN}")
    return values
