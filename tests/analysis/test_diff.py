import json
import re
import shutil
from statistics import fmean

import numpy
import pytest
import statsmodels.api

import seekqa
from seekqa.analysis.estimates import estimate_of
from seekqa.cli import main
from support.records import DEV, VAL, data_folder, sample
from support.running import (
    DISTILGPT2,
    EVERYTHING,
    Scripted,
    evaluate,
    mixed,
    read_lines,
    samples_file,
    save_run,
    saved_results,
    scores,
)


@pytest.fixture
def right(saved_runs):
    return saved_runs / "right"


@pytest.fixture
def patchy(saved_runs):
    return saved_runs / "patchy"


@pytest.fixture
def stock(saved_runs):
    return saved_runs / "stock"


def windowed(folder, window, tasks="quac", **flags):
    return save_run(folder, tasks, settings={"pretrained": DISTILGPT2, "window": window}, **flags)


def only(*runs, tasks=None):
    [comparison] = seekqa.diff(*runs, tasks=tasks).comparisons
    return comparison


def test_one_run_sets_each_main_task_against_its_family(right):
    found = {(c.a, c.b): (c.metric, c.n, c.same_protocol) for c in seekqa.diff(right).comparisons}
    assert found == {
        ("qaspercut", "qaspercut_chat"): ("f1", 10, False),
        ("qaspercut", "qaspercut_uncut"): ("f1", 10, False),
        ("qaspercut", "qaspercut_abstract"): ("f1", 10, False),
        ("qaspercut", "qasper_bool"): ("answer_f1", 2, False),
        ("qaspercut", "qasper_freeform"): ("answer_f1", 5, False),
        ("qaspercut", "qasper_full"): ("answer_f1", 10, False),
        ("qasper_full", "qasper_bool"): ("answer_f1", 3, False),
        ("qasper_full", "qasper_freeform"): ("answer_f1", 6, False),
        ("quac", "quac_instructed"): ("f1", 4, False),
        ("quac", "quac_own_history"): ("f1", 4, False),
        ("quac_all_turns", "quac_instructed"): ("official_f1", 18, False),
        ("quac_all_turns", "quac_own_history"): ("official_f1", 18, False),
        ("quac", "quac_all_turns"): ("f1", 4, False),
        ("quac", "quac_helm"): ("f1", 3, False),
    }


def test_two_runs_compare_each_tasks_headline(right, patchy):
    comparisons = seekqa.diff(right, patchy).comparisons
    assert len(comparisons) == 13
    for pair in comparisons:
        assert pair.a == pair.b and pair.same_protocol
        assert pair.delta == pytest.approx(pair.score_a - pair.score_b)
        if pair.metric != "answer_f1":
            assert pair.score_b == pytest.approx(scores(saved_results(patchy), pair.b)[pair.metric])
    assert {c.a: c.metric for c in comparisons}["quac_all_turns"] == "official_f1"


def test_the_interval_equals_statsmodels(right, patchy):
    a, b = (read_lines(samples_file(run, "qaspercut")) for run in (right, patchy))
    deltas = [x["f1"] - y["f1"] for x, y in zip(a, b, strict=True)]
    papers = numpy.unique([row["doc"]["paper_id"] for row in a], return_inverse=True)[1]
    fit = statsmodels.api.OLS(deltas, numpy.ones(10)).fit(
        cov_type="cluster", cov_kwds={"groups": papers}, use_t=True
    )
    assert only(right, patchy, tasks="qaspercut").ci95 == pytest.approx(tuple(fit.conf_int()[0]))


@pytest.mark.parametrize("papers", [20, 255])
def test_the_interval_covers_the_truth_95_times_in_100(papers):
    generator, covered = numpy.random.default_rng(0), []
    for _ in range(1500):
        paper = numpy.repeat(range(papers), 1 + generator.poisson(1.5, papers))
        advantage = generator.uniform(-0.3, 0.4, papers)[paper]  # 0.05 on average
        deltas = (generator.random(len(paper)) < 0.5 + advantage) * 1.0
        deltas -= generator.random(len(paper)) < 0.5
        _, low, high, *_ = estimate_of(list(zip(paper.tolist(), deltas.tolist(), strict=True)))
        covered.append(low <= 0.05 <= high)
    assert 0.93 <= fmean(covered) <= 0.97


