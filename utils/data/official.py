"""Download the official files into the Hugging Face cache, and verify them."""

import hashlib
from pathlib import Path

from ..messages import SeekqaError
from .corpora import CORPORA, OfficialFile

SILENCE_SECONDS = 60  # a download fails once the server has sent nothing for this long
_REMEDY = (
    "Run `seekqa fetch` where the network is open, or give a copy with --metadata data=PATH "
    "(or --data PATH). To try the tasks without the official data, use data=sample."
)


def fetchable_files() -> dict[str, OfficialFile]:
    """Return the files that `seekqa fetch` downloads, by the names that its `--only` takes."""
    files = {}
    for corpus in CORPORA.values():
        for name, split in corpus.fetch_names.items():
            files[name] = corpus.file(split)
    return files


def download(file: OfficialFile) -> Path:
    """Return the path of a verified copy in the cache, which is downloaded if there is none.

    A copy with another hash may just be damaged, so it is downloaded once more before this fails.
    """
    expected = file.archive_sha256 or file.sha256
    for force_download in (False, True):
        path = _cached_copy(file.url, force_download)
        found = hashlib.sha256(path.read_bytes()).hexdigest()
        if found == expected:
            return path
    raise SeekqaError(f"{file.url} has sha256 {found}, not the official {expected}. {_REMEDY}")


def _cached_copy(url: str, force_download: bool) -> Path:
    """Return the path at which `datasets` caches the URL's content, downloading it if need be."""
    from aiohttp import ClientTimeout
    from datasets import DownloadConfig
    from datasets.utils.file_utils import cached_path

    # aiohttp's default limits the whole transfer, which a slow line can never meet.
    timeout = ClientTimeout(total=None, sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
    config = DownloadConfig(
        force_download=force_download,
        # Without an ETag, a cached file needs no request, which is what offline machines need.
        use_etag=False,
        storage_options={"client_kwargs": {"timeout": timeout}},
    )
    try:
        return Path(cached_path(url, download_config=config))
    except Exception as error:  # fsspec, aiohttp and the Hub client share no base class
        # The error's own text may quote a proxy's password, so only its type and status are shown.
        cause = error.__cause__ or error
        http_status = getattr(cause, "status", "")
        reason = f"{type(cause).__name__} {http_status}".strip()
        raise SeekqaError(f"Could not download {url} ({reason}). {_REMEDY}") from None
