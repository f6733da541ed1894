"""`seekqa score`: score saved replies with a task's own definition, and no model."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ..analysis.wording import figure, grid, one_line
from ..data.corpora import QASPER
from ..data.fields import Record, require_unique
from ..data.files import full_path, write_output
from ..data.rankings import CONTEXT_KEYS, Context, contexts_in
from ..harness.docs import with_last_turns
from ..harness.fitting import ContextCounter
from ..harness.loading import load_task
from ..harness.prompts import measure
from ..harness.scoring import first_text
from ..harness.signing import measured_fields, saved_metadata
from ..messages import SeekqaError
from ..protocols.qasper import passages_by_id
from ..protocols.scoring import Doc, Scores
from ..records.description import digest
from ..records.reply import DOC_KEY, token_totals, tokens_text
from ..records.setting import UNKNOWN, as_word
from ..records.setup import OUTSIDE, PAPER, UNKNOWN_OUTSIDE, Setup, signature
from ..records.states import CUT_OFF, Question, review
from ..runs.comparing import WINDOW
from ..runs.files import results_beside, task_of_samples
from ..runs.run import Model, Run, Source, totals_of
from ..runs.samples import logged_prompt
from ..runs.saved import read_runs
from .reply_files import ReplyRow, name_of, read_replies

_MOST_OTHER_WORDS = 0.2  # a pipeline may add labels, or cut a word in two


def declared_settings(
    task: Any, given: dict[str, Any], think_end_token: str | None, counter: ContextCounter | None
) -> dict[str, Any]:
    """What the user said of how the replies were made."""
    setup = replace(task.definition.setup, context=task.contexts and task.contexts.value)
    declared = {
        name: setup[name]
        for name in UNKNOWN_OUTSIDE
        if given.get(name) is not None or name in setup.labelled
    }
    if setup.budget:
        declared["budget_tokenizer"] = counter.identity if counter else UNKNOWN
    return declared | ({"think_end_token": digest(think_end_token)} if think_end_token else {})


def logged_setup(source: object, task: str) -> Setup | None:
    """For lm-eval's samples file, the setup in the results file that stands beside it."""
    is_own = isinstance(source, Path) and task_of_samples(source) == task
    results = results_beside(source) if isinstance(source, Path) and is_own else None
    return read_runs(results)[task].setup if results else None


def logged_settings(source: object, logged: Setup, declared: dict[str, Any]) -> dict[str, Any]:
    for name in declared.keys() - {"think_end_token", "budget_tokenizer"}:
        if logged[name] not in (UNKNOWN, declared[name]):
            raise SeekqaError(
                f"{source} was made with {name} {as_word(logged[name])}, as its results file "
                f"records, and not with {as_word(declared[name])}. Leave out --{name}."
            )
    # A window counts only if it cut something, and scoring does not measure that again.
    return {name: logged[name] for name in {*UNKNOWN_OUTSIDE, "budget_tokenizer"} - set(WINDOW)}


def outside_setup(task: Any, rows: Sequence[int], known: dict[str, Any]) -> Setup:
    definition = task.definition
    measured = measured_fields(
        definition, task.description, task.dataset, rows, len(task.eval_docs)
    )
    setup: Setup = replace(
        definition.setup,
        **measured | dict.fromkeys(UNKNOWN_OUTSIDE, UNKNOWN) | known,
        stop_seed=definition.setup.stop_seed if "stop_seed" in task.features else None,
        backend_cuts=UNKNOWN,
        made_by=OUTSIDE,
    )
    return setup


def check_context(
    row: Record, context: Context, doc: Doc, setup: Setup, counter: ContextCounter | None
) -> None:
    """Refuse a row whose context contradicts the declared setup, which `doc` has."""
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


_EVIDENCE = "predicted_evidence"


@dataclass(frozen=True)
class ScoredReplies:
    run: Run  # of the questions that have a reply
    task: Any
    missing: list[str]  # the ids of questions without a reply
    unknown: list[str]  # the ids of replies to no question
    doubts: list[str]  # whether the replies belong to these questions


