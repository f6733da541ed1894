import csv
import io
import json
import re
import shutil
import subprocess
from statistics import fmean, stdev

import numpy
import pytest
import statsmodels.api
from matplotlib.figure import Figure
from scipy.stats import binomtest
from statsmodels.stats.multitest import multipletests

import seekqa
from seekqa.cli import main
from seekqa.metrics.statistics import holm_rejected, paired_p_value
from support.records import DEV, VAL, data_folder, sample
from support.running import (
    ROOT,
    Scripted,
    evaluate,
    gold,
    output_of,
    read_lines,
    samples_file,
    save_run,
    saved_results,
    scores,
)
from support.saved_runs import COUNTED, MODELS


def run(folder, model, tasks="quac", settings=None, reply=None, **flags):
    reply = reply or MODELS.get(model, gold)
    settings = COUNTED | (settings or {})
    return save_run(folder, tasks, Scripted(reply), settings, model_args={"engine": model}, **flags)


@pytest.fixture
def runs(saved_runs):
    return saved_runs / "models"


def printed(capsys, *arguments):
    return output_of(capsys, "table", *arguments)


def cells(frame, *names):
    return sorted(map(tuple, frame[list(names)].to_numpy().tolist()))


def clustered_fit(values, clusters):
    groups = numpy.unique(clusters, return_inverse=True)[1]
    model = statsmodels.api.OLS(values, numpy.ones(len(values)))
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


@pytest.mark.parametrize("log_samples", [True, False])
def test_a_cell_is_the_headline_with_statsmodels_interval(tmp_path, log_samples):
    rows = read_lines(
        samples_file(run(tmp_path / "a", "+gamma", "quac_all_turns"), "quac_all_turns")
    )
    rows = [row for row in rows if row["official_f1"] is not None]
    fit = clustered_fit(
        [row["official_f1"] for row in rows], [row["doc"]["dialogue_id"] for row in rows]
    )
    folder = run(tmp_path / "b", "+gamma", "quac_all_turns", log_samples=log_samples)
    [cell] = seekqa.table(folder).to_dict("records")
    assert (cell["model"], cell["metric"], cell["n"], cell["runs"]) == (
        "+gamma",
        "official_f1",
        18,
        1,
    )
    assert [cell["score"], cell["low"], cell["high"]] == pytest.approx(
        [*fit.params, *fit.conf_int()[0]]
    )


def test_the_best_and_those_that_cannot_be_told_from_it(runs):
    ranks = dict(cells(seekqa.table(runs, tasks="quac_all_turns"), "model", "rank"))
    assert [ranks[model] for model in MODELS] == ["best", "tied", "worse", "worse"]
    ranks = dict(cells(seekqa.table(runs, tasks="quac_all_turns", metric="empty"), "model", "rank"))
    assert (ranks["alpha"], ranks["+gamma"]) == ("best", "worse")


@pytest.mark.parametrize("seed", range(3))
def test_the_paired_test_and_its_correction_equal_statsmodels(seed):
    generator = numpy.random.default_rng(seed)
    clusters, (a, b) = generator.integers(0, 15, 60).tolist(), generator.random((2, 60))
    ours = paired_p_value(list(zip(clusters, a, strict=True)), list(zip(clusters, b, strict=True)))
    assert ours == pytest.approx(clustered_fit(a - b, clusters).pvalues[0])
    p_values = generator.random(8) ** 3 / 8
    rejected = multipletests(p_values, method="holm")[0]
    assert holm_rejected(dict(enumerate(p_values)), 8) == set(numpy.flatnonzero(rejected))
    assert 0 < sum(rejected) < 8


def test_a_model_without_samples_is_not_called_worse(tmp_path):
    run(tmp_path, "alpha")
    run(tmp_path, "+gamma", log_samples=False)
    assert cells(seekqa.table(tmp_path), "model", "rank") == [
        ("+gamma", "untested"),
        ("alpha", "best"),
    ]


