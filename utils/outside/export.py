"""`seekqa export`: a task's questions and prompts, for a pipeline that runs outside lm-eval."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from ..backends.base import stops_of
from ..backends.tokens import TokenCounter
from ..data.corpora import QASPER
from ..data.files import full_path, write_output
from ..data.rows import qrels_line
from ..harness.asking import REPLY_LENGTH_ALIASES
from ..harness.loading import load_task
from ..messages import SeekqaError
from ..protocols.contexts import gold_passages
from ..protocols.qasper import passage_ids, passages
from ..protocols.scoring import Doc
from ..records.setting import at_least, token_count

Row = dict[str, Any]

# An API's names for the generation arguments, with lm-eval's.
_NAMES = {"stop": "until"} | dict.fromkeys(REPLY_LENGTH_ALIASES, "max_gen_toks")


def export(
    task: str,
    data: str | Path | None = None,
    stop_seed: int | None = None,
    *,
    include_path: str | Path | None = None,
    openai_batch: str | None = None,
    output_path: str | Path | None = None,
    gen_kwargs: Mapping[str, Any] | None = None,
    limit: int | None = None,
    qrels: bool = False,
    **settings: Any,
) -> list[Any]:
    """The rows that `seekqa export` prints. `settings` are others, such as `split` or `context`."""
    settings |= {"data": data, "stop_seed": stop_seed}
    rows: list[Any] = list(
        qrels_lines(task, settings, include_path, limit)
        if qrels
        else exported_rows(task, settings, include_path, openai_batch, gen_kwargs or {}, limit)
    )
    if output_path:
        write_lines(rows if qrels else map(json.dumps, rows), output_path)
    return rows


def exported_rows(
    name: str,
    settings: Row,
    include_path: str | Path | None,
    openai_batch: str | None,
    gen_kwargs: Mapping[str, Any],
    limit: int | None,
) -> Iterator[Row]:
    task = load_task(name, settings, include_path)
    if task.definition.setup.own_history:
        raise SeekqaError(
            f"{name} cannot be exported: each of its prompts holds the model's own earlier "
            "answers, which do not exist yet. Export quac_all_turns, or run the task against a "
            "server with `seekqa run`."
        )
    generation = task.generation() | {_NAMES.get(key, key): gen_kwargs[key] for key in gen_kwargs}
    if generation["max_gen_toks"] is not None:
        generation["max_gen_toks"] = token_count("max_gen_toks", generation["max_gen_toks"])
    by_id = {record["id"]: record for record in task.dataset.records(task.definition.split)}
    counter = TokenCounter(task.named_tokenizer()) if settings.get("tokenizer") else None
    counts = []
    for doc, prompt in islice(task.unfitted_prompts(), _checked(limit)):
        messages = [{"role": "user", "content": prompt}]
        counts += [counter.encode(messages if openai_batch else prompt).count] if counter else []
        if openai_batch:  # whose rows may have no other field
            yield _batch_request(
                doc["id"], {"model": openai_batch, "messages": messages}, generation
            )
            continue
        row = {
            "id": doc["id"],
            "cluster": doc[task.description.cluster],
            "question": doc.get("question"),
            "prompt": prompt,
            "max_gen_toks": generation["max_gen_toks"],
            "until": stops_of(generation),
        }
        yield (
            row
            | ({"prompt_tokens": counts[-1]} if counter else {})
            | _source(doc, by_id)
            | _ranking(task, doc)
        )
    if counter:
        print(f"seekqa: {len(counts):,} prompts, {sum(counts):,} prompt tokens", file=sys.stderr)


def _checked(limit: int | None) -> int | None:
    return None if limit is None else at_least(1)("limit", limit)


def _source(doc: Doc, records: dict[str, Any]) -> Row:
    """What a pipeline needs to build its own prompt, field by field so that no answer slips in."""
    if paper := records.get(doc.get("paper_id", "")):
        fields = {key: paper[key] for key in ("title", "abstract")}
        return fields | {"passages": passages(paper), "passage_ids": passage_ids(paper)}
    if dialogue := records.get(doc.get("dialogue_id", "")):
        fields = {key: dialogue[key] for key in ("title", "background", "section_title", "passage")}
        return fields | {"history": doc.get("history", [])}
    return {}


def _ranking(task: Any, doc: Doc) -> Row:
    texts = task.contexts and task.contexts.ranking(doc, task.definition.setup.top_passages)
    return {} if texts is None else {"context": texts}


def qrels_lines(
    name: str, settings: Row, include_path: str | Path | None, limit: int | None
) -> list[str]:
    """TREC's judgements: each passage that any annotator gave as evidence is relevant."""
    task = load_task(name, settings, include_path)
    if task.description.corpus != QASPER.name:
        raise SeekqaError(f"{name} has no evidence passages. Use --qrels with qasper_full.")
    asked, lines = set(islice(task.eval_docs["id"], _checked(limit))), []
    for paper in task.dataset.records(task.definition.split):
        ids = passage_ids(paper)
        for question, places in gold_passages(paper).items():
            lines += [qrels_line(question, ids[place]) for place in places if question in asked]
    return lines


def _batch_request(identifier: str, body: Row, generation: Row) -> Row:
    others = generation.keys() - {"do_sample", "max_gen_toks", "until"}
    options = {"temperature": 0} | {key: generation[key] for key in sorted(others)}
    options["max_completion_tokens"] = generation["max_gen_toks"]
    options["stop"] = stops_of(generation) or None  # the API refuses an empty list
    body |= {key: value for key, value in options.items() if value is not None}
    return {"custom_id": identifier, "method": "POST", "url": "/v1/chat/completions", "body": body}


def write_lines(lines: Iterable[str], path: str | Path) -> None:
    write_output(full_path(path), (f"{line}\n".encode() for line in lines))
