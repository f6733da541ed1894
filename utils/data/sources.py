"""Turn the `data` setting into records, and say where they came from."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..garbage import without_garbage_scans
from ..messages import SeekqaError, log
from .dialogues import looks_like_dialogues, parse_dialogues
from .files import Content, read_file, read_saved_dataset
from .official import OFFICIAL_FILES, OfficialFile, download
from .papers import looks_like_papers, parse_papers

SAMPLE_FOLDER = Path(__file__).parent / "sample"
OPENCOMPASS_FOLDER = Path("data/QASPER")


@dataclass(frozen=True)
class DataFile:
    """What a results file records about one split."""

    path: str
    origin: str  # "official", "unofficial" or "sample"
    sha256: str
    records_sha256: str  # the same for the same records in any layout or encoding


@without_garbage_scans()
def load(corpus: str, split: str, data: str | None) -> tuple[list[Any], DataFile]:
    """The papers of "qasper" or the dialogues of "quac", for "validation" or "train"."""
    official = OFFICIAL_FILES[corpus, split]
    path = locate(corpus, split, data)
    content = read_saved_dataset(path) if path.is_dir() else read_file(path, official.name)
    if split == "train" and data and path == _given_path(data) and not content.from_archive:
        raise SeekqaError(
            f"{path} holds one split, and this run also needs the train split (for shots, or "
            f"for HELM's draw). Set data to a folder that also holds {official.name}."
        )
    records = _parse(corpus, content)

    if content.sha256 == official.sha256:
        origin = "official"
    elif path.resolve().parent == SAMPLE_FOLDER.resolve():
        origin = "sample"
    else:
        origin = "unofficial"
    if origin != "official":
        what = "the model-written sample" if origin == "sample" else f"not {official.name}'s sha256"
        log.warning(
            f"{content.name} is unofficial data ({what}). Scores on it are not benchmark scores."
        )
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps(record).encode())
    return records, DataFile(content.name, origin, content.sha256, digest.hexdigest())


def locate(corpus: str, split: str, data: str | None) -> Path:
    """The file, or save_to_disk folder, that holds a split. Only an unset `data` downloads."""
    official = OFFICIAL_FILES[corpus, split]
    if data is None:
        local = OPENCOMPASS_FOLDER / official.name
        return local.resolve() if corpus == "qasper" and local.is_file() else download(official)
    path = _given_path(data)
    if not path.exists():
        raise SeekqaError(
            f"data={data}: {path} does not exist. Give 'sample', a folder or a file, "
            "or leave it unset for the official data."
        )
    if not path.is_dir() or (path / "state.json").is_file():
        return path
    return _find_in_folder(path, split, official)


def _given_path(data: str) -> Path:
    try:
        return SAMPLE_FOLDER if data == "sample" else Path(data).expanduser().absolute()
    except RuntimeError:
        raise SeekqaError(f"data={data}: no such home folder. Give the full path.") from None


def _find_in_folder(folder: Path, split: str, official: OfficialFile) -> Path:
    stem = official.name.removesuffix(".json")
    suffixes = (".json", ".json.gz", ".jsonl", ".jsonl.gz", ".parquet")
    for name in (*(stem + suffix for suffix in suffixes), official.download_name):
        if (folder / name).is_file():
            return folder / name
    if (folder / split / "state.json").is_file():  # a saved DatasetDict
        return folder / split
    raise SeekqaError(
        f"{folder} has no {official.name} (the {split} split), and a given folder is never "
        f"topped up by a download. Add it from {official.url}, or set data to the file itself "
        "if it has another name."
    )


def _parse(corpus: str, content: Content) -> list[Any]:
    if corpus == "qasper":
        if not looks_like_dialogues(content.values):
            return parse_papers(content.values, content.name)
        found, wanted = "QuAC dialogues", "QASPER papers"
    else:
        if not looks_like_papers(content.values):
            return parse_dialogues(content.values, content.name)
        found, wanted = "QASPER papers", "QuAC dialogues"
    raise SeekqaError(
        f"{content.name} holds {found}, but this task needs {wanted}. "
        "To run both families, set data to a folder with each file under its official name."
    )
