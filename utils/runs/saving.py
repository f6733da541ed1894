"""Save a run that was made outside in lm-eval's layout, so that one reader opens both."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from ..data.output import write_output
from ..harness.scoring.signing import saved_metadata
from ..records.question import Question
from ..records.reply import DOC_KEY, token_totals
from .outside import ScoredReplies
from .run import Run


def save(scored: ScoredReplies, output_path: Path) -> Path:
    """Returns the results file. As in lm-eval, the path is a folder or ends in `.json`."""
    run, now = scored.run, datetime.now()
    stamp = now.isoformat(timespec="microseconds").replace(":", "-")
    if output_path.suffix == ".json":
        path = output_path.with_name(f"{output_path.stem}_{stamp}.json")
    else:
        folder = re.sub(r"[^\w-]+", "_", run.model.name_or_backend)[:60]
        path = output_path / folder / f"results_{stamp}.json"
    # The results file comes last, so that no reader finds it without its samples.
    samples = (f"{json.dumps(_sample(run, item))}\n".encode() for item in run.questions)
    write_output(path.with_name(f"samples_{run.task}_{stamp}.jsonl"), samples)
    write_output(path, [json.dumps(_results(scored, now), indent=2).encode()])
    return path


def _results(scored: ScoredReplies, now: datetime) -> dict[str, Any]:
    run, task = scored.run, scored.task
    rows = [question.number for question in run.questions]
    metadata = saved_metadata(
        run.task, run.setup, run.description, task.dataset, rows, run.model.name
    )
    metadata |= {
        "counts": task.scorecard.counts,
        "findings": [*map(asdict, run.findings)],
        "tokens": token_totals([question.received for question in run.questions]),
        "step": run.setup.step,
    }
    by_task = {
        "results": dict(_figures(run)),
        "configs": {"task": run.task, "metadata": metadata},
        "higher_is_better": {name: total.higher_is_better for name, total in run.totals.items()},
        "n-samples": {"original": len(task.eval_docs), "effective": run.asked},
        "task_hashes": "none",  # lm-eval's hash is of the prompts, which are not known
    }
    flags = {"model": run.model.backend}
    return {key: {run.task: value} for key, value in by_task.items()} | {
        "config": flags,
        "date": now.timestamp(),
    }


def _figures(run: Run) -> Iterator[tuple[str, float | str]]:
    for name, total in run.totals.items():
        for key, figure in ((name, total.value), (f"{name}_stderr", total.stderr)):
            yield f"{key},{run.description.filter}", "N/A" if figure is None else figure


def _sample(run: Run, question: Question) -> dict[str, Any]:
    return {
        "doc_id": question.number,
        "doc": question.doc | {DOC_KEY: question.received.to_save()},
        "filtered_resps": [question.reply],
        "filter": run.description.filter,
        "failed": bool(question.received.error),
        "metrics": list(question.values),
        **question.values,
    }
