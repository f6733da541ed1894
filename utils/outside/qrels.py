"""`seekqa export --qrels`: QASPER's evidence as TREC's relevance judgements."""

from collections.abc import Iterator
from itertools import islice

from ..data.corpora import QASPER
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..protocols.contexts import gold_passages
from ..protocols.qasper import passage_ids


def qrels_of(task: SeekqaTask, limit: int | None) -> Iterator[str]:
    """A line for each passage that any annotator gave as evidence."""
    if task.description.corpus != QASPER.name:
        raise SeekqaError(f"{task.task_name} has no evidence. Use --qrels with qasper_full.")
    asked = set(islice(task.eval_docs["id"], limit))
    for question_id in asked:
        if len(question_id.split()) != 1:
            raise SeekqaError(
                f"The question id {question_id!r} has white space, which qrels cannot hold."
            )
    for paper in task.dataset.records(task.split):
        ids = passage_ids(paper)
        for question_id, places in gold_passages(paper).items():
            if question_id in asked:
                yield from (f"{question_id} 0 {ids[place]} 1" for place in places)