def test_seeds_are_averaged_and_a_repeat_counts_once(tmp_path):
    run(tmp_path / "z", "+gamma", reply=gold, num_fewshot=1)
    variations = [({"stop_seed": 0}, 1234), ({"stop_seed": 1}, 1234), ({"stop_seed": 2}, 5)]
    draws = [
        scores(
            saved_results(
                run(
                    tmp_path / str(n),
                    "+gamma",
                    settings=settings,
                    reply=lambda doc: gold(doc) + " or so" * doc["turn"],
                    num_fewshot=1,
                    fewshot_random_seed=seed,
                )
            ),
            "quac",
        )["f1"]
        for n, (settings, seed) in enumerate(variations)
    ]
    frame = seekqa.table(tmp_path, tmp_path / "0")
    [cell] = frame.to_dict("records")
    assert (cell["runs"], cell["score"], cell["spread"]) == (3, fmean(draws), stdev(draws))
    assert cell["spread"] > 0 and "|stop_seed:0,1,2|shots:1|shot_seed:1234,5|" in cell["signature"]
    [note] = frame.attrs["notes"]
    assert re.search(r"repeated a run: .*/0/.* counts, not .*/z/", note)


@pytest.mark.parametrize(
    ("settings", "flags", "field"),
    [
        ({}, {"apply_chat_template": True}, "chat"),
        ({}, {"num_fewshot": 1}, "shots"),
        ({}, {"limit": 2}, "docs"),
        ({"window": 220}, {}, "window"),
        ({"split": "train"}, {}, "split"),
        ({"data": "other"}, {}, "data"),
    ],
)
def test_other_protocols_and_data_never_share_a_column(
    tmp_path, monkeypatch, settings, flags, field
):
    monkeypatch.chdir(tmp_path)
    data_folder(tmp_path / "other", {VAL: {"data": sample(VAL)["data"][:3]}})
    run(tmp_path / "runs", "alpha")
    run(tmp_path / "runs", "+gamma", settings=settings, **flags)
    frame = seekqa.table("runs")
    assert [setting.split()[0] for setting in frame["setting"]] == [field, field]
    assert list(frame["rank"]) == ["", ""]
    assert frame.attrs["notes"] == [f"quac is split by {field}: those columns are not comparable."]


def test_two_parts_of_one_size_are_not_the_same_questions(tmp_path):
    run(tmp_path, "alpha", limit=2)
    run(tmp_path, "b", samples={"quac": [1, 0]})
    run(tmp_path, "c", samples={"quac": [2, 3]})
    settings = dict(cells(seekqa.table(tmp_path), "model", "setting"))
    assert settings["alpha"] == settings["b"] != settings["c"]


def test_windows_that_cut_nothing_share_a_column_unless_swept(tmp_path):
    for model, window in (("alpha", 900), ("+gamma", 1000), ("alpha", 220)):
        run(tmp_path, model, settings={"window": window})
    assert cells(seekqa.table(tmp_path), "window", "rank") == [
        ("1000", "tied"),
        ("220", ""),
        ("900", "best"),
    ]
    swept = seekqa.table(tmp_path, by="window")
    assert list(swept["setting"]) == ["window 220", "window 900", "window 1000"]


def test_a_sweep_over_shots_is_one_curve_though_only_its_end_overflows(tmp_path):
    for shots in (4, 0, 1):
        run(tmp_path, "alpha", settings={"window": 400}, num_fewshot=shots)
    assert list(seekqa.table(tmp_path, by="shots")["setting"]) == ["shots 0", "shots 1", "shots 4"]


def test_models_are_told_apart_by_weights_and_never_merged_unnamed():
    plain, small = (
        evaluate("quac", model_args={"engine": "m"} | more) for more in ({}, {"load_in_4bit": True})
    )
    assert list(seekqa.table(plain, small)["model"]) == [
        "m (load_in_4bit=True)",
        "m (load_in_4bit=none)",
    ]
    assert list(seekqa.table([evaluate("quac"), evaluate("quac")])["model"]) == [
        "Scripted (run 1)",
        "Scripted (run 2)",
    ]
    assert list(seekqa.table(evaluate("quac", settings={"model_name": "mine"}))["model"]) == [
        "mine"
    ]


