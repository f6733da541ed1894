"""The two data sets, each described once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..messages import SeekqaError
from .dialogues import looks_like_dialogues, parse_dialogues
from .official import OFFICIAL_FILES, OfficialFile
from .papers import looks_like_papers, parse_papers


@dataclass(frozen=True)
class Corpus:
    name: str
    title: str
    unit: str  # what one record is
    parse: Callable[[list[Any], str], list[Any]]
    recognises: Callable[[list[Any]], bool]
    usual_folder: str | None = None  # where another program keeps the official files

    @property
    def files(self) -> dict[str, OfficialFile]:
        return {split: file for (name, split), file in OFFICIAL_FILES.items() if name == self.name}

    def file(self, split: str, setting: str = "split") -> OfficialFile:
        if split not in self.files:
            raise SeekqaError(
                f"{setting}={split}: {self.title} has no public split of that name. "
                f"Use one of: {', '.join(self.files)}."
            )
        return self.files[split]


_papers = partial(
    Corpus, "qasper", "QASPER", "paper", recognises=looks_like_papers, usual_folder="data/QASPER"
)
QASPER = _papers(parse_papers)
# Apart, so that captions count as data only for a task that shows them.
CAPTIONED_QASPER = _papers(partial(parse_papers, captions=True))
QUAC = Corpus("quac", "QuAC", "dialogue", parse_dialogues, looks_like_dialogues)
CORPORA = {corpus.name: corpus for corpus in (QASPER, QUAC)}
