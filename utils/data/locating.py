"""Find the files that the `data` setting stands for."""

import re
from pathlib import Path

from ..messages import SeekqaError
from .corpora import Corpus
from .files import full_path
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
    shards = sorted(
        path
        for path in folder.rglob("*.parquet")
        if names_split.search(path.relative_to(folder).as_posix())
    )
    if len(places := {str(shard.parent) for shard in shards}) > 1:
        raise SeekqaError(
            f"{folder} has a {split} split in several folders: {', '.join(sorted(places))}. "
            "Set data to the folder of one data set."
        )
    _check_complete(shards)
    return shards


def _check_complete(shards: list[Path]) -> None:
    for shard in shards:
        if (total := re.search(r"-\d+-of-(\d+)", shard.name)) and int(total[1]) != len(shards):
            raise SeekqaError(
                f"{shard.parent} has {len(shards)} of the {int(total[1])} shards that "
                f"{shard.name} belongs to. Download the snapshot again."
            )
