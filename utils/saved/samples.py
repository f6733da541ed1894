"""Read the rows of an lm-eval samples file into a run's questions."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ..data.fields import Record, numbered
from ..messages import SeekqaError
from ..records.description import Description
from ..records.question import Question
from ..records.reply import DOC_KEY, Reply
from ..records.states import review
from .files import RERUN, NoSamplesError, logged_prompt, logged_reply, read_samples, samples_path

_NUMBER_OR_NULL, _TEXT_OR_NUMBER = int | float | None, str | int


def sample_rows(
    results_path: Path | None, results: Mapping[str, Any], task: str
) -> Iterator[Record]:
    """From the results themselves, if `simple_evaluate` gave them, or from the file beside them."""
    # lm-eval's command adds the hashes as it saves. Before 0.4.3 it saved neither of these keys.
    is_of_simple_evaluate = "n-samples" in results and "task_hashes" not in results
    if results_path is None or is_of_simple_evaluate:
        where = results_path or "the results given"
        rows = (results.get("samples") or {}).get(task)
        if not rows:
            raise NoSamplesError(f"No samples are in {where}. Evaluate with log_samples=True.")
        copies = (dict(row) if isinstance(row, Mapping) else row for row in rows)
        yield from numbered(copies, f"{where}, {task}: sample")
        return
    path, hashes, docs = samples_path(results_path, results, task), hashlib.sha256(), set()
    for row in read_samples(path):
        hashed = (row.fields.get(f"{part}_hash") for part in ("doc", "prompt", "target"))
        hashes.update("".join(map(str, hashed)).encode(errors="replace"))
        docs.add(str(row.fields.get("doc_id")))
        yield row
    # lm-eval's count is wrong after some flags, but its hash of what it logged is not.
    expected = results.get("n-samples", {}).get(task, {}).get("effective")
    is_as_logged = hashes.hexdigest() == results["task_hashes"].get(task)
    if not (docs and (is_as_logged or expected in (None, len(docs)))):
        raise SeekqaError(
            f"{path} has {len(docs)} samples, but the run scored {expected}: the file is "
            f"half-written or was edited. {RERUN}"
        )


def questions_in(
    rows: Iterable[Record],
    about: Description,
    shots: int | None,
    has_todays_rules: bool,
    keeps_text: bool,
) -> list[Question]:
    questions = []
    contexts: dict[str, str] = {}  # one copy of each, since the questions on a text all repeat it
    for row in rows:
        if row.fields.get("filter", about.filter) == about.filter:
            questions.append(question := _question(row, about, keeps_text))
            question.context = contexts.setdefault(question.context, question.context)
            try:
                question.values |= _unlogged_scores(question, about, has_todays_rules)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                row.fail(f"a field of its doc is missing or damaged ({error!r})")
    review(questions, about.headline, shots)
    return questions


def _question(row: Record, about: Description, keeps_text: bool) -> Question:
    doc = row.child("doc")
    doc.fields = {"title": "", "question": "", **doc.fields}  # a user's docs may do without
    doc.get("title", str, "text")
    doc.get("question", str, "text")
    if about.per_annotation:
        identifier, context = None, doc.get("abstract", str, "text")
        doc.fields["answers"] = [doc.get("answer", str, "text")]
    else:
        identifier, context = doc.get("id", str, "text"), doc.get("context", str, "text")
        doc.get("answers", list, "a list")
    cluster = str(doc.get(about.cluster, _TEXT_OR_NUMBER, "text"))
    for name in ("context", "background", *(() if keeps_text else ("history",))):
        doc.fields.pop(name, None)

    names = _without_errors(*row.fields.get("metrics") or about.averaged)
    values = {name: row.fields[name] for name in names if name in row.fields}
    for name in (*about.averaged, "trimmed"):
        if not isinstance(values.get(name), _NUMBER_OR_NULL):
            row.fail(f"the field {name!r} must be a number, but is {values[name]!r}")
    reply = _chosen_answer(row, about.choices) if about.choices else logged_reply(row)
    return Question(
        number=row.fields.get("doc_id", 0),
        id=identifier,
        cluster=cluster,
        doc=doc.fields,
        context=context,
        prompt=logged_prompt(row) if keeps_text else "",
        reply=reply,
        answer=about.scoring.answer(reply),
        values=values,
        target=str(row.fields.get("target")),
        received=logged_record(doc, reply),
    )


@cache
def _without_errors(*metrics: str) -> list[str]:
    return [name for name in metrics if not name.endswith("_stderr")]


def _unlogged_scores(
    question: Question, about: Description, has_todays_rules: bool
) -> dict[str, Any]:
    """Every score after --predict_only, and the lenient one where its rule has changed since."""
    values, scoring, lenient = question.values, about.scoring, about.lenient_metric
    if about.packs_scorer and question.id and about.headline not in values:
        return about.packs_scorer(question.doc, [question.reply])
    if not lenient or (has_todays_rules and lenient in values):
        return {}
    assert scoring.metric and scoring.lenient_answer
    answer = scoring.lenient_answer(question.reply)
    return {lenient: scoring.metric.lenient_value(question.doc, answer)}


def logged_record(doc: Record, text: str) -> Reply:
    return Reply.restored(doc.child(DOC_KEY).fields if DOC_KEY in doc.fields else {}, text)


def _chosen_answer(row: Record, choices: list[str]) -> str:
    try:
        scores = [float(choice[0]) for choice in row.get("filtered_resps", list, "a list")]
        return max(zip(scores, choices, strict=True), key=lambda pair: pair[0])[1]
    except (TypeError, ValueError, LookupError):
        row.fail(f"'filtered_resps' does not hold the log-likelihoods of {' and '.join(choices)}")
