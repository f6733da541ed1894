"""Read and write users' files. The content decides how one is read, never its name."""

import hashlib
import io
import json
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

from ..messages import SeekqaError

MAX_BYTES = 2**30
_NON_SPACE = re.compile(r"\S")


class DamagedFileError(SeekqaError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Download or save it again.")
        self.cause = cause


@dataclass(frozen=True)
class Parsed:
    name: str  # for messages: the path, and the member if it is an archive
    sha256: str  # of the unpacked bytes
    values: list[Any]  # one for JSON; one per line or row for JSON Lines and Parquet
    has_member: bool = False  # an archive held the file that was asked for by name


def full_path(given: str | Path) -> Path:
    try:
        return Path(given).expanduser()
    except RuntimeError:
        raise SeekqaError(f"{given}: no such home folder. Give the full path.") from None


def read_file(
    path: Path, member: str | None = None, parse: Callable[[str, str], list[Any]] | None = None
) -> Parsed:
    """Read Parquet, or text (JSON by default), compressed or not, or `member` of an archive."""
    raw, inner = _unpacked(path, member)
    name = f"{path} ({inner})" if inner else str(path)
    sha256, has_member = hashlib.sha256(raw).hexdigest(), bool(inner) and inner == member
    if raw.startswith(b"PAR1"):
        return Parsed(name, sha256, _parquet_rows(raw, name), has_member)
    text = _decode(raw, name)
    del raw  # parsing is the peak of memory use
    return Parsed(name, sha256, (parse or json_values)(text, name), has_member)


def read_shards(paths: list[Path]) -> Parsed:
    """Read Parquet shards, or one folder written by `datasets.Dataset.save_to_disk`."""
    from datasets import Dataset

    is_saved = paths[0].is_dir()
    folder = paths[0] if is_saved else paths[0].parent
    shards = sorted(folder.glob("*.arrow")) if is_saved else paths
    check_size(sum(shard.stat().st_size for shard in shards), folder)
    if is_saved:
        try:
            rows = Dataset.load_from_disk(str(folder)).to_list()
        except (OSError, ValueError, LookupError) as error:
            raise DamagedFileError(f"{folder}: damaged save_to_disk folder ({error})") from None
    else:
        rows = [row for shard in shards for row in read_file(shard).values]
    digest = hashlib.sha256()
    for shard in shards:
        digest.update(shard.read_bytes())
    return Parsed(str(folder), digest.hexdigest(), rows)


def check_size(size: int, name: object, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_BYTES):
        shown = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise SeekqaError(f"{name}: over the limit of {shown}, once unpacked. Check the file.")


def _unpacked(path: Path, member: str | None) -> tuple[bytes, str | None]:
    """The bytes, and their name in an archive. It is read in memory, and never extracted."""
    from datasets.utils.extract import Extractor
    from fsspec.compression import compr

    kind = name = None
    try:
        check_size(path.stat().st_size, path)
        kind = Extractor.infer_extractor_format(path)
        with path.open("rb") as file:
            if kind == "tar":
                tar = tarfile.open(fileobj=file)  # noqa: SIM115 (it closes with the file)
                name = _pick([entry.name for entry in tar if entry.isfile()], member, path)
                stream: Any = tar.extractfile(name)
            elif kind == "zip":  # people zip one file of any name, as they gzip one
                archive = zipfile.ZipFile(file)
                names = [
                    name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)
                ]
                stream = archive.open(name := _pick(names, member if names[1:] else None, path))
            else:
                stream = compr[kind](file, mode="rb")
            check_size(len(raw := stream.read(MAX_BYTES + 1)), path)
            return raw, name and PurePosixPath(name).name
    except SeekqaError:
        raise
    except Exception as error:  # each codec has errors of its own
        if isinstance(error, OSError) and error.errno:
            raise SeekqaError(
                f"{path}: cannot be read ({error.strerror}). Check the path."
            ) from None
        raise DamagedFileError(f"{path}: truncated or damaged {kind} file ({error})") from None


def _pick(names: list[str], member: str | None, path: Path) -> str:
    matches = [name for name in names if member in (None, PurePosixPath(name).name)]
    if len(matches) != 1:
        wanted = f"files named {member}" if member else "files"
        raise SeekqaError(
            f"{path}: the archive holds {len(matches)} {wanted}, among {names[:5]}. "
            "Unpack it and give the file you want."
        )
    return matches[0]


def _parquet_rows(raw: bytes, name: str) -> list[Any]:
    import pyarrow
    import pyarrow.parquet

    batches, size = [], 0
    try:
        for batch in pyarrow.parquet.ParquetFile(io.BytesIO(raw)).iter_batches(batch_size=16):
            size += batch.nbytes
            check_size(size, name)
            batches.append(batch)
    except (OSError, pyarrow.ArrowException) as error:
        raise DamagedFileError(f"{name}: truncated or damaged Parquet ({error})") from None
    return [row for batch in batches for row in batch.to_pylist()]


def _decode(raw: bytes, name: str) -> str:
    try:
        # Files that were joined by `cat` may each have had a byte order mark.
        text = raw.decode(json.detect_encoding(raw)).replace("\n\ufeff", "\n")
    except UnicodeDecodeError as error:
        raise SeekqaError(
            f"{name}: byte {error.start} is not valid {error.encoding}. "
            "The file is truncated or in another encoding; save it whole as UTF-8."
        ) from None
    start = text[:1000].lstrip()
    if start.startswith("<"):
        raise DamagedFileError(f"{name}: an HTML or XML page, probably a server's error")
    if start.startswith("version https://git-lfs"):
        raise SeekqaError(f"{name}: a Git LFS pointer, not the data. Run `git lfs pull`.")
    return text


def json_values(text: str, name: str) -> list[Any]:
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
    except SeekqaError:
        raise
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"{name}: truncated or invalid JSON ({error})") from None
    if not values:
        raise DamagedFileError(f"{name}: the file is empty")
    return values


def write_output(path: Path, chunks: Iterable[bytes]) -> None:
    if path.is_file() and path.suffix.lower() in (".json", ".jsonl"):
        raise SeekqaError(f"This would overwrite {path}. Give the output a name of its own.")
    target = path.resolve()
    is_device = path.exists() and not path.is_file()  # or a pipe
    draft = path if is_device else target.with_name(f".{uuid4().hex}.part")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.writelines(chunks)
        if not is_device:  # so that a full disk leaves the last good file whole
            draft.replace(target)
    except OSError as error:
        raise SeekqaError(f"Cannot write {path} ({error.strerror}). Give another file.") from None
    finally:
        if not is_device and draft.exists():
            draft.unlink()
