"""`seekqa score`: score saved replies with a task's own definition, and no model."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ..analysis.wording import figure, grid, one_line
from ..data.corpora import QASPER
from ..data.fields import Record
from ..data.files import full_path
from ..data.output import write_output
from ..data.rankings import CONTEXT_KEYS, Context, contexts_in
from ..harness.loading import load_task
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..metrics.answer import reasoning_end
from ..protocols.qasper import passages_by_id
from ..protocols.scoring import Doc, Scores
from ..records.findings import count_states, warnings_of
from ..records.generation import stops_of
from ..records.hashing import digest
from ..records.own_settings import users_settings
from ..records.question import Question
from ..records.reply import tokens_text
from ..records.setting import UNKNOWN, as_word
from ..records.setup import OUTSIDE, PAPER, UNKNOWN_OUTSIDE, Setup
from ..records.states import CUT_OFF, review
from ..run.budget import ContextCounter
from ..run.prompts import with_last_turns
from ..saved.files import logged_prompt, origin_of_samples
from ..saved.reading import read_runs
from .reply_files import ReplyRow, read_replies, replies_by_id

_EVIDENCE = "predicted_evidence"
_MOST_OTHER_WORDS = 0.2  # of a context; a pipeline may add labels, or cut a word in two
_IDS_LISTED = 5
_AS_ASKED = ("context", "history", "question", "original_question")


def score(
    replies: str | Path | Iterable[Any],
    task: str,
    data: str | Path | None = None,
    stop_seed: int | None = None,
    *,
    include_path: str | Path | None = None,
    think_end_token: str | None = None,
    reply_key: str | None = None,
    output_path: str | Path | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """What `seekqa score --json` prints, for a file, a list of rows or a DataFrame.

    Only questions that have a reply are scored. `settings` are others, such as `model_name`.
    """
    path = full_path(replies) if isinstance(replies, str | Path) else None
    where = str(path or "the replies given")
    rows = read_replies(path or replies, reply_key, where)
    ends = [think_end_token or reasoning_end(row.reply.text) for row in rows]
    rows = [
        row._replace(reply=row.reply.split_at(end)) for row, end in zip(rows, ends, strict=True)
    ]
    # lm-eval's samples file, and the results beside it, tell how its replies were made.
    ran, results = origin_of_samples(path) if path else (None, None)
    logged = read_runs(results)[task].setup if results and ran == task else None
    if stop_seed is None and rows[0].is_sample:
        stop_seed = rows[0].row.fields["doc"].get("stop_seed")
    own_history = {"own_history": True} if logged and logged.own_history else {}
    settings = own_history | settings | {"data": data, "stop_seed": stop_seed}

    loaded = load_task(task, settings, include_path)
    if loaded.scoring.prediction_text:  # The task scores evidence.
        rows = _with_contexts_as_evidence(rows, loaded)
    docs = loaded.eval_docs.to_list()
    by_id = replies_by_id(rows, docs, loaded.description.filter, where)
    answered = [
        (at, doc, by_id.pop(doc["id"])) for at, doc in enumerate(docs) if doc["id"] in by_id
    ]
    if not answered:
        raise SeekqaError(
            f"{where}: all {len(by_id)} ids are unknown to {task} on this data, and all its "
            f"{len(docs)} questions are missing. Check --task, --data and --split."
        )
    counter = ContextCounter(loaded.named_tokenizer()) if settings.get("tokenizer") else None
    known = _known_settings(loaded, settings, logged, counter)
    known |= {"think_end_token": digest(think_end_token)} if think_end_token else {}
    setup = replace(loaded.setup_of([number for number, _, _ in answered]), **known)
    doubts = list(_doubts(loaded, ran, answered))
    if setup.fault_mark:
        doubts.append(f"These replies were {setup.fault_mark}.")
    contexts = _contexts(loaded, [reply.row for _, _, reply in answered], doubts)
    has_reasoning = think_end_token or any(row.reply.reasoning is not None for row in rows)
    questions = []
    for (number, doc, row), context in zip(answered, contexts, strict=True):
        shown: Scores = {}
        if context is not None:
            doc = doc | {"context": _checked_context(row.row, context, doc, setup, counter)}
            shown = loaded.meter.of_context(doc, doc["context"], counter)
        if has_reasoning:
            shown[CUT_OFF] = float(row.reply.is_cut_off(think_end_token, ""))
        questions.append(_question(loaded, number, doc, row, shown))

    review(questions, loaded.description.headline, setup.shots)
    findings = count_states(questions, loaded.description.headline)
    metadata = loaded.saved_metadata(setup, questions, findings)
    figures = _figures(loaded, questions)
    scores = {name: value for name, value in figures.items() if not name.endswith("_stderr")}
    scored, metric = {question.id for question in questions}, loaded.scoring.metric
    missing = [doc["id"] for doc in docs if doc["id"] not in scored]
    # The QASPER authors' script counts a missing answer as 0.
    name = metric.name if metric and missing and loaded.scoring.score_prediction else None
    own = {key: value for key, value in scores.items() if key == name and value is not None}
    result = {
        "task": task,
        "label": "; ".join(filter(None, [loaded.description.remarks, setup.label])) or None,
        "version": loaded.VERSION,
        "definition": setup.definition,
        "split": setup.split,
        "data_sha256": loaded.dataset.files[loaded.split].sha256,
        "origin": setup.origin,
        "n": len(questions),
        "total": len(loaded.all_docs),
        "scores": scores,
        "stderr": {name: figures[f"{name}_stderr"] for name in scores},
        "missing_as_zero": {key: value * len(scored) / len(docs) for key, value in own.items()},
        "tokens": metadata["tokens"],
        "missing": missing,
        "unknown": list(by_id),
        "warnings": [*doubts, *warnings_of(findings, loaded.format_advice)],
    }
    if output_path:
        metadata |= {"step": setup.step}
        metadata |= users_settings(settings)
        result["saved"] = str(_save(loaded, metadata, figures, questions, full_path(output_path)))
    return result


def _with_contexts_as_evidence(rows: list[ReplyRow], task: SeekqaTask) -> list[ReplyRow]:
    """A pipeline's row has the passages that it chose as its context, and an answer as its reply.

    That answer must not be read as the numbers of passages.
    """
    passages = passages_by_id(task.dataset.records(task.split))
    contexts = contexts_in([reply.row for reply in rows], CONTEXT_KEYS, passages)
    changed = []
    for reply, context in zip(rows, contexts, strict=True):
        if isinstance(context, list) and _EVIDENCE not in reply.row.fields:
            reply.row.fields[_EVIDENCE] = context
            changed.append(reply._replace(is_authors=True))
        else:
            changed.append(reply)
    return changed


def _known_settings(
    task: SeekqaTask, given: dict[str, Any], logged: Setup | None, counter: ContextCounter | None
) -> dict[str, Any]:
    """How the replies were made, as far as their user or their results file says."""
    setup = replace(task.setup, context=task.contexts.value if task.contexts else None)
    known = dict.fromkeys([*UNKNOWN_OUTSIDE, "backend_cuts"], UNKNOWN)
    if logged:  # a window counts only if it cut something, and scoring does not measure that again
        names = {*UNKNOWN_OUTSIDE, "budget_tokenizer", "prompts", "faults"} - {"window", "trim"}
        known |= {name: logged[name] for name in names}
    for name in UNKNOWN_OUTSIDE:
        if given.get(name) is not None or name in setup.labelled:
            if logged and logged[name] not in (UNKNOWN, setup[name]):
                raise SeekqaError(
                    f"These replies were made with {name} {as_word(logged[name])}, as their "
                    f"results file records, not with {as_word(setup[name])}. Leave out --{name}."
                )
            known[name] = setup[name]
    if setup.budget:
        known["budget_tokenizer"] = counter.identity if counter else UNKNOWN
    stop_seed = setup.stop_seed if "stop_seed" in task.features else None
    return known | {"stop_seed": stop_seed, "made_by": OUTSIDE}


def _contexts(task: SeekqaTask, rows: list[Record], doubts: list[str]) -> list[Context | None]:
    """What each row says that its model was shown. Unless all say, none counts."""
    nothing: list[Context | None] = [None] * len(rows)
    if task.description.corpus != QASPER.name:
        return nothing
    passages = passages_by_id(task.dataset.records(task.split))
    if task.scoring.prediction_text:  # it scores the evidence, which may be named by ids too
        for row, texts in zip(rows, contexts_in(rows, [_EVIDENCE], passages), strict=True):
            row.fields |= {} if texts is None else {_EVIDENCE: texts}
        given = [text for row in rows for text in row.fields.get(_EVIDENCE) or []]
        if given and set(given).isdisjoint(passages.values()):
            doubts.append(
                f"No {_EVIDENCE} is a passage of the papers, and only a whole passage can match. "
                "Give the `passages` or `passage_ids` of `seekqa export`."
            )
    contexts = contexts_in(rows, CONTEXT_KEYS, passages) if task.contexts else nothing
    if 0 < (missing := contexts.count(None)) < len(rows):
        doubts.append(
            f"{missing} of {len(rows)} rows have no context, so no evidence_recall is given. Give "
            "each row its context; in JSON, [] says that nothing was retrieved."
        )
    return nothing if missing else contexts


def _checked_context(
    row: Record, context: Context, doc: Doc, setup: Setup, counter: ContextCounter | None
) -> str:
    """A row's context as one text, unless it contradicts the declared setup, which `doc` has."""
    text = context if isinstance(context, str) else "\n".join(context)
    words, remedy = text.split(), "Give each row just what the model was shown, or leave out --"
    if setup.top_passages and isinstance(context, list) and len(context) > setup.top_passages:
        row.fail(f"its context has {len(context)} passages", f"{remedy}top_passages.")
    # A word is at least one token.
    size, unit = (counter.count(text), "tokens") if counter else (len(words), "words")
    if setup.budget and size > setup.budget:
        row.fail(
            f"its context has {size} {unit}, over the budget of {setup.budget}", f"{remedy}budget."
        )
    declared = set(doc["context"].split())
    others = sum(word not in declared for word in words)
    if setup.context not in (PAPER, UNKNOWN) and others > _MOST_OTHER_WORDS * len(words):
        row.fail(f"its context is not what context={setup.context} gives", f"{remedy}context.")
    return text


