"""`seekqa report` and `seekqa diff --html`: one page that needs no other file and no network.

Python writes the overview into `report.html`, and the questions into it as JSON. The page's
scripts draw the list and the open question from that JSON.
"""

import json
from collections import Counter, defaultdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ...data.output import write_output
from ...messages import SeekqaError, printable
from ...records.reply import token_totals, tokens_text
from ...records.states import STATES
from ...saved.metrics import current_total
from ...saved.run import SavedRun, Source
from .. import diff_text
from ..cautions import ANSWER_TYPE_NOTE
from ..diff import Comparison, Diff, diff_sides
from ..naming import model_names
from ..sides import Sides
from ..wording import figure, listed
from .page_data import page_data
from .recipe import Recipe, recipe_of
from .sections import Section

_HALF_BAR_WIDTH = 100  # in the units of the template's SVG


def report_runs(sides: Sides, tasks: str | None, path: Path) -> None:
    """Write a page with the comparisons, and with each run that they do not show whole."""
    if tasks and not sides.are_two and len(listed(tasks)) == 1:
        sides = _with_only_task(sides, listed(tasks)[0])
        tasks = None
    result = diff_sides(sides, tasks, may_be_empty=True)
    shown_whole = _runs_shown_whole(result.comparisons) if sides.are_two else set()
    alone = [headline.run for headline in result.headlines if headline.run not in shown_whole]
    write_report(result, path, alone)


def _with_only_task(sides: Sides, task: str) -> Sides:
    if task not in sides.first:
        raise SeekqaError(f"The run has no task {task}. Pick from: {', '.join(sides.first)}.")
    side = {task: sides.first[task]}
    return Sides(side, side, sides.notes)


def _runs_shown_whole(comparisons: list[Comparison]) -> set[SavedRun]:
    """The runs that share all their questions with the other side of some comparison."""
    whole = set()
    for comparison in comparisons:
        run_a, run_b = comparison.runs
        if comparison.n_shared == comparison.n_a:
            whole.add(run_a)
        if comparison.n_shared == comparison.n_b:
            whole.add(run_b)
    return whole


def write_report(result: Diff, path: Path, alone: list[SavedRun]) -> None:
    """Write a page with a section for each comparison, and one for each run in `alone`."""
    sections = _sections(result.comparisons, alone)
    runs = [headline.run for headline in result.headlines]
    page = _template().render(
        result=result,
        sections=sections,
        json_scripts={name: _as_script(data) for name, data in page_data(sections).items()},
        recipes=_recipes(runs),
        is_benchmark=all(_is_benchmark(run) for run in runs),
        bar_scale=_bar_scale(result.comparisons),
        answer_type_note=ANSWER_TYPE_NOTE,
        states=STATES,
        totals_of=_totals_of,
        tokens_of=_tokens_of,
        figure=figure,
        diff_text=diff_text,
    )
    write_output(path, [page.encode()])


def _sections(comparisons: list[Comparison], alone: list[SavedRun]) -> list[Section]:
    names = model_names(alone, notes=[])
    sections = [Section.of_comparison(comparison) for comparison in comparisons]
    sections += [Section.of_task(run, names[run]) for run in alone]

    # Two runs may each have a section on one task. Their keys are then "quac" and "quac_".
    uses: Counter[str] = Counter()
    for section in sections:
        plain_key = section.key
        section.key = plain_key + "_" * uses[plain_key]
        uses[plain_key] += 1
    return sections


def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_with_control_codes_spelled_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def _with_control_codes_spelled_out(value: object) -> object:
    """Jinja calls this on all that it prints. Markup is the page's own, and stays as it is."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


def _as_script(data: object) -> Markup:
    """JSON for a script element. It has no `<`, so no text can end the element."""
    text = json.dumps(data, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))


def _recipes(runs: list[SavedRun]) -> dict[Source, Recipe]:
    """One command for each results file. No command repeats a user's own system."""
    runs_by_source = defaultdict(list)
    for run in runs:
        if not run.is_outside:
            runs_by_source[run.source].append(run)
    return {source: recipe_of(its_runs) for source, its_runs in runs_by_source.items()}


def _is_benchmark(run: SavedRun) -> bool:
    return run.setup.origin == "official" and not run.setup.is_partial


def _bar_scale(comparisons: list[Comparison]) -> float:
    """One scale for all bars that show a difference, at which the longest just fits."""
    ends: list[float] = []
    for comparison in comparisons:
        ends += comparison.ci95 or [comparison.delta or 0.0]
    furthest = max((abs(end) for end in ends), default=0.0)
    return _HALF_BAR_WIDTH / (furthest or 1.0)


def _totals_of(run: SavedRun) -> dict[str, float | None]:
    """Each of the run's metrics, by today's rules."""
    return {metric: current_total(run, metric).value for metric in run.totals}


def _tokens_of(run: SavedRun) -> str:
    """How many tokens the run took, in words. Empty if that is not known."""
    totals = token_totals([question.received for question in run.questions])
    return tokens_text(totals) if totals["questions"] else ""
