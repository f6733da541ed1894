"""The official files: their names and hashes, and how they reach the Hugging Face cache."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..messages import SeekqaError, log


@dataclass(frozen=True)
class OfficialFile:
    name: str
    sha256: str
    url: str
    archive_sha256: str | None = None  # set if the URL gives an archive that holds the file

    @property
    def download_name(self) -> str:
        return self.url.rpartition("/")[2]


_QASPER_URL = "https://qasper-dataset.s3.us-west-2.amazonaws.com/qasper-train-dev-v0.3.tgz"
_QASPER_ARCHIVE = "a28fdf966db827bcee3d873107d6b6669864fb7ca8fbf73a192f5e39191bdb5a"

OFFICIAL_FILES = {
    ("qasper", "validation"): OfficialFile(
        "qasper-dev-v0.3.json",
        "2ae7ee62a65b1c4225791c70de80c2aad4e8998cf1fd4f09a53103db4f21af93",
        _QASPER_URL,
        _QASPER_ARCHIVE,
    ),
    ("qasper", "train"): OfficialFile(
        "qasper-train-v0.3.json",
        "9458bfe76074a8fa8d1685af02bcc73537aa6d338ad20591dfaff1946bc88bf4",
        _QASPER_URL,
        _QASPER_ARCHIVE,
    ),
    ("quac", "validation"): OfficialFile(
        "val_v0.2.json",
        "09e622916280ba04c9352acb1bc5bbe80f11a2598f6f34e934c51d9e6570f378",
        "https://s3.amazonaws.com/my89public/quac/val_v0.2.json",
    ),
    ("quac", "train"): OfficialFile(
        "train_v0.2.json",
        "ff5cca5a2e4b4d1cb5b5ced68b9fce88394ef6d93117426d6d4baafbcc05c56a",
        "https://s3.amazonaws.com/my89public/quac/train_v0.2.json",
    ),
}

_REMEDY = (
    "Run `seekqa fetch` where the network is open, or give a copy with --metadata data=PATH. "
    "To try the tasks without the official data, use data=sample."
)


def download(file: OfficialFile) -> Path:
    """The file's place in the cache, verified. A damaged copy is replaced."""
    expected = file.archive_sha256 or file.sha256
    path = _cached(file, refresh=False)
    if _sha256(path) == expected:
        return path
    log.warning(f"{path} does not have the sha256 of {file.download_name}. Downloading it again.")
    path = _cached(file, refresh=True)
    if (found := _sha256(path)) == expected:
        return path
    path.unlink(missing_ok=True)
    raise SeekqaError(
        f"The download of {file.url} has sha256 {found}, not the official {expected}, "
        f"and was discarded. {_REMEDY}"
    )


def _sha256(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except FileNotFoundError:  # another process has just discarded it
        return None


def _cached(file: OfficialFile, refresh: bool) -> Path:
    from datasets import DownloadConfig
    from datasets.utils.file_utils import cached_path

    # Without an ETag a cached file needs no request, which is what offline machines need.
    config = DownloadConfig(
        use_etag=False, force_download=refresh, download_desc=file.download_name
    )
    try:
        return Path(cached_path(file.url, download_config=config))
    except Exception as error:  # fsspec, aiohttp and the Hub client share no base class
        purpose = " to replace a copy with the wrong sha256" if refresh else ""
        raise SeekqaError(
            f"Could not download {file.url}{purpose}: {_describe(error)}. {_REMEDY}"
        ) from None


def _describe(error: BaseException) -> str:
    """The root cause, without the library's text, which may quote a proxy's password."""
    while error.__cause__ is not None:
        error = error.__cause__
    kind = type(error).__name__
    if kind == "OfflineModeIsEnabled":
        return "offline mode is on (HF_HUB_OFFLINE or HF_DATASETS_OFFLINE)"
    if status := getattr(error, "status", None):
        return f"HTTP status {status}"
    return getattr(error, "strerror", None) or f"the connection failed or was dropped ({kind})"