def _question(task: SeekqaTask, number: int, doc: Doc, reply: ReplyRow, shown: Scores) -> Question:
    scoring, fields = task.scoring, reply.row.fields
    if reply.is_from_batch:
        reply = reply._replace(reply=reply.reply.until(stops_of(task.protocol_generation)))
    doc = with_last_turns(doc, task.setup.history_turns)
    if reply.is_sample:  # its run may have chosen the context or the history
        doc = doc | {key: fields["doc"][key] for key in _AS_ASKED if key in fields["doc"]}
    text: Any = reply.reply.text.replace("\n", " ") if reply.is_whole_answer else reply.reply.text
    if reply.is_authors and scoring.score_prediction:
        fields |= {"predicted_answer": text} if reply.is_whole_answer else {}
        text = scoring.prediction_text(doc, reply.row) if scoring.prediction_text else text
        scores = scoring.score_prediction(doc, reply.row)
    else:
        if not reply.is_sample or fields.get("filter", "none") == "none":
            text = task.filtered(doc, text)[0]
        scores = task.config.process_results(doc, [text])
    return task.question(number, doc, reply.reply, text, task.row(doc, text, scores, shown))


def _doubts(
    task: SeekqaTask, ran: str | None, answered: list[tuple[int, Doc, ReplyRow]]
) -> Iterator[str]:
    # Tasks share question ids, so only the file's name, docs and prompts can tell them apart.
    name = task.task_name
    if ran not in (None, name):
        yield f"These are {ran}'s replies scored as {name}, not a {name} score."
    elif differing := sum(not _is_own_sample(task, doc, reply) for _, doc, reply in answered):
        yield (
            f"{differing} of {len(answered)} samples were logged with other docs or prompts than "
            f"{name}'s. These are another task's replies scored as {name}, not a {name} score."
        )
    if any(reply.id is None and reply.row.fields.get("gold") is None for _, _, reply in answered):
        yield (
            "These replies have neither ids nor gold answers, so they were matched by position and "
            "their order could not be checked."
        )