def test_answer_f1_uses_every_annotator_on_both_sides(tmp_path):
    replies = {"Do they test on English?": " No", "Do they compare with a baseline?": " a baseline"}
    model = Scripted(lambda doc: replies.get(doc["question"], ""), choice="yes")
    found = only(
        save_run(tmp_path, "qaspercut,qasper_builtin", model), tasks="qaspercut,qasper_bool"
    )
    assert (found.n_a, found.n_b, found.n) == (10, 3, 2)
    assert found.score_a == pytest.approx((1 + 2 / 3) / 2)
    assert found.score_b == 0.5
    swapped = only(tmp_path, tasks=["qasper_bool", "qaspercut"])
    assert (swapped.a, swapped.delta) == ("qasper_bool", -found.delta)


def test_helms_extra_references_count_for_neither_side(tmp_path):
    save_run(tmp_path, "quac,quac_helm", Scripted(lambda doc: "Do not know"))
    assert scores(saved_results(tmp_path), "quac_helm")["helm_f1"] > 0
    for tasks in ("quac,quac_helm", "quac_helm,quac"):
        found = only(tmp_path, tasks=tasks)
        assert found.score_a == found.score_b == 0


def test_a_stock_run_gives_what_the_group_gives(tmp_path, patchy, stock):
    ours = save_run(tmp_path, "qaspercut", Scripted(mixed))
    comparisons = seekqa.diff(stock, ours).comparisons
    assert [pair.b for pair in comparisons] == ["qasper_bool", "qasper_freeform"]
    for pair in comparisons:
        group = only(patchy, tasks=f"qaspercut,{pair.b}")
        assert (pair.n, pair.delta, pair.ci95) == (group.n, group.delta, group.ci95)
    for pair in seekqa.diff(stock, patchy).comparisons + seekqa.diff(stock, stock).comparisons:
        assert (pair.delta, pair.same_protocol) == (0, True)


def test_qasper_bool_beside_the_real_answers(stock, capsys):
    [result] = seekqa.diff(stock).yes_no
    assert (result.n, result.lm_eval_f1, result.accuracy) == (4, 0, 0.75)
    assert main(["diff", str(stock)]) == 0
    assert 'constant "yes"' in capsys.readouterr().out


def test_nothing_is_said_of_a_constant_target_that_the_log_does_not_show(tmp_path):
    [result] = seekqa.diff(save_run(tmp_path, "qasper_builtin", limit=1)).yes_no
    assert result.constant_target is None


def test_a_changed_setting_makes_a_different_protocol(tmp_path, right, capsys):
    save_run(tmp_path, "quac", settings={"stop_seed": 1}, gen_kwargs="max_gen_toks=9")
    assert only(right, tmp_path).differences == {
        "stop_seed": ("0", "1"),
        "max_gen_toks": ("100", "9"),
    }
    main(["diff", str(right), str(tmp_path)])
    heading = (
        "quac, stop_seed 0, max_gen_toks 100 (A) against quac, stop_seed 1, max_gen_toks 9 (B)"
    )
    assert heading in " ".join(capsys.readouterr().out.split())


def test_too_few_questions_are_said_in_words(tmp_path, right):
    one_paper = save_run(tmp_path / "a", "qaspercut", limit=3)
    found = only(right, one_paper)
    assert (found.n, found.ci95, found.same_protocol) == (3, None, True)
    assert "Too few clusters" in found.notes[0]
    found = only(one_paper, save_run(tmp_path / "b", "qaspercut", samples={"qaspercut": [9]}))
    assert (found.n, found.delta) == (0, None)
    assert "No shared questions" in found.notes[0]


def test_predict_only_runs_are_scored(tmp_path, patchy):
    save_run(tmp_path, EVERYTHING, Scripted(mixed, "no"), predict_only=True)
    assert [pair.delta for pair in seekqa.diff(tmp_path, patchy).comparisons] == [0] * 13


