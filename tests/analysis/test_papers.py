"""Tables and figures that go into a paper as they come."""

import re
import shutil
import subprocess
from functools import partial

import numpy
import pytest
from matplotlib.colors import to_hex

import seekqa
from seekqa.analysis.table.ranks import ranks
from seekqa.cli import main
from support.running import (
    DISTILGPT2,
    SMOLLM2,
    Scripted,
    mixed,
    output_of,
    save_run,
    write_lines,
)

SWEEP = ["--rows", "setup", "--by", "budget", "--metric", "answer_f1,evidence_recall"]
BY_TURN = ["--rows", "setup", "--by", "turn"]


@pytest.mark.parametrize("size", [2, 5, 10, 20])
def test_among_equal_models_one_table_in_twenty_at_most_calls_one_worse(size):
    generator, tables, clusters = numpy.random.default_rng(size), 400, [*map(str, range(30))]
    false_alarms = 0
    for scores in generator.normal(size=(tables, size, len(clusters))).tolist():
        values = {row: list(zip(clusters, own, strict=True)) for row, own in enumerate(scores)}
        found = ranks(dict(enumerate(numpy.mean(scores, 1))), values, True)
        false_alarms += "worse" in found.values()
    assert false_alarms / tables <= 0.05 + 2 * (0.05 * 0.95 / tables) ** 0.5


@pytest.fixture
def retrieval(saved_runs):
    return saved_runs / "retrieval"


@pytest.fixture
def history(saved_runs):
    return saved_runs / "history"


@pytest.fixture
def table(capsys):
    return partial(output_of, capsys, "table")


def stubs(text):
    """The names at the left of each line of scores."""
    text = text.replace(" (a)", "")
    return [
        line.split("0.")[0].split("1.")[0].strip(" .").split()
        for line in text.splitlines()
        if re.search(r"\d\.\d{3}", line)
    ]


def test_a_study_is_laid_out_by_its_factors(retrieval, table):
    text = table(retrieval, *SWEEP)
    assert stubs(text) == [
        *(row for model in ("long", "short") for row in ([f"reader-{model}", "bm25"], ["tfidf"])),
        *(
            row
            for model in ("long", "short")
            for row in ([f"reader-{model}", "title"], ["paper"], ["evidence"])
        ),
        *(
            ["all", "models", "bm25"],
            ["tfidf"],
            ["all", "models", "title"],
            ["paper"],
            ["evidence"],
        ),
    ]
    assert re.search(r"context +20 +50 +100\n", text) and " - " not in text and "@" not in text
    assert [text.count(word) for word in ("Answer F1", "partial run", "acme")] == [1, 1, 0]


def test_a_cell_shows_the_figures_of_the_csv(retrieval, table):
    frame = seekqa.table(retrieval, rows="setup", by="budget")
    text, latex = (table(retrieval, *SWEEP[:4], "--percent", *flags) for flags in ([], ["--latex"]))
    for cell in frame.dropna(subset="low").itertuples():
        score, low, high = (f"{100 * value:.1f}" for value in (cell.score, cell.low, cell.high))
        assert re.search(rf"{score}. \[{low}, {high}\]", text)
        half = 100 * max(cell.high - cell.score, cell.score - cell.low)
        assert re.search(
            rf"{score}(}}|\$\^\\dagger\$)?\\,{{\\scriptsize \$\\pm\${half:.1f}}}", latex
        )


def test_a_hash_or_an_organisation_shows_only_where_two_would_look_alike(tmp_path, table):
    rows = seekqa.export("qasper_full", "sample")
    for size, (folder, model) in enumerate([("a", "x/m"), ("b", "y/m"), ("c", "y/other")], 1):
        (tmp_path / folder).mkdir()
        contexts = [{"id": row["id"], "context": row["passages"][:size]} for row in rows]
        file = write_lines(
            tmp_path / folder / ("own.jsonl" if size < 3 else "third.jsonl"), contexts
        )
        save_run(tmp_path / "runs", "qasper_full", settings={"model_name": model, "context": file})
    names = [" ".join(row) for row in stubs(table(tmp_path / "runs", "--rows", "setup"))]
    assert re.fullmatch(r"other third,x/m own.jsonl@\w{4},y/m own.jsonl@\w{4}", ",".join(names))