def _is_own_sample(task: SeekqaTask, doc: Doc, reply: ReplyRow) -> bool:
    if not reply.is_sample or "arguments" not in reply.row.fields:
        return True
    logged = reply.row.fields["doc"]
    if task.setup.own_history:
        doc = doc | {"history": logged.get("history", [])}
    elif "history" in doc and "history" in logged:
        doc = with_last_turns(doc, len(logged["history"]))
    # A budget keeps only a start of the context, and the `context` setting replaces it.
    if task.description.takes_context or doc["context"].startswith(logged.get("context", "")):
        doc = doc | {"context": logged.get("context")}
    doc = doc | ({"question": logged["question"]} if logged.get("original_question") else {})
    if any(logged.get(key, value) != value for key, value in doc.items() if key != "stop_seed"):
        return False
    # The window may have trimmed the context, and shots or a template may stand around the text.
    frame, prompt = task.doc_to_text(doc | {"context": "\0"}).split("\0"), logged_prompt(reply.row)
    return all(part.strip() in prompt for part in frame)


def _figures(task: SeekqaTask, questions: list[Question]) -> dict[str, float | None]:
    """Each metric and standard error, aggregated as lm-eval would."""
    rows, aggregations, figures = [item.values for item in questions], task.aggregation(), {}
    for name in dict.fromkeys(name for row in rows for name in row):
        value = aggregations[name]([row[name] for row in rows if name in row])
        figures[name] = None if isinstance(value, str) else float(value)
    return figures


