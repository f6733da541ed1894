"""Turn the `data` setting into records, and say where they came from."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ..messages import SeekqaError, log
from .corpora import CORPORA, Corpus
from .files import Parsed, full_path, read_file, read_shards
from .official import OfficialFile, download

SAMPLE_FOLDER = Path(__file__).parent / "sample"


def locate(corpus: Corpus, split: str, data: str | None) -> list[Path]:
    """A split's file, shards or save_to_disk folder. Only an unset `data` downloads."""
    official = corpus.file(split)
    if data is None:
        local = Path(corpus.usual_folder or "", official.name)
        return [local.resolve() if corpus.usual_folder and local.is_file() else download(official)]
    path = given_path(data)
    if not path.exists():
        raise SeekqaError(
            f"data={data}: {path} does not exist. Give 'sample', a folder or a file, "
            "or leave it unset for the official data."
        )
    if not path.is_dir() or (path / "state.json").is_file():
        return [path]
    return _find_in_folder(path, split, official)


def given_path(data: str) -> Path:
    return SAMPLE_FOLDER if data == "sample" else full_path(data).absolute()


def _find_in_folder(folder: Path, split: str, official: OfficialFile) -> list[Path]:
    stem = official.name.removesuffix(".json")
    suffixes = (".json", ".json.gz", ".jsonl", ".jsonl.gz", ".parquet", ".json.zip", ".zip")
    for name in (*(stem + suffix for suffix in suffixes), official.download_name):
        if (folder / name).is_file():
            return [folder / name]
    if (folder / split / "state.json").is_file():  # a saved DatasetDict
        return [folder / split]
    if shards := _snapshot_shards(folder, split):
        return shards
    raise SeekqaError(
        f"{folder} has no {official.name} (the {split} split), and a given folder is never "
        f"topped up by a download. Add it from {official.url}, or set data to the file itself "
        "if it has another name."
    )


def _snapshot_shards(folder: Path, split: str) -> list[Path]:
    """The Parquet files that the Hub's naming rules give to a split."""
    from datasets.data_files import NON_WORDS_CHARS, SPLIT_KEYWORDS

    words = "|".join(next(words for key, words in SPLIT_KEYWORDS.items() if key == split))
    names_split = re.compile(rf"(?:^|[{NON_WORDS_CHARS}/])(?:{words})[{NON_WORDS_CHARS}/]")
    files = sorted(folder.rglob("*.parquet"))
    shards = [path for path in files if names_split.search(path.relative_to(folder).as_posix())]
    if len(places := {str(shard.parent) for shard in shards}) > 1:
        raise SeekqaError(
            f"{folder} has a {split} split in several folders: {', '.join(sorted(places))}. "
            "Set data to the folder of one data set."
        )
    for shard in shards:
        if (total := re.search(r"-\d+-of-(\d+)", shard.name)) and int(total[1]) != len(shards):
            raise SeekqaError(
                f"{shard.parent} has {len(shards)} of the {int(total[1])} shards. Add the rest."
            )
    return shards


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
    key = (
        corpus,
        official,
        *((path, path.stat().st_size, path.stat().st_ctime_ns) for path in paths),
    )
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


def _read(corpus: Corpus, official: OfficialFile, paths: list[Path]) -> Loaded:
    is_one_file = len(paths) == 1 and not paths[0].is_dir()
    content = read_file(paths[0], official.name) if is_one_file else read_shards(paths)
    records = _parse(corpus, content)
    is_sample = paths[0].resolve().parent == SAMPLE_FOLDER.resolve()
    origin = (
        "official" if content.sha256 == official.sha256 else "sample" if is_sample else "unofficial"
    )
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
    if (other := _split_known_by(corpus, file)) not in (None, split):
        raise SeekqaError(
            f"{file.path} is the {other} file, but the run asks for split={split}. Give "
            f"{corpus.file(split).name}, or its folder."
        )


def split_of_lone_file(corpus: Corpus, data: str | None) -> str | None:
    """The official split that `data` is, by its hash or its name."""
    if not (data and given_path(data).is_file()):
        return None
    return _split_known_by(corpus, read_split(corpus, "validation", data).file)


def _split_known_by(corpus: Corpus, file: DataFile) -> str | None:
    for split, official in corpus.files.items():
        is_named = Path(file.path).name.startswith(official.name.removesuffix("json"))
        if is_named or file.sha256 == official.sha256:
            return split
    return None


def _parse(corpus: Corpus, content: Parsed) -> list[Any]:
    try:
        return corpus.parse(content.values, content.name)
    except SeekqaError as error:
        [other] = (other for other in CORPORA.values() if other.name != corpus.name)
        try:
            other.parse(content.values, content.name)
        except SeekqaError:
            raise error from None
    raise SeekqaError(
        f"{content.name} holds {other.title} {other.unit}s, but this task needs {corpus.title} "
        f"{corpus.unit}s. To run both, set data to a folder with each file under its official name."
    )