def score_replies(
    source: Path | Iterable[Any],
    task_name: str,
    settings: dict[str, Any],
    include_path: str | Path | None,
    think_end_token: str | None,
    reply_key: str | None,
) -> ScoredReplies:
    replies, path = read_replies(source, reply_key), name_of(source)
    sample = next((reply.row for reply in replies if reply.is_sample), None)
    if sample and settings.get("stop_seed") is None:
        settings = settings | {"stop_seed": sample.fields["doc"].get("stop_seed")}
    if (logged := logged_setup(source, task_name)) and logged.own_history:
        settings = {"own_history": True} | settings
    task = load_task(task_name, settings, include_path)
    docs, replies = task.eval_docs.to_list(), _under_one_filter(replies, task.description.filter)
    ids = [_id_of(reply, docs, path) for reply in replies]
    require_unique(ids, "reply", path)
    by_id, asked = dict(zip(ids, replies, strict=True)), {doc["id"] for doc in docs}
    answered = [(row, doc, by_id[doc["id"]]) for row, doc in enumerate(docs) if doc["id"] in by_id]
    if not answered:
        raise SeekqaError(
            f"{path}: all {len(ids)} ids are unknown to {task_name} on this data, and all its "
            f"{len(docs)} questions are missing. Check --task, --data and --split."
        )
    missing = [doc["id"] for doc in docs if doc["id"] not in by_id]
    _check_no_row_was_swallowed(replies, set(missing))
    counter = task.named_counter() if settings.get("tokenizer") else None
    declared = declared_settings(task, settings, think_end_token, counter)
    known = (logged_settings(source, logged, declared) if logged else {}) | declared
    setup = outside_setup(task, [number for number, _, _ in answered], known)
    doubts = list(_doubts(task, path, [(doc, reply) for _, doc, reply in answered]))
    contexts = _contexts(task, [reply.row for _, _, reply in answered], doubts)
    has_reasoning = any(item.reply.reasoning is not None for item in replies)
    questions = []
    for (number, doc, reply), context in zip(answered, contexts, strict=True):
        own: Scores = {}
        if context is not None:
            check_context(reply.row, context, doc, setup, counter)
            doc = doc | {"context": context if isinstance(context, str) else "\n".join(context)}
            own = measure(task.definition, doc, doc["context"], counter)
        received = reply.reply.split_at(think_end_token)
        if think_end_token or has_reasoning:
            own[CUT_OFF] = float(received.is_cut_off(think_end_token, ""))
        doc = with_last_turns(doc, task.definition.setup.history_turns)
        questions.append(_question(task, number, doc, reply._replace(reply=received), own))
    review(questions, task.description.headline)
    return ScoredReplies(
        run=Run(
            task=task.task_name,
            description=task.description,
            model=Model(setup.model_name, OUTSIDE),
            setup=setup,
            totals=totals_of(task, [question.values for question in questions]),
            signature_text=signature(task.task_name, setup),
            source=Source(path),
            read_questions=lambda: questions,
        ),
        task=task,
        missing=missing,
        unknown=[identifier for identifier in ids if identifier not in asked],
        doubts=doubts,
    )


def _under_one_filter(replies: list[ReplyRow], wanted: str) -> list[ReplyRow]:
    """A samples file repeats each question under every filter of its task."""
    filters = [reply.row.fields.get("filter") if reply.is_sample else wanted for reply in replies]
    kept = wanted if wanted in filters else next(iter(filters), wanted)
    return [reply for reply, name in zip(replies, filters, strict=True) if name == kept]


def _check_no_row_was_swallowed(replies: list[ReplyRow], missing: set[str]) -> None:
    """In a table, a quotation mark that opens a cell runs over the next lines until it closes."""
    for reply in replies if missing else []:
        for cell in reply.row.fields.values():
            later_lines = cell.partition("\n")[2] if isinstance(cell, str) else ""
            if lost := missing.intersection(re.split(r"[\r\n\t,;]", later_lines)):
                reply.row.fail(
                    f"a quotation mark opens a cell that takes in the row of {min(lost)!r}",
                    "Write the file with a CSV library, or as JSON Lines.",
                )


def _contexts(task: Any, rows: list[Record], doubts: list[str]) -> list[Context | None]:
    """What each row says that its model was shown. Unless all say, none counts."""
    nothing: list[Context | None] = [None] * len(rows)
    if task.description.corpus != QASPER.name:
        return nothing
    passages = passages_by_id(task.dataset.records(task.definition.split))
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


def _question(task: Any, number: int, doc: Doc, reply: ReplyRow, own: Scores) -> Question:
    cluster, scoring, text = doc[task.description.cluster], task.scoring, reply.reply.text
    if reply.is_sample:  # its run may have chosen the context or the history
        logged = reply.row.fields["doc"]
        doc = doc | {key: logged[key] for key in ("context", "history") if key in logged}
    if reply.is_whole_answer:
        text = text.replace("\n", " ")
    if reply.is_authors and scoring.score_prediction:
        if reply.is_whole_answer:
            reply.row.fields["predicted_answer"] = text
        text = scoring.prediction_text(doc, reply.row) if scoring.prediction_text else text
        row = task.scorecard.row(scoring.score_prediction(doc, reply.row), own, text, cluster)
    else:
        is_filtered = reply.is_sample and reply.row.fields.get("filter", "none") != "none"
        scored = text if is_filtered else task.filtered(doc, text)[0]
        scores = task.config.process_results(doc, [scored])
        row, text = task.scorecard.row(scores, own, scored, cluster), first_text(scored)
    return Question(
        number,
        doc["id"],
        str(cluster),
        doc,
        doc["context"],
        text,
        scoring.answer(text),
        row,
        reply.reply,
    )