def test_names_and_where(retrieval, table, capsys):
    flags = ["--names", "tfidf=TF-IDF,bm25,reader-short=Small,budget=Tokens,answer_f1=F1"]
    text = table(
        retrieval, *SWEEP[:4], *flags, "--where", "context!=title,evidence,model=*short,reader-long"
    )
    assert stubs(text)[:3] == [["Small", "TF-IDF"], ["bm25"], ["reader-long", "TF-IDF"]]
    assert text.startswith("F1 on qasper_full (12 questions), by Tokens.") and "title" not in text
    assert (
        list(seekqa.table(retrieval, where=["budget=none", "context=title"]).budget) == ["none"] * 2
    )
    for flag, value, expected in [
        ("--names", "bm26=x", "has no bm26"),
        ("--where", "context=bm26", "They have: "),
        ("--where", "contxt=bm25", "is not valid"),
        ("--where", "context=title,budget=20", "leaves no run"),
    ]:
        assert main(["table", str(retrieval), flag, value]) == 1
        assert expected in capsys.readouterr().err


def test_a_colour_is_one_context_in_every_panel_and_recall_is_drawn_once(retrieval, drawn):
    figure = drawn(retrieval, *SWEEP)
    assert [axes.get_title() for axes in figure.axes][:2] == ["reader-long", "reader-short (a)"]
    legend = figure.legends[0]
    assert [text.get_text() for text in legend.texts] == [
        "bm25",
        "tfidf",
        "title",
        "paper",
        "evidence",
    ]
    colours = [to_hex(handle.get_color()) for handle in legend.legend_handles]
    assert len(set(colours)) == 5 and len(figure.axes) == 3
    for axes in figure.axes:
        assert [to_hex(points.get_color()) for points, _, _ in axes.containers] == colours
        assert len(axes.texts) <= 5  # what all points share is not written at each


def test_a_sweep_of_models_is_one_grid_and_ranks_within_a_context(retrieval, table):
    text = table(retrieval, "--by", "budget")
    assert len(re.findall(r"(?m)^context +model +20 +50 +100", text)) == 1
    assert "among rows with the same context" in text and "columns are not" not in text


@pytest.mark.parametrize("rows", ["model", "setup"])
def test_a_window_that_belongs_to_a_model_is_said_once(tmp_path, table, rows):
    def run(name, window):
        for budget in (20, 400):
            settings = {"model_name": name, "max_length": window, "tokenizer": DISTILGPT2}
            save_run(tmp_path, "qasper_full", Scripted(mixed), settings | {"budget": budget})

    run("long", 9000)
    run("short", 300)
    text = table(tmp_path, "--rows", rows, "--by", "budget")
    assert "short has a window of 300 tokens" in text and not re.search("window +(20|model)", text)
    run("short", 320)
    text = table(tmp_path, "--rows", rows, "--by", "budget")
    assert "has a window" not in text and re.search("window +(20|model)", text)


@pytest.mark.parametrize("by", [None, "budget"])
def test_each_bar_runs_from_its_intervals_low_end_to_its_high_end(retrieval, drawn, by):
    figure, axis = drawn(retrieval, "--rows", "setup", *(["--by", by] if by else [])), int(bool(by))
    bars = [
        tuple(segment[:, axis].round(9))
        for axes in figure.axes
        for _, _, own in axes.containers
        for lines in own
        for segment in lines.get_segments()
        if len(segment)
    ]
    for band in (
        band for axes in figure.axes for band in axes.collections if band.get_alpha() == 0.1
    ):
        corners = band.get_paths()[0].vertices.round(9)
        ends = ([y for x, y in corners if x == place] for place in set(corners[:, 0]))
        bars += [(min(own), max(own)) for own in ends if min(own) < max(own)]
    frame = seekqa.table(retrieval, rows="setup", by=by).dropna(subset="low")
    assert sorted(bars) == sorted(zip(frame.low.round(9), frame.high.round(9), strict=True))
    # Some were held to 0 or 1, or swapping the two arms would change nothing.
    assert (frame.low + frame.high - 2 * frame.score).abs().max() > 0.01


