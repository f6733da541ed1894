"""`seekqa report` and `seekqa diff --html`: one page that needs no other file and no network."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...data.output import write_output
from ...messages import SeekqaError, visible
from ...records.reply import token_totals, tokens_text
from ...runs.repeating import recipe_of
from ...runs.run import Run
from ...runs.values import clustered_values, total_of
from ..cautions import cautions_of
from ..diff import wording
from ..diff.compute import Diff, Side, diff_runs
from ..names import listed, model_names
from ..notes import ANSWER_TYPE_NOTE
from ..text import figure
from . import breakdown
from .page_data import FILTERS, PageData
from .sections import Section


def report_runs(first: Side, second: Side, tasks: str | None, path: Path) -> None:
    """The comparisons, and every task that they do not show whole."""
    if tasks and first is second and len(names := listed(tasks)) == 1:
        if names[0] not in first:
            raise SeekqaError(f"The run has no task {names[0]}. Pick from: {', '.join(first)}.")
        first = second = {names[0]: first[names[0]]}
        tasks = None
    result = diff_runs(first, second, tasks, may_be_empty=True)
    whole = {
        run
        for pair in result.comparisons
        for run, size in zip(pair.runs, (pair.n_a, pair.n_b), strict=True)
        if pair.n_shared == size and first is not second
    }
    write_report(result, path, [item.run for item in result.headlines if item.run not in whole])


def write_report(result: Diff, path: Path, alone: list[Run]) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_visible_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = model_names(alone, [])
    sections = [
        *map(Section.of_comparison, result.comparisons),
        *(Section.of_task(run, names[run]) for run in alone),
    ]
    data = PageData(sections)
    ends = (end for pair in result.comparisons for end in pair.ci95 or [pair.delta or 0.0])
    page = environment.get_template("report.html").render(
        result=result,
        sections=sections,
        scale=100 / (max(map(abs, ends), default=0.0) or 1.0),  # of the bars that show differences
        is_benchmark=all(
            headline.run.setup.origin == "official" and not headline.run.setup.is_partial
            for headline in result.headlines
        ),
        lists=_as_script(data.lists),
        details=_as_script(data.details),
        answer_type_note=ANSWER_TYPE_NOTE,
        cautions=_cautions,
        filters=FILTERS,
        recipe_of=recipe_of,
        totals=_totals,
        tokens=_tokens,
        figure=figure,
        wording=wording,
        breakdown=breakdown,
    )
    write_output(path, [page.encode()])


def _cautions(section: Section) -> list[str]:
    return [
        f"{name}: {caution.text}."
        for run, name in zip(section.runs, section.short_names, strict=True)
        for caution in cautions_of([(run, run.findings)])
    ]


def _totals(run: Run) -> dict[str, float | None]:
    """Each of its metrics, by today's rules."""
    values = {
        name: clustered_values(run, run.questions, name)
        for name, total in run.totals.items()
        if total.is_outdated
    }
    return {name: total_of(run, name, values.get(name)).value for name in run.totals}


def _tokens(run: Run) -> str:
    totals = token_totals([question.received for question in run.questions])
    return tokens_text(totals) if totals["questions"] else ""


def _as_script(data: object) -> Markup:
    """With no `<` in it, no text can end the element or open a comment."""
    return Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _as_visible_text(value: Any) -> Any:
    return visible(value) if type(value) is str else value
