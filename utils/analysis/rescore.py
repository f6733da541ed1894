"""`seekqa score`: score saved replies with a task's own definition, and no model."""

from pathlib import Path
from typing import Any

from .. import tasks_path
from ..catalog import TASKS
from ..data.fields import require_unique
from ..messages import SeekqaError
from .replies import Reply, read_replies


def score(
    replies: str | Path, task: str, data: str | Path | None = None, stop_seed: int | None = None
) -> dict[str, Any]:
    """What `seekqa score --json` prints. Only questions that have a reply are scored."""
    if task not in TASKS:
        raise SeekqaError(
            f"--task {task} is not one of the pack's. Use one of: {', '.join(TASKS)}."
        )
    path = Path(replies).expanduser()
    saved = read_replies(path)
    if stop_seed is None:
        stop_seed = next((reply.stop_seed for reply in saved if reply.stop_seed is not None), 0)
    definition = _load_task(task, {"data": data, "stop_seed": stop_seed})
    docs = definition.eval_docs.to_list()

    ids = [_id_of(reply, docs, path) for reply in saved]
    require_unique(ids, "reply", str(path))
    texts = {identifier: reply.text for identifier, reply in zip(ids, saved, strict=True)}
    rows = [
        definition.process_results(doc, [texts[doc["id"]]]) for doc in docs if doc["id"] in texts
    ]
    if not rows:
        raise SeekqaError(
            f"{path}: all {len(ids)} ids are unknown to {task} on this data, and all its "
            f"{len(docs)} questions are missing. Check --task and --data."
        )

    def aggregate(name: str) -> float | None:
        figure = definition.aggregation()[name]([row[name] for row in rows])
        return None if isinstance(figure, str) else float(figure)

    metrics = [name for name in rows[0] if not name.endswith("_stderr")]
    asked = {doc["id"] for doc in docs}
    file = definition.dataset.files["validation"]
    return {
        "task": task,
        "version": definition.VERSION,
        "data_sha256": file.sha256,
        "origin": definition.origin,
        "n": len(rows),
        "total": len(docs),
        "scores": {name: aggregate(name) for name in metrics},
        "stderr": {name: aggregate(f"{name}_stderr") for name in metrics},
        "missing": [doc["id"] for doc in docs if doc["id"] not in texts],
        "unknown": [identifier for identifier in ids if identifier not in asked],
    }


def _load_task(name: str, metadata: dict[str, Any]) -> Any:
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=tasks_path(), include_defaults=False, metadata=metadata)
    return manager.load([name])["tasks"][name]


def _id_of(reply: Reply, docs: list[dict[str, Any]], path: Path) -> str:
    if reply.position is None:
        return str(reply.id)
    if not 0 <= reply.position < len(docs):
        return str(reply.position)
    doc = docs[reply.position]
    if reply.gold is not None and reply.gold not in (doc["answers"], str(doc["answers"])):
        raise SeekqaError(
            f"{path}: prediction {reply.position} has other gold answers than the question in "
            f"that place, {doc['id']!r}. OpenCompass matches by position: give the --data that "
            "it ran on, and join the shards of a split run, numbering them through."
        )
    return str(doc["id"])
