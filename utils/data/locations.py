"""Find the files that the `data` setting stands for.

The setting is "sample", a file, a folder, or None for the official data.
"""

import re
from pathlib import Path

from ..messages import SeekqaError
from .corpora import Corpus, OfficialFile
from .files import full_path
from .official import download

SAMPLE_FOLDER = Path(__file__).parent / "sample"

# In a folder, the official file may have any of these in place of ".json". The first found is used.
_SUFFIXES = (".json", ".json.gz", ".jsonl", ".jsonl.gz", ".parquet", ".json.zip", ".zip")
# The Hub numbers shards as in "train-00000-of-00002.parquet". The group is how many there are.
_SHARD_COUNT = re.compile(r"-\d+-of-(\d+)")


def given_path(data: str) -> Path:
    """Return the file or folder that a value of the `data` setting names."""
    if data == "sample":
        return SAMPLE_FOLDER
    return full_path(data).absolute()


def locate(corpus: Corpus, split: str, data: str | None) -> list[Path]:
    """Return a split's one file, its Parquet shards, or its one `save_to_disk` folder.

    Nothing is downloaded unless `data` is None.
    """
    official = corpus.file(split)
    if data is None:
        return [_usual_or_downloaded(corpus, official)]
    path = given_path(data)
    if not path.exists():
        raise SeekqaError(
            f"data={data}: {path} does not exist. Give 'sample', a folder or a file, "
            "or leave it unset for the official data."
        )
    if path.is_dir() and not _is_saved_dataset(path):
        return _find_in_folder(path, split, official)
    return [path]


def _usual_or_downloaded(corpus: Corpus, official: OfficialFile) -> Path:
    """Return the copy in the corpus's usual folder if there is one, and else a download."""
    if corpus.usual_folder:
        usual_path = Path(corpus.usual_folder, official.name)
        if usual_path.is_file():
            return usual_path.resolve()
    return download(official)


def _is_saved_dataset(folder: Path) -> bool:
    """Whether `datasets.Dataset.save_to_disk` wrote the folder."""
    return (folder / "state.json").is_file()


def _find_in_folder(folder: Path, split: str, official: OfficialFile) -> list[Path]:
    """Find a split under its official name, in a saved `DatasetDict`, or in a copy of the Hub's."""
    stem = official.name.removesuffix(".json")
    names = [stem + suffix for suffix in _SUFFIXES]
    names.append(official.download_name)
    for name in names:
        if (folder / name).is_file():
            return [folder / name]

    if _is_saved_dataset(folder / split):
        return [folder / split]

    shards = _hub_shards(folder, split)
    if not shards:
        raise SeekqaError(
            f"{folder} has no {official.name} (the {split} split), and a given folder is never "
            f"topped up by a download. Add it from {official.url}, or set data to the file itself "
            "if it has another name."
        )
    _require_one_folder(shards, folder, split)
    _require_every_shard(shards)
    return shards


def _hub_shards(folder: Path, split: str) -> list[Path]:
    """Return the Parquet files that the Hub's naming rules give to a split.

    A file belongs to a split if its path has one of the split's keywords as a whole word. So both
    "data/dev-00000.parquet" and "validation/0000.parquet" are validation, and "device.parquet" is
    not.
    """
    from datasets.data_files import NON_WORDS_CHARS, SPLIT_KEYWORDS

    # The keys are `datasets.Split` objects, which compare equal to their names.
    keywords = next(words for key, words in SPLIT_KEYWORDS.items() if key == split)
    any_keyword = "|".join(keywords)
    separator = f"[{NON_WORDS_CHARS}/]"
    whole_keyword = re.compile(f"(?:^|{separator})(?:{any_keyword}){separator}")

    shards = []
    for path in sorted(folder.rglob("*.parquet")):
        if whole_keyword.search(path.relative_to(folder).as_posix()):
            shards.append(path)
    return shards


def _require_one_folder(shards: list[Path], folder: Path, split: str) -> None:
    """Refuse shards that lie in several folders, since they may be of different data sets."""
    parents = sorted({str(shard.parent) for shard in shards})
    if len(parents) > 1:
        raise SeekqaError(
            f"{folder} has a {split} split in several folders: {', '.join(parents)}. "
            "Set data to the folder of one data set."
        )


def _require_every_shard(shards: list[Path]) -> None:
    """Refuse shards whose names give another count than was found."""
    for shard in shards:
        match = _SHARD_COUNT.search(shard.name)
        if match is None:
            continue
        expected = int(match[1])
        if expected != len(shards):
            raise SeekqaError(
                f"{shard.parent} has {len(shards)} of the {expected} shards. Add the rest."
            )
