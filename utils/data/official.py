"""The official files: their names and hashes, and how they reach the Hugging Face cache."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..messages import SeekqaError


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
    ("qasper", "test"): OfficialFile(
        "qasper-test-v0.3.json",
        "6e29ad410e6e39aa1936017fb965b30a20eb2e7751997f55b97c9d281aa884e5",
        "https://qasper-dataset.s3.us-west-2.amazonaws.com/qasper-test-and-evaluator-v0.3.tgz",
        "72a52a41193e2838b8074f80ac074b94f956b84886c36a61c58a7df4171bdd72",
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

SILENCE_SECONDS = 60
_REMEDY = (
    "Run `seekqa fetch` where the network is open, or give a copy with --metadata data=PATH "
    "(or --data PATH). To try the tasks without the official data, use data=sample."
)


def download(file: OfficialFile) -> Path:
    """The file's place in the cache, verified. A damaged copy is replaced."""
    from aiohttp import ClientTimeout
    from datasets import DownloadConfig
    from datasets.utils.file_utils import cached_path

    # aiohttp's default limits the whole transfer, which a slow line can never meet.
    timeout = ClientTimeout(total=None, sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
    # Without an ETag, a cached file needs no request, which is what offline machines need.
    settings = DownloadConfig(
        use_etag=False, storage_options={"client_kwargs": {"timeout": timeout}}
    )
    expected = file.archive_sha256 or file.sha256
    for settings.force_download in (False, True):
        try:
            path = Path(cached_path(file.url, download_config=settings))
        except Exception as error:  # fsspec, aiohttp and the Hub client share no base class
            cause = error.__cause__ or error  # whose own text may quote a proxy's password
            words = f"{type(cause).__name__} {getattr(cause, 'status', '')}".strip()
            raise SeekqaError(f"Could not download {file.url} ({words}). {_REMEDY}") from None
        if (found := hashlib.sha256(path.read_bytes()).hexdigest()) == expected:
            return path
    raise SeekqaError(f"{file.url} has sha256 {found}, not the official {expected}. {_REMEDY}")
