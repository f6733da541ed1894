"""`seekqa export`: a task's questions and prompts, for a pipeline that runs outside lm-eval."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from ..backends.tokens import TokenCounter
from ..data.corpora import QASPER
from ..data.files import full_path
from ..data.output import write_output
from ..harness.loading import load_task
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..protocols.contexts import gold_passages
from ..protocols.qasper import passage_ids, passages
from ..protocols.scoring import Doc
from ..records.generation import LENGTH_ALIASES, stops_of
from ..records.request import first_text
from ..records.setting import positive
from .reply_files import batch_id

Row = dict[str, Any]

# An API's names for the generation arguments, with lm-eval's.
_NAMES = {"stop": "until"} | dict.fromkeys(LENGTH_ALIASES, "max_gen_toks")
# OpenAI's models that refuse `temperature`. Unlike a run, a batch cannot ask first.
_REASONS = re.compile(r"(ft:)?(o\d|gpt-5(?!.*chat))")


def export(
    task: str,
    data: str | Path | None = None,
    stop_seed: int | None = None,
    *,
    output_path: str | Path | None = None,
    **options: Any,
) -> list[Any]:
    """The rows that `seekqa export` prints. `options` are its other flags, and any setting."""
    rows = list(exported(task, data=data, stop_seed=stop_seed, **options))
    if output_path:
        write_rows(rows, output_path)
    return rows


def exported(
    name: str,
    include_path: str | Path | None = None,
    openai_batch: str | None = None,
    gen_kwargs: Mapping[str, Any] | None = None,
    limit: int | None = None,
    qrels: bool = False,
    targets: bool = False,
    **settings: Any,
) -> Iterator[Any]:
    task = load_task(name, settings, include_path)
    limit = None if limit is None else positive("limit", limit)
    return (
        _qrels(task, limit)
        if qrels
        else _rows(task, openai_batch, gen_kwargs or {}, limit, targets)
    )


def _rows(
    task: SeekqaTask,
    openai_batch: str | None,
    gen_kwargs: Mapping[str, Any],
    limit: int | None,
    targets: bool,
) -> Iterator[Row]:
    if task.setup.own_history:
        raise SeekqaError(
            f"{task.task_name} cannot be exported: its prompts hold the model's own earlier "
            "answers, which do not exist yet. Export quac_all_turns, or run the task against a "
            "server with `seekqa run`."
        )
    refused: dict[str, None] = {}
    if openai_batch:  # Ever more models refuse `stop`, and scoring applies it anyway.
        refused["until"] = None
    if _REASONS.match(openai_batch or ""):
        refused["temperature"] = None
    generation = task.generation({}, task.yaml["metadata"].get("max_gen_toks")) | refused
    generation |= {_NAMES.get(key, key): gen_kwargs[key] for key in gen_kwargs}
    if generation["max_gen_toks"] is not None:
        generation["max_gen_toks"] = positive("max_gen_toks", generation["max_gen_toks"])
    by_id = {record["id"]: record for record in task.dataset.records(task.split)}
    counter = task.yaml["metadata"].get("tokenizer") and TokenCounter(task.named_tokenizer())
    counts = []
    prompter = task.plain_prompter(task.config.num_fewshot)
    for whole in islice(task.eval_docs, limit):
        doc, prompt = prompter.as_asked(whole), prompter.prompt(whole)
        messages = [{"role": "user", "content": str(prompt)}]
        counts += [counter.encode(messages if openai_batch else prompt).count] if counter else []
        if openai_batch:  # whose rows may have no other field
            body = {"model": openai_batch, "messages": messages}
            yield _batch_request(doc["id"], body, generation)
            continue
        row = {
            "id": doc["id"],
            "cluster": doc[task.description.cluster],
            "question": doc.get("question"),
            "prompt": prompt,
            "max_gen_toks": generation["max_gen_toks"],
            "until": stops_of(generation),
        }
        row |= {"prompt_tokens": counts[-1]} if counter else {}
        row |= {"completion": _completion(task, doc), "answers": doc["answers"]} if targets else {}
        row |= {"items": doc["items"]} if "items" in doc else {}
        texts = task.contexts and task.contexts.ranking(doc, task.setup.top_passages)
        yield row | _source(doc, by_id) | ({} if texts is None else {"context": texts})
    if counter:
        print(f"seekqa: {len(counts):,} prompts, {sum(counts):,} prompt tokens", file=sys.stderr)


def _completion(task: SeekqaTask, doc: Doc) -> str:
    """What would follow the prompt if the doc were a shot."""
    shots = task.config.fewshot_config
    target = task.doc_to_target(doc, shots.doc_to_target)
    return f"{' ' if task.config.gen_prefix else shots.target_delimiter}{first_text(target)}"


def _source(doc: Doc, records: dict[str, Any]) -> Row:
    """What a pipeline needs to build its own prompt, field by field so that no answer slips in."""
    if paper := records.get(doc.get("paper_id", "")):
        fields = {key: paper[key] for key in ("title", "abstract")}
        fields["passage_sections"] = [
            part["name"]
            for part in paper["sections"]
            for text in part["paragraphs"]
            if text.strip()
        ]
        return fields | {"passages": passages(paper), "passage_ids": passage_ids(paper)}
    if dialogue := records.get(doc.get("dialogue_id", "")):
        fields = {key: dialogue[key] for key in ("title", "background", "section_title", "passage")}
        return fields | {"history": doc.get("history", [])}
    return {}


def _qrels(task: SeekqaTask, limit: int | None) -> Iterator[str]:
    """TREC's judgements: each passage that any annotator gave as evidence is relevant."""
    if task.description.corpus != QASPER.name:
        raise SeekqaError(f"{task.task_name} has no evidence. Use --qrels with qasper_full.")
    asked = set(islice(task.eval_docs["id"], limit))
    if spaced := [question for question in asked if len(question.split()) != 1]:
        raise SeekqaError(
            f"The question id {spaced[0]!r} has white space, which qrels cannot hold."
        )
    for paper in task.dataset.records(task.split):
        ids = passage_ids(paper)
        for question, places in gold_passages(paper).items():
            yield from (f"{question} 0 {ids[place]} 1" for place in places if question in asked)


def _batch_request(identifier: str, body: Row, generation: Row) -> Row:
    others = generation.keys() - {"do_sample", "max_gen_toks", "until"}
    options = {"temperature": 0} | {key: generation[key] for key in sorted(others)}
    options["max_completion_tokens"] = generation["max_gen_toks"]
    options["stop"] = stops_of(generation) or None  # the API refuses an empty list
    body |= {key: value for key, value in options.items() if value is not None}
    return {
        "custom_id": batch_id(identifier),
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": body,
    }


def as_line(row: Row | str) -> str:
    return row if isinstance(row, str) else json.dumps(row)


def write_rows(rows: Iterable[Row | str], path: str | Path) -> None:
    write_output(full_path(path), (f"{as_line(row)}\n".encode() for row in rows))
