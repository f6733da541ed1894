"""Tell whether a model's files have changed, without reading them."""

import glob
import re
from pathlib import Path
from typing import NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

_MODEL_FILE = re.compile(r"\.(safetensors|bin|pth?|gguf|engine)$|(config|tokenizer)\.json$")


class FileStamp(NamedTuple):
    """What changes when a file is written anew."""

    name: str
    size: int = 0
    modified_ns: int = 0


def stamps_of(model: object, subfolder: object = None, revision: object = None) -> list[FileStamp]:
    """The stamps of a model's file, or of those in its folder. Empty if it has none here.

    For a name on the Hub, the one stamp is the commit that the local cache holds.
    """
    if not isinstance(model, str | Path):
        return []
    try:
        place = Path(model).expanduser()
        if not place.exists():
            return [FileStamp(_cached_commit(str(model), str(revision or "main")))]
        if place.is_dir():
            files = sorted(place.iterdir())
            if subfolder:  # An adapter or a tokenizer may have none.
                files += sorted(place.glob(f"{glob.escape(str(subfolder))}/*"))
        else:
            files = [place]
        return [_stamp(file) for file in files if _MODEL_FILE.search(file.name)]
    except (OSError, ValueError):  # An API's model name need not even be a possible path.
        return []


def _stamp(file: Path) -> FileStamp:
    status = file.stat()
    return FileStamp(file.name, status.st_size, status.st_mtime_ns)


def _cached_commit(name: str, revision: str) -> str:
    folder = f"models--{name.replace('/', '--')}"
    return Path(HF_HUB_CACHE, folder, "refs", revision).read_text()
