"""The data sets. All that is particular to one stands in its `Corpus`, which `CORPORA` lists."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..messages import SeekqaError
from .fields import Json
from .qasper import Paper, parse_captioned_papers, parse_papers
from .quac import Dialogue, parse_dialogues

# It takes a file's JSON values and the file's name, and raises SeekqaError for bad data.
Parser = Callable[[list[Json], str], list[Paper] | list[Dialogue]]


@dataclass(frozen=True)
class OfficialFile:
    """One split's file, as the data set's authors published it."""

    name: str
    sha256: str
    url: str
    archive_sha256: str | None = None  # set if the URL gives an archive that holds the file

    @property
    def download_name(self) -> str:
        """The name of what the URL gives: the file itself, or its archive."""
        return self.url.rpartition("/")[2]


# A corpus is part of a cache key. Its dicts have no hash, so it is compared by identity.
@dataclass(frozen=True, eq=False)
class Corpus:
    """A data set: what it is called, how it is parsed, and where its files are."""

    name: str  # as saved runs record it
    title: str  # as messages spell it
    unit: str  # what one of its records is, such as "paper"
    parse: Parser
    files: dict[str, OfficialFile]  # by split
    fetch_names: dict[str, str]  # the split that each name of `seekqa fetch --only` downloads
    usual_folder: str | None = None  # where another program keeps the official files

    def file(self, split: str, setting: str = "split") -> OfficialFile:
        """Return a split's official file. If there is none, the error blames `setting`."""
        if split not in self.files:
            raise SeekqaError(
                f"{setting}={split}: {self.title} has no public split of that name. "
                f"Use one of: {', '.join(self.files)}."
            )
        return self.files[split]


_QASPER_HOST = "https://qasper-dataset.s3.us-west-2.amazonaws.com"
_QASPER_TRAIN_DEV_URL = f"{_QASPER_HOST}/qasper-train-dev-v0.3.tgz"
_QASPER_TRAIN_DEV_SHA256 = "a28fdf966db827bcee3d873107d6b6669864fb7ca8fbf73a192f5e39191bdb5a"

QASPER = Corpus(
    name="qasper",
    title="QASPER",
    unit="paper",
    parse=parse_papers,
    files={
        "validation": OfficialFile(
            name="qasper-dev-v0.3.json",
            sha256="2ae7ee62a65b1c4225791c70de80c2aad4e8998cf1fd4f09a53103db4f21af93",
            url=_QASPER_TRAIN_DEV_URL,
            archive_sha256=_QASPER_TRAIN_DEV_SHA256,
        ),
        "train": OfficialFile(
            name="qasper-train-v0.3.json",
            sha256="9458bfe76074a8fa8d1685af02bcc73537aa6d338ad20591dfaff1946bc88bf4",
            url=_QASPER_TRAIN_DEV_URL,
            archive_sha256=_QASPER_TRAIN_DEV_SHA256,
        ),
        "test": OfficialFile(
            name="qasper-test-v0.3.json",
            sha256="6e29ad410e6e39aa1936017fb965b30a20eb2e7751997f55b97c9d281aa884e5",
            url=f"{_QASPER_HOST}/qasper-test-and-evaluator-v0.3.tgz",
            archive_sha256="72a52a41193e2838b8074f80ac074b94f956b84886c36a61c58a7df4171bdd72",
        ),
    },
    # The train file comes in the same archive as the validation file, so it needs no name.
    fetch_names={"qasper": "validation", "qasper-test": "test"},
    usual_folder="data/QASPER",  # OpenCompass's
)

# A run's signature has a hash of the parsed records. Captions have a parser of their own, so that
# they count towards that hash only for a task that shows them.
CAPTIONED_QASPER = replace(QASPER, parse=parse_captioned_papers)

QUAC = Corpus(
    name="quac",
    title="QuAC",
    unit="dialogue",
    parse=parse_dialogues,
    files={
        "validation": OfficialFile(
            name="val_v0.2.json",
            sha256="09e622916280ba04c9352acb1bc5bbe80f11a2598f6f34e934c51d9e6570f378",
            url="https://s3.amazonaws.com/my89public/quac/val_v0.2.json",
        ),
        "train": OfficialFile(
            name="train_v0.2.json",
            sha256="ff5cca5a2e4b4d1cb5b5ced68b9fce88394ef6d93117426d6d4baafbcc05c56a",
            url="https://s3.amazonaws.com/my89public/quac/train_v0.2.json",
        ),
    },
    fetch_names={"quac": "validation", "quac-train": "train"},
)

CORPORA = {corpus.name: corpus for corpus in (QASPER, QUAC)}