def test_a_line_style_means_one_thing_in_all_panels(retrieval, tmp_path, drawn):
    # Its tokenizer gives other recall curves, and one of its controls varies a third factor.
    for setup in ({"budget": 20}, {"budget": 50}, {"top_passages": 1}, {"context": "title"}):
        settings = {"context": "bm25", "model_name": "third", "tokenizer": SMOLLM2} | setup
        save_run(tmp_path, "qasper_full", Scripted(mixed), settings, limit=12)
    handles = drawn(retrieval, tmp_path, *SWEEP).legends[0].legend_handles
    fills = [handle.get_fillstyle() for handle in handles if handle.get_color() == "0.3"]
    assert len(set(fills)) == len(fills) > 3


def test_by_turn_fits_a_terminal_and_small_groups_set_no_scale(history, table, drawn):
    text = table(history, *BY_TURN)
    assert max(map(len, text.splitlines())) <= 100
    assert re.search(r"\n3 +16 ", text) and re.search(r"\n10 +2 ", text)
    frame, [axes, _] = seekqa.table(history, rows="setup", by="turn"), drawn(history, *BY_TURN).axes
    assert frame[frame.n == 2].low.min() < axes.get_ylim()[0] < frame[frame.n == 16].low.min()
    assert axes.get_xticklabels()[-1].get_text() == "11\n2"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_both_studies_compile_in_two_columns_without_overflow(retrieval, history, table, tmp_path):
    texts = [
        table(retrieval, *SWEEP, "--latex"),
        table(retrieval, "--latex"),
        table(history, *BY_TURN, "--latex"),
    ]
    texts.append(table(history, "--by", "history_turns", "--latex", "--percent"))
    caption = table(retrieval, *SWEEP, "--plot", tmp_path / "plot.pdf").partition("plot.pdf':")[2]
    texts.append(rf"\begin{{figure}}{caption}\end{{figure}}")
    assert all(re.search(r"\\label\{(tab|fig):[\w-]+\}", text) for text in texts)
    preamble = r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs}\textwidth455pt"
    (tmp_path / "p.tex").write_text(
        "\n".join([preamble, r"\begin{document}x", *texts, r"\end{document}"])
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "p.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and not re.search(r"Overfull .*\n *\[\]", done.stdout)


@pytest.mark.parametrize("flags", [[], ["--markdown"], ["--latex"], ["--csv"], ["--json"]])
def test_a_run_that_was_left_out_shows_in_every_output(tmp_path, capsys, flags):
    save_run(tmp_path, "quac")
    (tmp_path / "results.json").write_text("{")
    assert main(["table", str(tmp_path), *flags, "--plot", str(tmp_path / "plot.svg")]) == 0
    assert "Left out" in re.sub(r"(?m)^%.*", "", "".join(capsys.readouterr()))
    assert "some runs are left out" in " ".join(
        re.findall(r">([^<>]+)</text>", (tmp_path / "plot.svg").read_text())
    )


def test_a_script_that_no_font_has_is_warned_of(tmp_path, table, logged, recwarn):
    save_run(
        tmp_path,
        "quac",
        settings={"model_name": "\u043c\u043e\u0434\u0435\u043b\u044c \U00016a70\U00016a71"},
    )
    table(tmp_path, "--plot", tmp_path / "plot.png", "--latex")
    assert logged.having("pdflatex cannot set")
    assert any("Glyph 92784" in str(item.message) for item in recwarn)


def test_every_point_of_a_curve_stands_at_its_value(retrieval, drawn):
    axes = drawn(retrieval, *SWEEP).axes[0]
    curves = [
        line for line in axes.lines if len(line.get_xdata()) > 2 and line.get_linestyle() == "-"
    ]
    ticks = {round(axes.transData.transform((tick, 0))[0], 6) for tick in axes.get_xticks()}
    points = [line.get_transform().transform(line.get_xydata())[:, 0] for line in curves]
    assert len(curves) > 1 and {round(x, 6) for own in points for x in own} <= ticks


def test_a_variant_is_not_called_a_variant_of_itself(tmp_path, table):
    for settings in ({}, {"own_history": True}):
        save_run(tmp_path, "quac_instructed", Scripted(mixed), settings | {"model_name": "m"})
    assert "variant of quac_instructed" not in table(tmp_path, "--rows", "setup")
