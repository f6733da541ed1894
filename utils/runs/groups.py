"""The group that each of a run's questions is in."""

from collections.abc import Sequence
from functools import lru_cache

from ..data.corpora import QASPER
from ..data.sources import read_split
from ..messages import SeekqaError
from ..protocols.groups import GROUPINGS
from ..protocols.qasper import group_fields
from ..protocols.scoring import Doc
from ..records.question import Question
from .run import Run


def groups_of(run: Run, questions: Sequence[Question], by: str) -> list[str] | None:
    """None if this grouping does not apply to the run, or the run's groups cannot be known."""
    if (group := GROUPINGS[by].get(run.description.corpus)) is None or not questions[0].id:
        return None
    try:
        return [group(question.doc) for question in questions]
    except KeyError:  # older runs and users' own docs lack the fields
        fields = _fields_from_data(run)
    try:
        return [group(fields[question.id or ""]) for question in questions]
    except KeyError:
        return None


def _fields_from_data(run: Run) -> dict[str, Doc]:
    setup = run.setup
    if run.description.corpus != QASPER.name or not setup.location:
        return {}
    data = "sample" if setup.origin == "sample" else setup.location
    return _read_fields(data, setup.split, str(setup.data))


@lru_cache(maxsize=1)
def _read_fields(data: str, split: str, file_hash: str) -> dict[str, Doc]:
    """Empty unless the file that the run read is still there, unchanged."""
    try:
        loaded = read_split(QASPER, split, data)
    except SeekqaError:
        return {}
    papers = loaded.records if loaded.file.sha256.startswith(file_hash) else []
    return {key: doc for paper in papers for key, doc in group_fields(paper).items()}
