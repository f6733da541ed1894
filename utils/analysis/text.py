"""Comparisons and scores as text, for a terminal or for Markdown."""

import re
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from ..messages import visible
from .diff import wording
from .diff.compute import Diff

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_IDS_LISTED = 5


def diff_text(result: Diff, markdown: bool = False) -> str:
    escape = as_markdown if markdown else one_line

    def table(rows: list[list[str]], headers: Sequence[str], text_columns: int) -> str:
        escaped = [[*map(escape, row[:text_columns]), *row[text_columns:]] for row in rows]
        return grid(escaped, headers, text_columns, markdown)

    def section(title: str, remarks: list[str]) -> str:
        heading = f"**{escape(title)}**\n" if markdown else escape(title)
        return "\n".join([heading, *(f"- {escape(remark)}" for remark in remarks)])

    headlines = table(wording.headline_rows(result), wording.HEADLINE_HEADERS, 3)
    blocks = [wording.HEADLINE_CAPTION, headlines]
    if rows := wording.summary_rows(result):
        blocks += [wording.SUMMARY_CAPTION, table(rows, wording.SUMMARY_HEADERS, 5)]
    general, own = wording.remarks(result)
    blocks += [section("Notes", general)] if general else []
    for number, (each, remarks) in enumerate(zip(result.comparisons, own, strict=True), 1):
        blocks.append(section(wording.heading(number, each), remarks))
    return "\n\n".join(blocks)


def score_text(result: dict[str, Any]) -> str:
    rows = [
        [one_line(name), wording.figure(value), wording.figure(result["stderr"][name])]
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
    after += [f"Warning: {warning}" for warning in result["warnings"]]
    table = grid(rows, ["metric", "value", "stderr"], 1)
    return "\n".join([*map(one_line, lines), "", table, "", *map(one_line, after)])


def grid(
    rows: list[list[str]], headers: Sequence[str], text_columns: int, markdown: bool = False
) -> str:
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    style = "pipe" if markdown else "simple"
    return tabulate(rows, headers, tablefmt=style, colalign=alignment, disable_numparse=True)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def as_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))
