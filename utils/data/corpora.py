"""QASPER's papers and QuAC's dialogues as records, from the official layouts or the Hub's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..messages import SeekqaError
from .official import OFFICIAL_FILES, OfficialFile
from .qasper import (
    Paper,
    parse_papers,
)
from .quac import (
    Dialogue,
    parse_dialogues,
)


@dataclass(frozen=True)
class Corpus:
    name: str
    title: str
    unit: str  # what one record is
    parse: Callable[[list[Any], str], list[Paper] | list[Dialogue]]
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


QASPER = Corpus("qasper", "QASPER", "paper", parse_papers, "data/QASPER")
# Apart, so that captions count as data only for a task that shows them.
CAPTIONED_QASPER = replace(QASPER, parse=partial(parse_papers, captions=True))
QUAC = Corpus("quac", "QuAC", "dialogue", parse_dialogues)
CORPORA = {corpus.name: corpus for corpus in (QASPER, QUAC)}
