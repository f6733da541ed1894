"""`seekqa score`: score saved replies with a task's own definition, and no model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.files import full_path
from ..harness.loading import load_task
from ..harness.task import SeekqaTask
from ..messages import SeekqaError
from ..metrics.answer import reasoning_end
from ..metrics.statistics import mean
from ..protocols.abstention import ABSTENTION_METRICS, abstention_value
from ..records.findings import count_states, warnings_of
from ..records.hashing import digest
from ..records.own_settings import users_settings
from ..records.question import Question
from ..records.setup import Setup
from ..records.states import review
from ..run.budget import ContextCounter
from ..saved.finding import origin_of_samples
from ..saved.reading import read_runs
from .declared import known_settings
from .doubts import doubts_about
from .matching import Matches, match_replies
from .reply_files import Kind, ReplyRow, read_replies
from .saving import Figures, save_run
from .scoring import Scorer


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
    rows = [_with_reasoning_apart(row, think_end_token) for row in rows]

    # lm-eval's samples file, and the results file beside it, tell how its replies were made.
    origin = origin_of_samples(path) if path else None
    logged = None
    if origin and origin.results_path and origin.task == task:
        logged = read_runs(origin.results_path)[task].setup
    if logged and logged.own_history:
        settings.setdefault("own_history", True)
    if stop_seed is None and rows[0].kind is Kind.SAMPLE:
        stop_seed = rows[0].row.fields["doc"].get("stop_seed")
    settings |= {"data": data, "stop_seed": stop_seed}

    loaded = load_task(task, settings, include_path)
    matches = _matches(loaded, rows, where)
    counter = ContextCounter(loaded.named_tokenizer()) if settings.get("tokenizer") else None
    setup = loaded.setup_of([item.number for item in matches.answered])
    setup = replace(setup, **known_settings(loaded, settings, logged, counter))
    if think_end_token:
        setup = replace(setup, think_end_token=digest(think_end_token))

    warnings = list(doubts_about(loaded, matches.answered, origin.task if origin else None))
    if setup.fault_mark:
        warnings.append(f"These replies were {setup.fault_mark}.")
    scorer = Scorer(loaded, setup, counter, think_end_token)
    questions = scorer.questions(matches.answered, warnings)
    review(questions, loaded.description.headline, setup.shots)
    findings = count_states(questions, loaded.description.headline)
    warnings += warnings_of(findings, loaded.format_advice)

    metadata = loaded.saved_metadata(setup, questions, findings)
    figures = _figures(loaded, questions)
    result = _result(loaded, setup, matches, questions, figures)
    result |= {"tokens": metadata["tokens"], "warnings": warnings}
    if output_path:
        metadata |= {"step": setup.step} | users_settings(settings)
        saved = save_run(loaded, metadata, figures, questions, full_path(output_path))
        result["saved"] = str(saved)
    return result


def _with_reasoning_apart(row: ReplyRow, think_end_token: str | None) -> ReplyRow:
    end = think_end_token or reasoning_end(row.reply.text)
    return replace(row, reply=row.reply.split_at(end))


def _matches(task: SeekqaTask, rows: list[ReplyRow], where: str) -> Matches:
    matches = match_replies(rows, task.eval_docs.to_list(), task.description.filter, where)
    if not matches.answered:
        raise SeekqaError(
            f"{where}: all {len(matches.unknown)} ids are unknown to {task.task_name} on this "
            f"data, and all its {len(matches.missing)} questions are missing. Check --task, --data "
            "and --split."
        )
    return matches


def _figures(task: SeekqaTask, questions: list[Question]) -> Figures:
    """Each metric and standard error, aggregated as lm-eval would."""
    aggregations = task.aggregation()
    names = dict.fromkeys(name for question in questions for name in question.values)
    figures = {}
    for name in names:
        values = [question.values[name] for question in questions if name in question.values]
        figures[name] = _number(aggregations[name](values))
    return figures


def _number(figure: float | str) -> float | None:
    """The figure as a float, or None if it is lm-eval's "N/A"."""
    return None if isinstance(figure, str) else float(figure)


def _result(
    task: SeekqaTask, setup: Setup, matches: Matches, questions: list[Question], figures: Figures
) -> dict[str, Any]:
    """docs/reference/formats.md explains each key."""
    scores = {name: value for name, value in figures.items() if not name.endswith("_stderr")}
    return {
        "task": task.task_name,
        "label": task.description.label_of_run(setup),
        "version": task.VERSION,
        "definition": setup.definition,
        "split": setup.split,
        "data_sha256": task.dataset.files[task.split].sha256,
        "origin": setup.origin,
        "n": len(questions),
        "total": len(task.all_docs),
        "scores": scores,
        "stderr": {name: figures[f"{name}_stderr"] for name in scores},
        "missing_as_zero": _with_missing_as_zero(task, matches, scores),
        "abstention": _abstention(task, questions),
        "with_more_lines": sum(_has_unscored_lines(question) for question in questions),
        "missing": matches.missing,
        "unknown": matches.unknown,
    }


def _with_missing_as_zero(task: SeekqaTask, matches: Matches, scores: Figures) -> dict[str, float]:
    """The figures of the QASPER authors' script, which counts a missing prediction as 0."""
    if not matches.missing or task.scoring.score_evidence is None:
        return {}
    share = len(matches.answered) / (len(matches.answered) + len(matches.missing))
    of_authors = {name: scores.get(name) for name in ("answer_f1", "evidence_f1")}
    return {name: value * share for name, value in of_authors.items() if value is not None}


def _abstention(task: SeekqaTask, questions: list[Question]) -> dict[str, float | None]:
    figures = {}
    for metric in ABSTENTION_METRICS:
        values = [
            abstention_value(metric, task.scoring, item.doc, item.reply) for item in questions
        ]
        figures[metric] = _number(mean(values))
    return figures


def _has_unscored_lines(question: Question) -> bool:
    """Whether the reply goes on after the line that was scored."""
    _, answer, rest = question.reply.partition(question.answer or "\0")
    return bool(answer) and "\n" in rest.rstrip()
