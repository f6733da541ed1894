"""Read users' files. The content decides how one is read, never its name."""

import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..messages import SeekqaError
from .archives import open_content, packing_of
from .fields import Json

_MIB = 2**20
_GIB = 2**30
MAX_BYTES = _GIB  # of a file's content, once unpacked
_PARQUET_START = b"PAR1"
_NON_SPACE = re.compile(r"\S")

# It takes a file's text and the file's name, and returns the values in the text.
TextParser = Callable[[str, str], list[Json]]


class DamagedFileError(SeekqaError):
    """A file is cut off or corrupt. `cause` is the message without its remedy."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Download or save it again.")
        self.cause = cause


@dataclass(frozen=True)
class Parsed:
    """The values in a file, and what identifies the file."""

    name: str  # for messages: the path, and the member if it is an archive
    sha256: str  # of the unpacked bytes
    values: list[Json]  # one for JSON; one per line or row for JSON Lines and Parquet
    has_member: bool = False  # an archive held the file that was asked for by name


def full_path(given: str | Path) -> Path:
    """Return the path with a leading ~ expanded."""
    try:
        return Path(given).expanduser()
    except RuntimeError:
        raise SeekqaError(f"{given}: no such home folder. Give the full path.") from None


def read_file(path: Path, member: str | None = None, parse: TextParser | None = None) -> Parsed:
    """Read a Parquet or text file, compressed or not. Of an archive, read the file `member`.

    Text is parsed as JSON or JSON Lines, unless `parse` is given.
    """
    raw, found_member = _unpack(path, member)
    if found_member:
        name = f"{path} ({found_member})"
        has_member = found_member == member
    else:
        name = str(path)
        has_member = False
    sha256 = hashlib.sha256(raw).hexdigest()

    if raw.startswith(_PARQUET_START):
        values = _parquet_rows(raw, name)
    else:
        text = _decode(raw, name)
        del raw  # Parsing is the peak of memory use, so the bytes are freed before it.
        _refuse_failed_download(text, name)
        parse = parse or json_values
        values = parse(text, name)
    return Parsed(name, sha256, values, has_member)


def read_shards(shards: list[Path]) -> Parsed:
    """Read the Parquet shards of one folder as if they were one file."""
    folder = shards[0].parent
    check_size(_total_size(shards), folder)
    rows = []
    for shard in shards:
        rows += read_file(shard).values
    return Parsed(str(folder), _joint_sha256(shards), rows)


def read_saved_dataset(folder: Path) -> Parsed:
    """Read a folder that `datasets.Dataset.save_to_disk` wrote."""
    from datasets import Dataset

    shards = sorted(folder.glob("*.arrow"))
    check_size(_total_size(shards), folder)
    try:
        rows = Dataset.load_from_disk(str(folder)).to_list()
    except (OSError, ValueError, LookupError) as error:
        raise DamagedFileError(f"{folder}: damaged save_to_disk folder ({error})") from None
    return Parsed(str(folder), _joint_sha256(shards), rows)


def _total_size(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def _joint_sha256(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check_size(size: int, name: str | Path, limit: int | None = None) -> None:
    """Refuse the file `name` if its `size` in bytes is over the limit, by default `MAX_BYTES`."""
    limit = limit or MAX_BYTES
    if size <= limit:
        return
    shown = f"{limit // _GIB} GiB" if limit >= _GIB else f"{limit // _MIB} MiB"
    raise SeekqaError(f"{name}: over the limit of {shown}, once unpacked. Check the file.")


def _unpack(path: Path, member: str | None) -> tuple[bytes, str | None]:
    """Return the file's unpacked bytes and, if they come from an archive, their name in it."""
    packing = None
    try:
        check_size(path.stat().st_size, path)
        packing = packing_of(path)
        with path.open("rb") as file:
            content = open_content(file, packing, member, path)
            # One byte over the limit shows that there is too much, without unpacking all of it.
            raw = content.stream.read(MAX_BYTES + 1)
        check_size(len(raw), path)
        return raw, content.member
    except SeekqaError:
        raise
    except Exception as error:  # each codec has errors of its own
        # Codecs raise OSError too, but only those of the operating system have a number.
        if isinstance(error, OSError) and error.errno:
            raise SeekqaError(
                f"{path}: cannot be read ({error.strerror}). Check the path."
            ) from None
        raise DamagedFileError(f"{path}: truncated or damaged {packing} file ({error})") from None


def _parquet_rows(raw: bytes, name: str) -> list[Json]:
    """Return the rows of a Parquet file, read in small batches so that too much is seen early."""
    import pyarrow
    import pyarrow.parquet

    batches = []
    unpacked_size = 0
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(raw))
        for batch in file.iter_batches(batch_size=16):
            unpacked_size += batch.nbytes
            check_size(unpacked_size, name)
            batches.append(batch)
    except (OSError, pyarrow.ArrowException) as error:
        raise DamagedFileError(f"{name}: truncated or damaged Parquet ({error})") from None
    return [row for batch in batches for row in batch.to_pylist()]


def _decode(raw: bytes, name: str) -> str:
    """Return the text of UTF-8, UTF-16 or UTF-32 bytes, without byte order marks."""
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise SeekqaError(
            f"{name}: byte {error.start} is not valid {error.encoding}. "
            "The file is truncated or in another encoding; save it whole as UTF-8."
        ) from None
    # Decoding drops the first mark. Files that were joined by `cat` may each have brought one.
    return text.replace("\n\ufeff", "\n")


def _refuse_failed_download(text: str, name: str) -> None:
    """Raise an error if the text is what a failed download or clone leaves in place of data."""
    start = text[:1000].lstrip()
    if start.startswith("<"):
        raise DamagedFileError(f"{name}: an HTML or XML page, probably a server's error")
    if start.startswith("version https://git-lfs"):
        raise SeekqaError(f"{name}: a Git LFS pointer, not the data. Run `git lfs pull`.")


def json_values(text: str, name: str) -> list[Json]:
    """Return every JSON value in the text: one for a JSON file, and one a line for JSON Lines."""

    def without_duplicates(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        """Make an object, but refuse a repeated key, of which `json` would keep only the last."""
        parsed = dict(pairs)
        if len(parsed) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            [(key, _)] = counts.most_common(1)
            raise SeekqaError(f"{name}: duplicate id or key {key!r}. Remove or rename one.")
        return parsed

    decoder = json.JSONDecoder(object_pairs_hook=without_duplicates)
    values = []
    try:
        next_value = _NON_SPACE.search(text)
        while next_value:
            value, end = decoder.raw_decode(text, next_value.start())
            values.append(value)
            next_value = _NON_SPACE.search(text, end)
    except SeekqaError:  # it is a ValueError, which the next clause would reword
        raise
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"{name}: truncated or invalid JSON ({error})") from None
    if not values:
        raise DamagedFileError(f"{name}: the file is empty")
    return values
