"""Comparisons and scores as text, for a terminal or for Markdown."""

import re
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from ..messages import visible
from . import wording
from .compare import Diff

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_IDS_LISTED = 5


def diff_text(result: Diff, markdown: bool = False) -> str:
    escape = _markdown if markdown else _one_line
    blocks = []
    if result.comparisons:
        rows = [wording.summary_row(each) for each in result.comparisons]
        style = "pipe" if markdown else "simple"
        blocks += [_table(rows, wording.SUMMARY_HEADERS, 4, style), wording.SUMMARY_CAPTION]
        blocks += wording.data_warnings(result.comparisons)
    sections = [(wording.heading(each), wording.remarks(each)) for each in result.comparisons]
    sections += [(f"qasper_bool, {r.model}", wording.yes_no_remarks(r)) for r in result.yes_no]
    for title, remarks in sections:
        heading = f"**{escape(title)}**\n" if markdown else escape(title)
        blocks.append("\n".join([heading, *(f"- {escape(remark)}" for remark in remarks)]))
    return "\n\n".join(blocks)


def score_text(result: dict[str, Any]) -> str:
    rows = [
        [name, wording.figure(value), wording.figure(result["stderr"][name])]
        for name, value in result["scores"].items()
    ]
    lines = [
        f"{result['task']} (version {result['version']}), {result['origin']} data: "
        f"{result['n']} of {result['total']} questions scored"
    ]
    if result["origin"] != "official" or result["missing"]:
        lines.append("These are not benchmark scores.")
    lines += ["", _table(rows, ["metric", "value", "stderr"], 1, "simple"), ""]
    for kind, meaning in (("missing", "without a reply"), ("unknown", "not asked by this task")):
        ids = result[kind]
        more = ", ... (--json lists all)" if len(ids) > _IDS_LISTED else ""
        listed = f", {meaning} and not scored: {', '.join(ids[:_IDS_LISTED])}{more}" if ids else ""
        lines.append(_one_line(f"{len(ids)} {kind} ids{listed}"))
    return "\n".join(lines)


def _table(rows: list[list[str]], headers: Sequence[str], text_columns: int, style: str) -> str:
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    return tabulate(rows, headers, tablefmt=style, colalign=alignment, disable_numparse=True)


def _one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def _markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _one_line(text))
