"""`seekqa score`: score saved replies with a task's own definition, and no model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..data.files import full_path
from ..records.reply import token_totals, tokens_text
from ..runs.outside import ScoredReplies, score_replies
from ..runs.saving import save
from .text import figure, grid, one_line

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