def test_json_and_markdown(right, capsys):
    assert main(["diff", str(right), "--json"]) == 0
    first = json.loads(capsys.readouterr().out)["comparisons"][0]
    expected = {"a": "qaspercut", "b": "qaspercut_chat", "metric": "f1", "n": 10, "score_a": 1}
    expected |= {"score_b": 1, "delta": 0, "ci95": None, "varies": False, "same_protocol": False}
    assert {key: first[key] for key in expected} == expected
    main(["diff", str(right), "--markdown"])
    rows = [line.replace(" ", "") for line in capsys.readouterr().out.splitlines()]
    assert rows[4] == "|qaspercut(notlm-eval'sqasperprotocol)|Scripted|f1|1.0000|10|"
    assert "|1Aqaspercut|protocol|f1|10/10|1.0000|+0.0000|novariation|1.000|" in rows


@pytest.mark.parametrize("flags", [[], ["--markdown"]])
def test_a_models_name_stays_text(tmp_path, capsys, flags):
    save_run(tmp_path, "quac_family", model_args={"engine": "[red]\x1b[2J<b>a|b\n# c"})
    main(["diff", str(tmp_path), *flags])
    expected = r"\[red\]\\x1b\[2J\<b\>a\|b\\n# c" if flags else r"[red]\x1b[2J<b>a|b\n# c"
    assert expected in capsys.readouterr().out


def test_the_same_records_in_another_file_are_the_same_data(tmp_path, right):
    data = data_folder(tmp_path / "data", {VAL: sample(VAL)})
    assert only(right, save_run(tmp_path / "run", "quac", settings={"data": data})).same_protocol


def keep(path, size):
    path.write_bytes(path.read_bytes()[:size])


def replace(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def other_data(folder):
    papers = sample(DEV)
    papers["sample-tides"]["abstract"] = "Changed."
    data = data_folder(folder.parent / "data", {DEV: papers})
    shutil.rmtree(folder)
    save_run(folder, "qaspercut", settings={"data": data})


def no_samples(folder):
    shutil.rmtree(folder)
    save_run(folder, "qaspercut", log_samples=False)


def first_line_only(folder):
    path = samples_file(folder, "quac")
    keep(path, path.read_bytes().index(b"\n") + 1)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (no_samples, "again with --log_samples"),
        (other_data, "different data"),
        (first_line_only, "has 1 samples, but the run scored 4"),
        (lambda run: keep(samples_file(run, "quac"), -50), "line 4 column"),
        (lambda run: keep(next(run.rglob("results_*")), 300), "half-written"),
        (lambda run: samples_file(run, "quac").unlink(), "is missing"),
        (lambda run: next(run.rglob("results_*")).unlink(), "holds no results"),
        (lambda run: next(run.rglob("results_*")).write_text("[]"), "not an lm-eval results file"),
        (lambda run: save_run(run, "quac"), "several runs"),
        (
            lambda run: replace(next(run.rglob("results_*")), b'format": 5', b'format": 9'),
            "Upgrade",
        ),
        (lambda run: replace(samples_file(run, "quac"), b'"f1": 1.0', b'"f1": "1"'), "a number"),
        (lambda run: replace(samples_file(run, "quac"), b'"dialogue_id"', b'"x"'), "is missing"),
        (lambda run: replace(next(run.rglob("results_*")), b'"corpus"', b'"x"'), "is damaged"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_an_unusable_run_gets_one_line(tmp_path, right, capsys, damage, expected):
    run = shutil.copytree(right, tmp_path / "run")
    damage(run)
    capsys.readouterr()
    assert main(["diff", str(right), str(run)]) == 1
    out, err = capsys.readouterr()
    assert not out and expected in err and str(run) in err and err.count("\n") == 1


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ("quac", "X,Y"),
        ("quac,qaspercut", "no shared questions"),
        ("quac,nope", "Pick from: qasp"),
        ("qasper_full,qasper_evidence", "no metric in common"),
    ],
)
def test_a_bad_pair(right, tasks, expected):
    with pytest.raises(seekqa.SeekqaError, match=expected):
        seekqa.diff(right, tasks=tasks)


