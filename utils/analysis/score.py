"""`seekqa score`: score saved replies with a task's own definition, and no model."""

from collections.abc import Iterator
from math import fsum
from pathlib import Path
from typing import Any

from .. import tasks_path
from ..data.fields import require_unique
from ..data.files import full_path
from ..messages import SeekqaError
from ..protocols.scoring import Doc, Scores
from ..reply_checks import format_warnings, lost_answer_warnings
from ..runs.reply_files import Reply, read_replies
from ..runs.results_files import task_of_samples
from ..runs.samples import logged_prompt


def score(
    replies: str | Path,
    task: str,
    data: str | Path | None = None,
    stop_seed: int | None = None,
    *,
    split: str | None = None,
    include_path: str | Path | None = None,
    think_end_token: str | None = None,
) -> dict[str, Any]:
    """What `seekqa score --json` prints. Only questions that have a reply are scored."""
    path = full_path(replies)
    saved = read_replies(path)
    logged = [reply.sample.fields for reply in saved if reply.sample]
    if stop_seed is None and logged:
        stop_seed = logged[0]["doc"].get("stop_seed")
    settings = {"data": data, "stop_seed": stop_seed, "split": split}
    definition = _load_task(
        task, include_path, {k: v for k, v in settings.items() if v is not None}
    )
    docs, description = definition.eval_docs.to_list(), definition.description

    if logged:  # a samples file repeats each doc under every filter
        filters = [fields.get("filter") for fields in logged]
        wanted = description.filter if description.filter in filters else filters[0]
        saved = [
            each for each in saved if not each.sample or each.sample.fields.get("filter") == wanted
        ]
    ids = [_id_of(reply, docs, path) for reply in saved]
    require_unique(ids, "reply", str(path))
    by_id = dict(zip(ids, saved, strict=True))
    answered = [(doc, by_id[doc["id"]]) for doc in docs if doc["id"] in by_id]
    if not answered:
        raise SeekqaError(
            f"{path}: all {len(ids)} ids are unknown to {task} on this data, and all its "
            f"{len(docs)} questions are missing. Check --task, --data and --split."
        )
    scored = [_scored(definition, doc, reply, think_end_token) for doc, reply in answered]
    rows = [row for _, row in scored]

    def aggregate(name: str) -> float | None:
        figure = definition.aggregation()[name]([row[name] for row in rows if name in row])
        return None if isinstance(figure, str) else float(figure)

    metrics = dict.fromkeys(name for row in rows for name in row if not name.endswith("_stderr"))
    asked, missing = (
        {doc["id"] for doc in docs},
        [doc["id"] for doc in docs if doc["id"] not in by_id],
    )
    as_zero = {}
    if missing and definition.scoring.score_prediction:
        name = definition.scoring.metric.name
        as_zero = {name: fsum(row[name] for row in rows) / len(docs)} if name in metrics else {}
    warnings = [
        *_other_task_warnings(definition, path, answered),
        *format_warnings(
            scored, description.headline, definition.definition.yaml.get("format_advice")
        ),
    ]
    if any(reply.position is not None and reply.gold is None for reply in saved):
        warnings.append(
            "These replies have neither ids nor gold answers, so they were matched by position and "
            "their order could not be checked."
        )
    if not any(reply.prediction for reply in saved):
        length = definition.config.generation_kwargs["max_gen_toks"]
        warnings += lost_answer_warnings(
            [text for text, _ in scored], definition.scoring.answer, length
        )
    return {
        "task": task,
        "label": description.remarks,
        "version": definition.VERSION,
        "definition": description.definition,
        "split": definition.definition.split,
        "data_sha256": definition.dataset.files[definition.definition.split].sha256,
        "origin": definition.dataset.origin,
        "n": len(rows),
        "total": len(docs),
        "scores": {name: aggregate(name) for name in metrics},
        "stderr": {name: aggregate(f"{name}_stderr") for name in metrics},
        "missing_as_zero": as_zero,
        "missing": missing,
        "unknown": [identifier for identifier in ids if identifier not in asked],
        "warnings": warnings,
    }


def _load_task(name: str, include_path: str | Path | None, metadata: dict[str, Any]) -> Any:
    from lm_eval.tasks import TaskManager

    from ..harness.task import SeekqaTask

    paths = [tasks_path()]
    if include_path and (own := full_path(include_path).resolve()) != paths[0]:
        if not own.is_dir():
            raise SeekqaError(f"--include_path {include_path} is not a folder.")
        paths.append(own)
    manager = TaskManager(include_path=paths, include_defaults=False, metadata=metadata)
    task = manager.load([name])["tasks"][name] if name in manager.all_subtasks else None
    if not isinstance(task, SeekqaTask):
        raise SeekqaError(
            f"--task {name} is not one of the pack's. Use one of: "
            f"{', '.join(manager.all_subtasks)}; or give your variant's folder as --include_path."
        )
    return task


def _scored(task: Any, doc: Doc, reply: Reply, think_end_token: str | None) -> tuple[str, Scores]:
    text = reply.text.split(think_end_token)[-1].lstrip() if think_end_token else reply.text
    if reply.prediction and task.scoring.score_prediction:
        row = task.scorecard.row(
            task.scoring.score_prediction(doc, reply.prediction),
            {},
            text,
            doc[task.description.cluster],
        )
        return text, {name: row[name] for name in row if not name.startswith("empty")}
    if not reply.sample or reply.sample.fields.get("filter", "none") == "none":
        text = task.filtered(doc, text)[0]
    return text, task.process_results(doc, [text])


def _other_task_warnings(task: Any, path: Path, answered: list[tuple[Doc, Reply]]) -> Iterator[str]:
    """Tasks share question ids, so only the file's name, docs and prompts can tell them apart."""
    name = task.task_name
    if (ran := task_of_samples(path)) not in (None, name):
        yield f"These are {ran}'s replies scored as {name}, not a {name} score."
    elif differing := sum(not _is_own_sample(task, doc, reply) for doc, reply in answered):
        yield (
            f"{differing} of {len(answered)} samples were logged with other docs or prompts than "
            f"{name}'s. These are another task's replies scored as {name}, not a {name} score."
        )


def _is_own_sample(task: Any, doc: Doc, reply: Reply) -> bool:
    if reply.sample is None or "arguments" not in reply.sample.fields:
        return True
    logged = reply.sample.fields["doc"]
    if task.definition.settings.own_history:
        doc = doc | {"history": logged.get("history", [])}
    if any(logged.get(key, value) != value for key, value in doc.items() if key != "stop_seed"):
        return False
    # The window may have trimmed the context, and shots or a template may stand around the text.
    frame = task.doc_to_text(doc | {"context": "\0"}).split("\0")
    prompt = logged_prompt(reply.sample)
    return all(part.strip() in prompt for part in frame)


def _id_of(reply: Reply, docs: list[Doc], path: Path) -> str:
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