def _save(
    task: SeekqaTask,
    metadata: dict[str, Any],
    figures: Scores,
    questions: list[Question],
    path: Path,
) -> Path:
    """In lm-eval's layout, so that one reader opens both. `path` is a folder or ends in .json."""
    name, kept_filter, now = task.task_name, task.description.filter, datetime.now()
    stamp = now.isoformat(timespec="microseconds").replace(":", "-")
    if path.suffix != ".json":
        path = path / re.sub(r"[^\w-]+", "_", metadata["model"] or OUTSIDE)[:60] / "results.json"
    samples = (
        {"doc_id": item.number, "doc": item.doc, "filtered_resps": [item.reply]}
        | {"filter": kept_filter, "metrics": list(item.values), **item.values}
        for item in questions
    )
    by_task = {
        "results": {
            f"{key},{kept_filter}": "N/A" if value is None else value
            for key, value in figures.items()
        },
        "configs": {"task": name, "metadata": metadata},
        "higher_is_better": task.higher_is_better(),
        "n-samples": {"original": len(task.all_docs), "effective": len(questions)},
        "task_hashes": "none",  # lm-eval's hash is of the prompts, which are not known
    }
    results: dict[str, Any] = {key: {name: value} for key, value in by_task.items()}
    results |= {"config": {"model": OUTSIDE}, "date": now.timestamp()}
    # The results file comes last, so that no reader finds it without its samples.
    lines = (f"{json.dumps(sample)}\n".encode() for sample in samples)
    write_output(path.with_name(f"samples_{name}_{stamp}.jsonl"), lines)
    path = path.with_stem(f"{path.stem}_{stamp}")
    write_output(path, [json.dumps(results, indent=2).encode()])
    return path


def score_text(result: dict[str, Any]) -> str:
    rows = [
        [one_line(name), figure(value), figure(result["stderr"][name])]
        for name, value in result["scores"].items()
    ]
    label = f"; {result['label']}" if result["label"] else ""
    lines = [
        f"{result['task']} (version {result['version']}{label}), {result['origin']} data, "
        f"{result['split']} split: {result['n']} of {result['total']} questions scored"
    ]
    if result["origin"] != "official" or result["n"] < result["total"]:
        lines.append("These are not benchmark scores.")
    after = [
        f"With missing predictions counted as 0, as the authors' script does: {name} {value:.4f}"
        for name, value in result["missing_as_zero"].items()
    ]
    for kind, meaning in (("missing", "without a reply"), ("unknown", "not asked by this task")):
        ids = result[kind]
        more = ", ... (--json lists all)" if len(ids) > _IDS_LISTED else ""
        listed = f", {meaning} and not scored: {', '.join(ids[:_IDS_LISTED])}{more}" if ids else ""
        after.append(f"{len(ids)} {kind} ids{listed}")
    after += [tokens_text(result["tokens"])] if result["tokens"]["questions"] else []
    after += [f"Warning: {warning}" for warning in result["warnings"]]
    after += [f"Saved as {result['saved']}"] if "saved" in result else []
    table = grid(rows, ["metric", "value", "stderr"], 1)
    return "\n".join([*map(one_line, lines), "", table, "", *map(one_line, after)])