def test_a_lone_task_has_nothing_to_compare(tmp_path):
    with pytest.raises(seekqa.SeekqaError, match="Nothing to compare among quac"):
        seekqa.diff(save_run(tmp_path, "quac"))


def test_windows_differ_only_if_one_of_them_cut_something(tmp_path):
    wide, wider, narrow = (windowed(tmp_path / str(size), size) for size in (800, 900, 220))
    assert only(wide, wider).same_protocol
    assert only(wide, narrow).differences == {"window": ("800", "220")}
    unknown = save_run(tmp_path / "unknown", "quac")
    assert only(wide, unknown).differences == {"window": ("800", "none")}
    all_shots, fewer = (windowed(tmp_path / f"helm{n}", n, "quac_helm") for n in (1000, 400))
    assert not only(all_shots, fewer).same_protocol


def test_an_interval_stays_within_what_a_difference_can_be(tmp_path, right):
    model = Scripted(lambda doc: doc["answers"][0] if "light" in doc["id"] else "zebra")
    assert only(right, save_run(tmp_path, "quac", model, limit=2)).ci95 == (-1, 1)


def test_sides_are_labelled_by_what_differs(tmp_path):
    a, b = (save_run(tmp_path / name, "quac", model_args={"engine": name}) for name in "ab")
    assert (only(a, b).label_a, only(a, b).label_b) == ("quac, a", "quac, b")
    assert (only(a, a).label_a, only(a, a).label_b) == ("quac, run A", "quac, run B")


def test_an_unnamed_model_is_told_from_one_named_as_its_backend():
    named, unnamed = evaluate("quac", "dummy"), evaluate("quac", "dummy")
    assert unnamed["configs"]["quac"]["metadata"].pop("model") == "dummy"
    found = only(named, unnamed)
    assert (found.label_a, found.label_b) == ("quac, run A", "quac, run B")


def test_nothing_is_said_twice(right, patchy, capsys):
    for runs in ([right], [right, patchy]):
        main(["diff", *map(str, runs)])
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("- ")]
        assert [line for line in lines if lines.count(line) > 1] == [] and len(lines) > 3
        assert sum("not benchmark scores" in line for line in lines) == 1


def test_a_thin_overlap_is_pointed_out_with_the_task_to_add(tmp_path, right):
    thin = only(save_run(tmp_path, "qaspercut,qasper_builtin"), tasks="qaspercut,qasper_bool")
    unusual = "20% of A's and 67% of B's, and unusual: each has an extractive answer and a yes/no"
    assert any(unusual in note for note in thin.notes)
    assert any("Add qasper_full" in note for note in thin.notes)
    covered = only(right, tasks="qasper_full,qasper_bool")
    assert covered.n_shared == covered.n_b
    assert not any("Add" in note for note in covered.notes)


def test_what_simple_evaluate_returns_is_a_run(right, patchy):
    results = evaluate(EVERYTHING, Scripted(mixed, "no"))

    def printed(*runs):
        return re.sub(r"\|seekqa:[\w.]+", "", json.dumps(seekqa.diff(*runs).to_dict()))

    assert printed(right, results) == printed(right, patchy)
    assert printed(results) == printed(patchy)
    with pytest.raises(seekqa.SeekqaError, match="log_samples=True"):
        seekqa.diff(evaluate("quac_family", log_samples=False))
    with pytest.raises(seekqa.SeekqaError, match="not int"):
        seekqa.diff(7)


def test_a_run_saved_under_a_json_name(tmp_path, right):
    assert only(right, save_run(tmp_path / "x.json", "quac")).n == 4


@pytest.mark.parametrize("version", ["0.4.9", "0.4.9.2", "0.4.11"])
def test_a_part_that_lm_eval_counted_as_the_whole_is_marked(tmp_path, stock, version):
    run = shutil.copytree(stock, tmp_path / "run")
    results = saved_results(run) | {"lm_eval_version": version}
    results["n-samples"]["qasper_freeform"] = {"original": 1005, "effective": 1005}
    next(run.rglob("results_*")).write_text(json.dumps(results))
    assert only(run, stock, tasks="qasper_freeform").n == 6
    assert any("part of their questions" in note for note in seekqa.diff(run, stock).notes)
    cells = seekqa.table(run)
    assert (list(cells.docs), list(cells.partial)) == (["4/4", "6/1005"], [False, True])

    assert "may be partial" not in str(cells.attrs["notes"])
    next(run.rglob("samples_qasper_freeform*")).unlink()
    assert "may be partial" in str(seekqa.table(run).attrs["notes"])


