"""`seekqa diff --html`: one page that needs no other file and no network."""

import io
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from ..messages import SeekqaError, visible
from . import breakdown, wording
from .compare import Comparison, Diff


def write_report(result: Diff, path: Path) -> None:
    page = html_report(result)
    try:
        if path.is_file() and path.suffix.lower() in (".json", ".jsonl"):
            raise SeekqaError(f"--html would overwrite {path}. Give the page a name of its own.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise SeekqaError(f"Cannot write {path} ({error.strerror}). Give another file.") from None


def html_report(result: Diff) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_visible_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    scored = [each for each in result.comparisons if each.delta is not None]
    return environment.get_template("report.html").render(
        result=result, plot=_plot(scored) if scored else None, wording=wording, breakdown=breakdown
    )


def _as_visible_text(value: Any) -> Any:
    return visible(value) if type(value) is str else value


def _plot(comparisons: list[Comparison]) -> Markup:
    """Safe as markup: the only text in it is the pack's own task and metric names."""
    figure = Figure(figsize=(9, 0.9 + 0.42 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="#888888", linewidth=0.8)
    labels = []
    for row, each in enumerate(comparisons):
        if each.ci95:
            axes.plot(each.ci95, [row, row], color="#1f5fa8", marker="|")
        axes.plot(each.delta or 0.0, row, "o", color="#1f5fa8")
        protocols = "same protocol" if each.same_protocol else "different protocols"
        labels.append(f"{each.a} - {each.b}\n{each.metric}, {protocols}")
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    left, right = axes.get_xlim()
    axes.set_xlim(max(left, -1.02), min(right, 1.02))  # an interval from two clusters is far wider
    axes.set_xlabel("A - B on the shared questions, with 95% interval")
    axes.spines[["top", "right"]].set_visible(False)
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "seekqa"}):
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
