"""What `seekqa score` prints for a terminal."""

from collections.abc import Iterator
from typing import Any

from ..analysis.wording import figure, grid, one_line
from ..protocols.abstention import ABSTAINED, PRECISION, RECALL
from ..records.reply import tokens_text

_IDS_LISTED = 5


def score_text(result: dict[str, Any]) -> str:
    """The result of `seekqa.score` as a table of metrics, with remarks above and below."""
    rows = [
        [one_line(name), figure(value), figure(result["stderr"][name])]
        for name, value in result["scores"].items()
    ]
    table = grid(rows, ["metric", "value", "stderr"], text_columns=1)
    above = "\n".join(map(one_line, _lines_above(result)))
    below = "\n".join(map(one_line, _lines_below(result)))
    return f"{above}\n\n{table}\n\n{below}"


def _lines_above(result: dict[str, Any]) -> Iterator[str]:
    label = f"; {result['label']}" if result["label"] else ""
    yield (
        f"{result['task']} (version {result['version']}{label}), {result['origin']} data, "
        f"{result['split']} split: {result['n']} of {result['total']} questions scored"
    )
    if result["origin"] != "official" or result["n"] < result["total"]:
        yield "These are not benchmark scores."


def _lines_below(result: dict[str, Any]) -> Iterator[str]:
    for name, value in result["missing_as_zero"].items():
        yield (
            "With missing predictions counted as 0, as the authors' script does: "
            f"{name} {figure(value)}"
        )
    abstention = result["abstention"]
    if abstention[ABSTAINED]:
        yield (
            f"{abstention[ABSTAINED]:.1%} of the replies abstain, with a precision of "
            f"{figure(abstention[PRECISION])} and a recall of {figure(abstention[RECALL])}."
        )
    if result["with_more_lines"]:
        yield (
            f"{result['with_more_lines']} of {result['n']} replies have more lines than the first, "
            "which is all that is scored."
        )
    yield _ids_line(result["missing"], "missing", "without a reply")
    yield _ids_line(result["unknown"], "unknown", "not asked by this task")
    if result["tokens"]["questions"]:
        yield tokens_text(result["tokens"])
    for warning in result["warnings"]:
        yield f"Warning: {warning}"
    if "saved" in result:
        yield f"Saved as {result['saved']}"


def _ids_line(ids: list[str], kind: str, meaning: str) -> str:
    line = f"{len(ids)} {kind} ids"
    if ids:
        line += f", {meaning} and not scored: {', '.join(ids[:_IDS_LISTED])}"
    if len(ids) > _IDS_LISTED:
        line += ", ... (--json lists all)"
    return line