def test_csv_json_and_the_frame_agree_and_names_stay_text(runs, capsys):
    frame, rows = (
        seekqa.table(runs),
        list(csv.DictReader(io.StringIO(printed(capsys, runs, "--csv")))),
    )
    assert [float(row["score"]) for row in rows] == list(frame["score"])
    assert {row["model"] for row in rows} == MODELS.keys() - {"+gamma"} | {"'+gamma"}
    assert rows[0].keys() >= {
        "model",
        "task",
        "metric",
        "score",
        "low",
        "high",
        "n",
        "runs",
        "signature",
    }
    shown = json.loads(printed(capsys, runs, "--json"))["cells"]
    assert [(cell["model"], cell["rank"]) for cell in shown] == list(
        zip(frame["model"], frame["rank"], strict=True)
    )
    assert r"| \[\$x\$\]\_\<b\>\|#%\~^\\{" in printed(capsys, runs, "--markdown")


@pytest.mark.parametrize("flags", [[], ["--markdown"], ["--latex"], ["--csv"], ["--json"]])
def test_every_output_marks_partial_runs_unofficial_data_and_the_protocol(tmp_path, capsys, flags):
    settings = {"data": data_folder(tmp_path / "data", {DEV: sample(DEV)})}
    folder = run(tmp_path / "run", "alpha", "qaspercut", settings, limit=7)
    text = printed(capsys, folder, *flags, "--plot", tmp_path / "plot.svg")
    shown = " ".join(re.sub(r"(?m)^%.*|\\allowbreak{}", "", text).split())
    assert all(mark in shown for mark in ("partial", "7/10", "unofficial", "not lm-eval"))
    assert "unofficial data, partial runs: not benchmark" in (tmp_path / "plot.svg").read_text()


def test_latex(runs, capsys):
    text = printed(capsys, runs, "--latex")
    assert r"{be\_ta\&co} & " in text and r"\textbf{1.000}" in text and r"$^\dagger$" in text
    assert "% alpha: quac_all_turns|version:1|" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_latex_compiles(runs, tmp_path, capsys):
    text = printed(capsys, runs, "--latex")
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{text}\n\\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True
    )


