"""Turn the `data` setting into records, and say where they came from."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ..messages import SeekqaError, log
from .corpora import CORPORA, Corpus
from .files import Content, read_file, read_shards
from .locating import SAMPLE_FOLDER, given_path, locate
from .official import OfficialFile


@dataclass(frozen=True)
class DataFile:
    """What a results file records about one split."""

    path: str
    origin: str  # "official", "unofficial" or "sample"
    sha256: str
    records_sha256: str  # the same for the same records in any layout or encoding


@dataclass(frozen=True)
class Loaded:
    records: list[Any]
    file: DataFile
    names_its_split: bool


# Tasks share what one of them has parsed, for just as long as one of them holds it.
_in_use: "WeakValueDictionary[object, Loaded]" = WeakValueDictionary()


def read_split(corpus: Corpus, split: str, data: str | None) -> Loaded:
    """One split's papers or dialogues, with no warning of their origin."""
    official, paths = corpus.file(split), locate(corpus, split, data)
    key = (corpus, official, *map(_state, paths))
    if (loaded := _in_use.get(key)) is None:
        loaded = _in_use[key] = _read(corpus, official, paths)
    return loaded


def load(corpus: Corpus, split: str, data: str | None, evaluated: str | None = None) -> Loaded:
    """One split, checked for a run. A lone file stands for the `evaluated` split."""
    official, loaded = corpus.file(split), read_split(corpus, split, data)
    if data and locate(corpus, split, data) == [given_path(data)] and not loaded.names_its_split:
        _check_lone_file(corpus, split, evaluated or split, loaded.file)
    if loaded.file.origin != "official":
        is_sample = loaded.file.origin == "sample"
        what = "the model-written sample" if is_sample else f"not {official.name}'s sha256"
        log.warning(
            f"{loaded.file.path} is unofficial data ({what}). "
            "Scores on it are not benchmark scores."
        )
    return loaded


def _state(path: Path) -> object:
    status = path.stat()
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(corpus: Corpus, official: OfficialFile, paths: list[Path]) -> Loaded:
    is_one_file = len(paths) == 1 and not paths[0].is_dir()
    content = read_file(paths[0], official.name) if is_one_file else read_shards(paths)
    records = _parse(corpus, content)
    if content.sha256 == official.sha256:
        origin = "official"
    elif paths[0].resolve().parent == SAMPLE_FOLDER.resolve():
        origin = "sample"
    else:
        origin = "unofficial"
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps(record).encode())
    file = DataFile(content.name, origin, content.sha256, digest.hexdigest())
    return Loaded(records, file, content.has_member)


def _check_lone_file(corpus: Corpus, split: str, evaluated: str, file: DataFile) -> None:
    if split != evaluated:
        raise SeekqaError(
            f"{file.path} holds one split, and this run also needs the {split} split (for shots, "
            f"or for HELM's draw). Set data to a folder that also holds {corpus.file(split).name}."
        )
    for other, official in corpus.files.items():
        is_it = file.sha256 == official.sha256 or Path(file.path).name == official.name
        if is_it and other != split:
            problem = f"{file.path} is the {other} file, but this run is signed split:{split}."
            if split != "validation":
                raise SeekqaError(f"{problem} Give {corpus.file(split).name}, or its folder.")
            log.warning(f"{problem} Set split={other}.")


def _parse(corpus: Corpus, content: Content) -> list[Any]:
    for other in CORPORA.values():
        if other.name != corpus.name and other.recognises(content.values):
            raise SeekqaError(
                f"{content.name} holds {other.title} {other.unit}s, but this task needs "
                f"{corpus.title} {corpus.unit}s. To run both families, set data to a folder with "
                "each file under its official name."
            )
    return corpus.parse(content.values, content.name)