def _doubts(task: Any, path: str, answered: list[tuple[Doc, ReplyRow]]) -> Iterator[str]:
    # Tasks share question ids, so only the file's name, docs and prompts can tell them apart.
    name = task.task_name
    if (ran := task_of_samples(Path(path))) not in (None, name):
        yield f"These are {ran}'s replies scored as {name}, not a {name} score."
    elif differing := sum(not _is_own_sample(task, doc, reply) for doc, reply in answered):
        yield (
            f"{differing} of {len(answered)} samples were logged with other docs or prompts than "
            f"{name}'s. These are another task's replies scored as {name}, not a {name} score."
        )
    if any(
        reply.position is not None and reply.row.fields.get("gold") is None for _, reply in answered
    ):
        yield (
            "These replies have neither ids nor gold answers, so they were matched by position and "
            "their order could not be checked."
        )


def _is_own_sample(task: Any, doc: Doc, reply: ReplyRow) -> bool:
    if not reply.is_sample or "arguments" not in reply.row.fields:
        return True
    logged = reply.row.fields["doc"]
    if task.definition.setup.own_history:
        doc = doc | {"history": logged.get("history", [])}
    elif "history" in doc and "history" in logged:
        doc = with_last_turns(doc, len(logged["history"]))
    # A budget keeps only a start of the context, and the `context` setting replaces it.
    if task.description.takes_context or doc["context"].startswith(logged.get("context", "")):
        doc = doc | {"context": logged.get("context")}
    if any(logged.get(key, value) != value for key, value in doc.items() if key != "stop_seed"):
        return False
    # The window may have trimmed the context, and shots or a template may stand around the text.
    frame = task.doc_to_text(doc | {"context": "\0"}).split("\0")
    prompt = logged_prompt(reply.row)
    return all(part.strip() in prompt for part in frame)


def _id_of(reply: ReplyRow, docs: list[Doc], path: str) -> str:
    if reply.position is None:
        return str(reply.id)
    if not 0 <= reply.position < len(docs):
        return str(reply.position)
    doc = docs[reply.position]
    if reply.row.fields.get("gold") not in (None, doc["answers"], str(doc["answers"])):
        raise SeekqaError(
            f"{path}: prediction {reply.position} has other gold answers than the question in "
            f"that place, {doc['id']!r}. OpenCompass matches by position: give the --data that "
            "it ran on, and join the shards of a split run, numbering them through."
        )
    return str(doc["id"])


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
        for key, value in ((name, total.value), (f"{name}_stderr", total.stderr)):
            yield f"{key},{run.description.filter}", "N/A" if value is None else value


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


_IDS_LISTED = 5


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
    source = full_path(replies) if isinstance(replies, str | Path) else replies
    settings |= {"data": data, "stop_seed": stop_seed}
    scored = score_replies(source, task, settings, include_path, think_end_token, reply_key)
    saved = {"saved": str(save(scored, full_path(output_path)))} if output_path else {}
    run, advisor = scored.run, scored.task.advisor(think_end_token)
    return {
        "task": task,
        "label": run.label,
        "version": scored.task.VERSION,
        "definition": run.setup.definition,
        "split": run.setup.split,
        "data_sha256": scored.task.dataset.files[run.setup.split].sha256,
        "origin": run.setup.origin,
        "n": run.asked,
        "total": len(scored.task.eval_docs),
        "scores": {name: total.value for name, total in run.totals.items()},
        "stderr": {name: total.stderr for name, total in run.totals.items()},
        "missing_as_zero": _missing_as_zero(scored),
        "tokens": token_totals([question.received for question in run.questions]),
        "missing": scored.missing,
        "unknown": scored.unknown,
        "warnings": [*scored.doubts, *advisor.warnings(run.findings)],
    } | saved


def _missing_as_zero(scored: ScoredReplies) -> dict[str, float]:
    """The total of a data set's own script, if it has one that counts a missing answer as 0."""
    run, scoring = scored.run, scored.task.scoring
    if not (scored.missing and scoring.score_prediction):
        return {}
    name, answered = scoring.metric.name, len(run.questions)
    value = run.reported(name)
    return {} if value is None else {name: value * answered / (answered + len(scored.missing))}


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
    if result["origin"] != "official" or result["missing"]:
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