def test_columns_split_by_their_number_of_docs_say_so(tmp_path, stock, capsys):
    run = shutil.copytree(stock, tmp_path / "run")
    results = saved_results(run)
    results["n-samples"]["qasper_bool"] = {"original": 208, "effective": 208}
    next(run.rglob("results_*")).write_text(json.dumps(results))
    assert main(["table", str(run), str(stock), "--tasks", "qasper_bool"]) == 0
    text = capsys.readouterr().out
    assert "docs 4/4" in text and "docs 208/208" in text


def test_a_run_of_lm_eval_0_4_2_gets_its_real_reason(tmp_path, stock):
    results = saved_results(stock)
    old = {key: results[key] for key in ("results", "configs", "versions", "n-shot", "config")}
    (tmp_path / "results.json").write_text(json.dumps(old))
    with pytest.raises(seekqa.SeekqaError, match=r"lm-eval 0\.4\.2 or earlier"):
        seekqa.diff(tmp_path)


def test_three_runs_are_for_the_table(right, capsys):
    assert main(["diff", *[str(right)] * 3]) == 1
    assert "seekqa table" in capsys.readouterr().err


def test_two_draws_are_one_protocol_here_as_in_the_table(tmp_path):
    runs = [
        save_run(tmp_path / str(seed), "quac", settings={"stop_seed": seed, "model_name": "m"})
        for seed in (0, 1)
    ]
    assert (only(*runs).same_protocol, only(*runs).differences) == (True, {"stop_seed": ("0", "1")})
    assert list(seekqa.table(runs)["runs"]) == [2]


def test_the_text_fits_100_columns_and_has_no_heading_over_nothing(tmp_path, right, capsys):
    name = "an-organisation/" + "a-very-long-name-" * 5
    long = save_run(tmp_path, EVERYTHING, Scripted(mixed), {"model_name": name})
    for runs in ([long], [right, long]):
        capsys.readouterr()
        main(["diff", *map(str, runs)])
        text = capsys.readouterr().out
        assert max(map(len, text.splitlines())) <= 100
        assert text.count("an-organisation") >= 11 and "qaspercut (not lm-eval's" in text
        sections = [
            section for section in text.split("\n\n") if section.startswith(("Pair ", "Notes"))
        ]
        assert sections and all("\n- " in section for section in sections)


def test_one_wording_on_two_papers_is_two_questions(tmp_path):
    papers = sample(DEV)
    for paper in papers.values():
        for number, question in enumerate(paper["qas"]):
            question["question"] = f"What is point {number}?"
    settings = {"data": data_folder(tmp_path / "data", {DEV: papers})}
    same, distinct = (
        only(
            evaluate("qasper_full,qasper_builtin", settings=own),
            tasks="qasper_full,qasper_freeform",
        )
        for own in (settings, {})
    )
    assert (same.n_shared, same.n_b) == (distinct.n_shared, distinct.n_b)


def test_what_simple_evaluate_returns_opens_from_a_file(tmp_path, capsys):
    results, path = evaluate("qaspercut,qasper_builtin"), tmp_path / "mine.json"
    path.write_text(json.dumps(results, default=str))
    assert (
        seekqa.diff(path).to_dict()["comparisons"] == seekqa.diff(results).to_dict()["comparisons"]
    )
    assert main(["report", str(path), "--html", str(tmp_path / "page.html")]) == 0
    assert list(seekqa.questions(path).reply) == list(seekqa.questions(results).reply)
    path.write_text(
        json.dumps(evaluate("qaspercut,qasper_builtin", log_samples=False), default=str)
    )
    assert main(["diff", str(path)]) == 1 and "log_samples=True" in capsys.readouterr().err
