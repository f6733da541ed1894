"""Save scored outside replies in lm-eval's layout, so that one reader opens both kinds of run."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from ..data.output import write_output
from ..harness.task import SeekqaTask
from ..metrics.statistics import UNDEFINED
from ..records.outcome import Metadata
from ..records.question import Question
from ..records.setup import OUTSIDE

Figures = Mapping[str, float | None]  # each metric and each standard error, by name

_LONGEST_FOLDER_NAME = 60  # characters


def save_run(
    task: SeekqaTask, metadata: Metadata, figures: Figures, questions: list[Question], path: Path
) -> Path:
    """Write the samples and the results file, and return the path of the latter.

    As with lm-eval's `--output_path`, `path` is a folder or a name that ends in .json.
    """
    if path.suffix != ".json":
        folder_name = re.sub(r"[^\w-]+", "_", metadata["model"] or OUTSIDE)
        path = path / folder_name[:_LONGEST_FOLDER_NAME] / "results.json"
    now = datetime.now()
    stamp = now.isoformat(timespec="microseconds").replace(":", "-")

    # The results file comes last, so that no reader finds it without its samples.
    samples = (_sample(question, task.description.filter) for question in questions)
    samples_path = path.with_name(f"samples_{task.task_name}_{stamp}.jsonl")
    write_output(samples_path, (f"{json.dumps(sample)}\n".encode() for sample in samples))
    results = _results(task, metadata, figures, len(questions)) | {"date": now.timestamp()}
    results_path = path.with_stem(f"{path.stem}_{stamp}")
    write_output(results_path, [json.dumps(results, indent=2).encode()])
    return results_path


def _sample(question: Question, filter_name: str) -> dict[str, object]:
    return {
        "doc_id": question.number,
        "doc": question.doc,
        "filtered_resps": [question.reply],
        "filter": filter_name,
        "metrics": list(question.values),
        **question.values,
    }


def _results(
    task: SeekqaTask, metadata: Metadata, figures: Figures, scored: int
) -> dict[str, object]:
    """The content of the results file, with those of lm-eval's keys that the commands read."""
    name = task.task_name
    totals = {
        f"{metric},{task.description.filter}": UNDEFINED if value is None else value
        for metric, value in figures.items()
    }
    return {
        "results": {name: totals},
        "configs": {name: {"task": name, "metadata": metadata}},
        "higher_is_better": {name: task.higher_is_better()},
        "n-samples": {name: {"original": len(task.all_docs), "effective": scored}},
        "task_hashes": {name: "none"},  # lm-eval's hash is of the prompts, which are not known.
        "config": {"model": OUTSIDE},
    }
