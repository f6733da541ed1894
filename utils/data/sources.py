"""Turn the `data` setting into papers or dialogues, and say where they came from.

The setting is "sample", a file, a folder, or None for the official data. A *lone file* is one
that the setting names directly. It holds one split, and nothing in it says which.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

from ..messages import SeekqaError, log
from .corpora import CORPORA, Corpus, OfficialFile
from .files import Parsed, read_file, read_saved_dataset, read_shards
from .locations import SAMPLE_FOLDER, given_path, locate

Origin = Literal["official", "unofficial", "sample"]


@dataclass(frozen=True)
class DataFile:
    """What a results file records about one split."""

    path: str
    origin: Origin
    sha256: str
    records_sha256: str  # the same for the same records in any layout or encoding


@dataclass(frozen=True)
class Loaded:
    """One split's records, and the file that they came from."""

    records: list[Any]  # papers or dialogues; the caller knows which, by the corpus it asked for
    file: DataFile
    names_its_split: bool  # it came from an archive that held it under the split's official name


class _FileVersion(NamedTuple):
    """A file as it is now. Writing to the file changes its size or its time."""

    path: Path
    size: int
    changed_at_ns: int


class _CacheKey(NamedTuple):
    """All that decides what reading a split gives."""

    corpus: Corpus
    official: OfficialFile
    versions: tuple[_FileVersion, ...]


# Tasks share what one of them has parsed, for just as long as one of them holds it.
_in_use: WeakValueDictionary[_CacheKey, Loaded] = WeakValueDictionary()


def load(corpus: Corpus, split: str, data: str | None, evaluated: str | None = None) -> Loaded:
    """Read one split for a run, and warn if it is not the official data.

    `evaluated` is the split that the run scores, if that is another than `split`, as it is when
    few-shot examples are loaded. A lone file can stand only for the evaluated split.
    """
    loaded = read_split(corpus, split, data)
    if _is_lone_file(corpus, split, data) and not loaded.names_its_split:
        _check_lone_file(corpus, split, evaluated or split, loaded.file)
    if loaded.file.origin != "official":
        _warn_of_unofficial(loaded.file, corpus.file(split))
    return loaded


def read_split(corpus: Corpus, split: str, data: str | None) -> Loaded:
    """Read one split, downloading it if need be, without the checks and the warning of `load`."""
    official = corpus.file(split)
    paths = locate(corpus, split, data)
    versions = tuple(_version_of(path) for path in paths)
    key = _CacheKey(corpus, official, versions)
    loaded = _in_use.get(key)
    if loaded is None:
        loaded = _read(corpus, official, paths)
        _in_use[key] = loaded
    return loaded


def split_of_lone_file(corpus: Corpus, data: str | None) -> str | None:
    """Return the official split that `data` is, or None if it is no file or an unknown one."""
    if not data or not given_path(data).is_file():
        return None
    # The split matters only if the file is an archive, whose validation member is then read.
    loaded = read_split(corpus, "validation", data)
    return _recognised_split(corpus, loaded.file)


def _version_of(path: Path) -> _FileVersion:
    status = path.stat()
    return _FileVersion(path, status.st_size, status.st_ctime_ns)


def _read(corpus: Corpus, official: OfficialFile, paths: list[Path]) -> Loaded:
    """Read and parse a split's one `save_to_disk` folder, one file, or several shards."""
    if paths[0].is_dir():
        content = read_saved_dataset(paths[0])
    elif len(paths) == 1:
        content = read_file(paths[0], official.name)
    else:
        content = read_shards(paths)
    records = _parse(corpus, content)

    records_digest = hashlib.sha256()
    for record in records:
        records_digest.update(json.dumps(record).encode())
    file = DataFile(
        path=content.name,
        origin=_origin(paths[0], content, official),
        sha256=content.sha256,
        records_sha256=records_digest.hexdigest(),
    )
    return Loaded(records, file, names_its_split=content.has_member)


def _origin(path: Path, content: Parsed, official: OfficialFile) -> Origin:
    if content.sha256 == official.sha256:
        return "official"
    if path.resolve().parent == SAMPLE_FOLDER.resolve():
        return "sample"
    return "unofficial"


def _parse(corpus: Corpus, content: Parsed) -> list[Any]:
    """Return the corpus's records. If the file is another corpus's, the error says just that."""
    try:
        return corpus.parse(content.values, content.name)
    except SeekqaError:
        other = _other_corpus_that_parses(corpus, content)
        if other is None:
            raise
    raise SeekqaError(
        f"{content.name} holds {other.title} {other.unit}s, but this task needs {corpus.title} "
        f"{corpus.unit}s. To run both, set data to a folder with each file under its official name."
    )


def _other_corpus_that_parses(corpus: Corpus, content: Parsed) -> Corpus | None:
    for other in CORPORA.values():
        if other.name == corpus.name:
            continue
        try:
            other.parse(content.values, content.name)
        except SeekqaError:
            continue
        return other
    return None


def _is_lone_file(corpus: Corpus, split: str, data: str | None) -> bool:
    """Whether `data` names the split's own file, and not a folder in which that was found."""
    if not data:
        return False
    return locate(corpus, split, data) == [given_path(data)]


def _check_lone_file(corpus: Corpus, split: str, evaluated: str, file: DataFile) -> None:
    """Refuse to use a lone file for a second split, or for another split than it is known to be."""
    official_name = corpus.file(split).name
    if split != evaluated:
        raise SeekqaError(
            f"{file.path} holds one split, and this run also needs the {split} split (for shots, "
            f"or for HELM's draw). Set data to a folder that also holds {official_name}."
        )
    recognised = _recognised_split(corpus, file)
    if recognised is not None and recognised != split:
        raise SeekqaError(
            f"{file.path} is the {recognised} file, but the run asks for split={split}. Give "
            f"{official_name}, or its folder."
        )


def _recognised_split(corpus: Corpus, file: DataFile) -> str | None:
    """Return the split whose official file has this file's hash or name, or None.

    The name counts with any suffix: "val_v0.2.jsonl.gz" is taken for "val_v0.2.json".
    """
    name = Path(file.path).name
    for split, official in corpus.files.items():
        stem_and_dot = official.name.removesuffix("json")
        if name.startswith(stem_and_dot) or file.sha256 == official.sha256:
            return split
    return None


def _warn_of_unofficial(file: DataFile, official: OfficialFile) -> None:
    if file.origin == "sample":
        reason = "the model-written sample"
    else:
        reason = f"not {official.name}'s sha256"
    log.warning(
        f"{file.path} is unofficial data ({reason}). Scores on it are not benchmark scores."
    )
