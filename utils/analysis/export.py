"""`seekqa export`: a task's questions and prompts, for a pipeline that runs outside lm-eval."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..data.files import full_path
from ..data.output import write_output
from ..harness.defining.loading import load_task
from ..messages import SeekqaError
from ..protocols.qasper import passages
from ..protocols.scoring import Doc

Row = dict[str, Any]


def export(
    task: str,
    data: str | Path | None = None,
    stop_seed: int | None = None,
    *,
    include_path: str | Path | None = None,
    openai_batch: str | None = None,
    output_path: str | Path | None = None,
    **settings: Any,
) -> list[Row]:
    """The rows that `seekqa export` prints. `settings` are others, such as `split` or `context`."""
    settings |= {"data": data, "stop_seed": stop_seed}
    rows = list(exported_rows(task, settings, include_path, openai_batch))
    if output_path:
        write_rows(rows, output_path)
    return rows


def exported_rows(
    name: str, settings: Row, include_path: str | Path | None, openai_batch: str | None
) -> Iterator[Row]:
    task = load_task(name, settings, include_path)
    if task.definition.setup.own_history:
        raise SeekqaError(
            f"{name} cannot be exported: each of its prompts holds the model's own earlier "
            "answers, which do not exist yet. Export quac_all_turns, or run the task against a "
            "server with `seekqa run`."
        )
    generation, records = task.generation(), task.dataset.records(task.definition.split)
    until = generation["until"]
    stops = [until] if isinstance(until, str) else list(until)
    by_id = {record["id"]: record for record in records}
    for doc, prompt in task.unfitted_prompts():
        row = {
            "id": doc["id"],
            "cluster": doc[task.description.cluster],
            "question": doc.get("question"),
            "prompt": prompt,
            "max_gen_toks": generation["max_gen_toks"],
            "until": stops,
        }
        if openai_batch:
            yield _batch_request(row, openai_batch, generation.get("temperature", 0))
        else:
            yield row | _source(doc, by_id)


def _source(doc: Doc, records: dict[str, Any]) -> Row:
    """What a pipeline needs to build its own prompt, field by field so that no answer slips in."""
    if paper := records.get(doc.get("paper_id", "")):
        return {"title": paper["title"], "abstract": paper["abstract"], "passages": passages(paper)}
    if dialogue := records.get(doc.get("dialogue_id", "")):
        fields = {key: dialogue[key] for key in ("title", "background", "section_title", "passage")}
        return fields | {"history": doc.get("history", [])}
    return {}


def _batch_request(row: Row, model: str, temperature: float) -> Row:
    body = {
        "model": model,
        "messages": [{"role": "user", "content": row["prompt"]}],
        "temperature": temperature,
        "max_completion_tokens": row["max_gen_toks"],
    }
    if row["until"]:  # the API refuses an empty list
        body["stop"] = row["until"]
    return {"custom_id": row["id"], "method": "POST", "url": "/v1/chat/completions", "body": body}


def write_rows(rows: Iterable[Row], path: str | Path) -> None:
    write_output(full_path(path), (f"{json.dumps(row)}\n".encode() for row in rows))