@pytest.mark.parametrize(
    ("kind", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG"), ("svg", b"<?xml")]
)
@pytest.mark.parametrize("sweep", [[], ["--by", "shots"]])
def test_plots(runs, tmp_path, capsys, kind, start, sweep):
    printed(capsys, runs, *sweep, "--plot", tmp_path / f"plot.{kind}")
    content = (tmp_path / f"plot.{kind}").read_bytes()
    assert content.startswith(start)
    assert kind != "svg" or all(name in content for name in (b"be_ta&amp;co", b"[$x$]_&lt;b&gt;"))


def test_what_is_left_out_is_said(tmp_path):
    run(tmp_path, "alpha", "quac,quac_helm")
    (tmp_path / "results.json").write_text('{"results": {}, "configs": {"hellaswag": {}}}')
    frame = seekqa.table(tmp_path, metric="f1")
    assert cells(frame, "task", "score") == [("quac", 1)]
    for reason in ("no QASPER or QuAC run", "quac_helm that report no f1"):
        assert any(reason in note for note in frame.attrs["notes"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--tasks", "nope"], "Pick from: qaspercut"),
        (["--metric", "nope"], "They have: f1, em"),
        (["--plot", "plot.gif"], "must end in"),
    ],
)
def test_bad_choices(capsys, flags, expected):
    assert main(["table", str(ROOT / "tests" / "frozen" / "run_format_1"), *flags]) == 1
    assert expected in capsys.readouterr().err


def test_a_predict_only_run_has_the_cell_of_a_scored_one(tmp_path):
    frames = [
        seekqa.table(run(tmp_path / str(flag), "+gamma", "quac_all_turns", predict_only=flag))
        for flag in (False, True)
    ]
    figures = [cells(frame, "score", "low", "high", "n") for frame in frames]
    assert figures[1] == [pytest.approx(figures[0][0])]


def test_each_of_several_models_has_a_clustered_and_clamped_interval(runs):
    frame = seekqa.table(runs, tasks="quac_all_turns", metric="f1").set_index("model")
    rows, unclamped = seekqa.questions(runs).query("task == 'quac_all_turns'"), {}
    for model in ("be_ta&co", "+gamma"):
        own = rows[rows.model == model]
        unclamped[model] = clustered_fit(list(own.f1), list(own.cluster)).conf_int()[0]
        expected = numpy.clip(unclamped[model], 0, 1)
        assert [frame.low[model], frame.high[model]] == pytest.approx(expected)
    assert unclamped["be_ta&co"][1] > 1


def test_seeds_are_pooled_by_cluster(tmp_path):
    for seed in range(3):
        run(tmp_path, "+gamma", settings={"stop_seed": seed}, reply=lambda doc: gold(doc)[:12])
    rows, [cell] = seekqa.questions(tmp_path), seekqa.table(tmp_path).itertuples()
    expected = numpy.clip(clustered_fit(list(rows.f1), list(rows.cluster)).conf_int()[0], 0, 1)
    assert [cell.low, cell.high, cell.n] == pytest.approx([*expected, 4])


@pytest.mark.parametrize("clusters", [2, 4, 7])
def test_clusters_that_all_differ_alike_get_the_sign_test(clusters):
    right, wrong = ([(str(cluster), score) for cluster in range(clusters)] for score in (1.0, 0.0))
    assert paired_p_value(right, wrong) == pytest.approx(binomtest(clusters, clusters).pvalue)
    assert paired_p_value(right, right) == 1


@pytest.mark.parametrize("by", [None, "shots"])
def test_the_plot_draws_each_score_with_its_interval(runs, tmp_path, monkeypatch, by):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    flags = ["--tasks", "quac_all_turns", "--plot", str(tmp_path / "plot.pdf")]
    assert main(["table", str(runs), *flags, *(["--by", by] if by else [])]) == 0
    [axes], axis, drawn = figures[0].axes, 1 if by else 0, []
    for point, _, [bars] in axes.containers:
        ends = [end[axis] for segment in bars.get_segments() for end in segment]
        drawn.append([point.get_xydata()[0][axis], *ends])
    frame = seekqa.table(runs, tasks="quac_all_turns")
    expected = [list(row.dropna()) for _, row in frame[["score", "low", "high"]].iterrows()]
    assert drawn == [pytest.approx(ends) for ends in expected]
    assert max(map(len, drawn)) == 3


def test_a_damaged_file_is_skipped_by_name_unless_it_was_asked_for(tmp_path):
    run(tmp_path / "good", "alpha")
    damaged = next(run(tmp_path / "bad", "+gamma").rglob("results_*"))
    damaged.write_bytes(damaged.read_bytes()[:300])
    frame = seekqa.table(tmp_path)
    assert list(frame["model"]) == ["alpha"] and str(damaged) in frame.attrs["notes"][0]
    for given in ([tmp_path, damaged], [tmp_path / "bad"]):
        with pytest.raises(seekqa.SeekqaError, match="half-written"):
            seekqa.table(given)


def test_a_folder_of_other_tasks_gets_that_as_its_reason(tmp_path):
    (tmp_path / "results.json").write_text('{"results": {}, "configs": {"hellaswag": {}}}')
    with pytest.raises(seekqa.SeekqaError, match=r"only results of other tasks \(hellaswag\)"):
        seekqa.table(tmp_path)
