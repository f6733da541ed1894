"""A table of several models, setups, checkpoints and groups of questions."""

import json
import shutil
from itertools import combinations

import numpy
import pytest
import statsmodels.api

import seekqa
from seekqa.cli import main
from support.records import DEV, data_folder, long_data, sample
from support.running import (
    DISTILGPT2,
    ROOT,
    Scripted,
    evaluate,
    gold,
    load_task,
    mixed,
    read_lines,
    samples_file,
    save_run,
    scores,
    write_variant,
)
from support.saved_runs import reader
from support.servers import recording_api

TASK = "qasper_full"


def run(task=TASK, reply=reader, args=None, **settings):
    settings = {"model_name": "m", "tokenizer": DISTILGPT2} | settings
    return evaluate(task, Scripted(reply), settings, model_args=args or {})


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"revision": "a"}, {}, ["m (revision=a)", "m (revision=main)"]),
        ({"peft": "x", "engine": "b"}, {"peft": "y", "engine": "b"}, ["m (peft=x)", "m (peft=y)"]),
        ({"engine": "x"}, {"engine": "y"}, ["m (weights=x)", "m (weights=y)"]),
        (
            {"base_url": "http://u:SECRET@127.0.0.1:1/v1/completions?key=SECRET"},
            {"base_url": "http://127.0.0.1:2/v1"},
            ["m (server=127.0.0.1:1)", "m (server=127.0.0.1:2)"],
        ),
        ({"base_url": "http://127.0.0.1/SECRET/v1"}, {"base_url": "http://127.0.0.1/v1"}, 2),
        ({"route": "SECRET"}, {"route": "other"}, 2),
        ({"engine": "https://u:SECRET@127.0.0.1/x?SECRET"}, {"engine": "y"}, 2),
        ({"api_key": "SECRET", "num_concurrent": 4, "revision": "main"}, {"api_key": "b"}, ["m"]),
    ],
)
def test_other_models_of_one_name_get_their_own_rows_and_show_no_credential(first, second, names):
    # The user's model_name would say that two servers have one model.
    named = {"model_name": None, "engine": "m"} if "base_url" in first else {}
    runs = [run("quac", gold, args, **named) for args in (first, second)]
    frame = seekqa.table(runs)
    assert (
        sorted(frame.model) == names if isinstance(names, list) else frame.model.nunique() == names
    )
    assert "SECRET" not in json.dumps([frame.to_dict(), frame.attrs, seekqa.diff(*runs).to_dict()])


def test_two_servers_and_two_backends_under_one_name():
    from lm_eval.models.openai_completions import LocalChatCompletion

    with recording_api() as a, recording_api() as b:
        models = [LocalChatCompletion(base_url=server.url, model="/m") for server in (a, b)]
        runs = [evaluate("quac", model, apply_chat_template=True) for model in models]
    assert set(seekqa.table(runs).model) == {f"/m (server={server.url[7:]})" for server in (a, b)}
    runs = [evaluate("quac", model, {"model_name": "m"}) for model in ("dummy", Scripted())]
    assert list(seekqa.table(runs).model) == ["m (backend=Scripted)", "m (backend=dummy)"]


def test_equal_scores_have_no_star_but_two_leaders_have_one_each():
    a, b, c = (
        run("quac", reply, model_name=name)
        for name, reply in (("a", gold), ("b", gold), ("c", mixed))
    )
    assert list(seekqa.table(a, b)["rank"]) == ["", ""]
    assert list(seekqa.table(a, b, c)["rank"])[:2] == ["best", "best"]


@pytest.mark.parametrize("log_samples", [True, False])
def test_heq_d_has_an_interval_over_dialogues(log_samples):
    model = Scripted(lambda doc: "x" if "light" in doc["id"] else doc["answers"][-1])
    results = evaluate("quac_all_turns", model, log_samples=log_samples)
    [cell] = seekqa.table(results, metric="heq_d").itertuples()
    passed = [1] * round(5 * cell.score) + [0] * round(5 - 5 * cell.score)
    low, high = statsmodels.api.OLS(passed, numpy.ones(5)).fit().conf_int()[0]
    assert cell.score == scores(results, "quac_all_turns")["heq_d"] and 0 < low < 1 < high
    assert (cell.low, cell.high, cell.n) == (pytest.approx(low), 1, 5)


@pytest.fixture
def study(saved_runs):
    return saved_runs / "study"


def test_set_ups_are_rows_ranked_against_each_other(study):
    frame = seekqa.table(study, rows="setup").set_index("model")
    assert list(frame.index)[:4] == [f"m (context bm25, budget {n})" for n in (25, 50, 200)] + [
        "m (context evidence)"
    ]
    assert len(frame) == 10 and set(frame.setting) == {""} and frame.attrs["notes"] == []
    assert set(frame.index[frame["rank"] == "best"]) == set(
        frame.index[frame.score == frame.score.max()]
    )
    assert frame["rank"]["m (context title)"] in ("tied", "worse")
    assert set(seekqa.table(study).model) == {"m", "pipeline"}


def test_a_sweep_sorts_its_values_and_keeps_the_controls(study, capsys):
    frame = seekqa.table(study, rows="setup", by="budget")
    assert list(dict.fromkeys(frame.by)) == ["25", "50", "200", "unknown", "none"]
    assert set(frame[frame.by == "none"].model) == {
        f"m (context {context})" for context in ("title", "evidence", "paper")
    }
    assert list(frame[frame.by == "unknown"].model) == ["pipeline"]
    assert list(seekqa.table(study, by="context").query("budget == 'none'").by) == [
        "evidence",
        "paper",
        "title",
    ]
    main(["table", str(study), "--rows", "setup", "--by", "budget"])
    text = capsys.readouterr().out
    assert (
        text.count("sample data") == text.count("gold evidence") == text.count("not lm-eval") == 1
    )


def test_a_context_that_every_run_shares_is_still_said(tmp_path, capsys):
    save_run(tmp_path, TASK, settings={"context": "bm25", "budget": 30, "tokenizer": DISTILGPT2})
    main(["table", str(tmp_path)])
    assert "context bm25; budget 30" in capsys.readouterr().out


def test_variants_share_their_tasks_column_only_with_its_questions_and_scorer(tmp_path):
    write_variant(tmp_path, "qaspercut", "doc_to_text: '{{question}}'", "blind")
    write_variant(tmp_path, "qaspercut", "process_docs: !function own.same", "same")
    settings = write_variant(tmp_path, "qaspercut", "process_docs: !function own.other", "other")
    (tmp_path / "own.py").write_text(
        "from seekqa import over_dataset, qasper\n"
        "same = over_dataset(lambda papers: qasper.whole_paper(papers))\n"
        "other = over_dataset(\n"
        "    lambda papers: [doc | {'answers': ['x']} for doc in qasper.whole_paper(papers)])"
    )
    frame = seekqa.table(run("qaspercut,blind,same,other", **settings), rows="setup")
    columns = frame.groupby("setting").model.apply(set)
    assert sorted(columns, key=len) == [{"m (other)"}, {"m (qaspercut)", "m (blind)", "m (same)"}]


def test_steps_change_no_protocol_and_make_one_curve():
    runs = [
        run("quac", gold, {"engine": "m", "revision": f"r{step}"}, step=step, model_name=None)
        for step in (1000, 50, 200)
    ]
    assert seekqa.diff(*runs[:2]).comparisons[0].same_protocol
    frame = seekqa.table(runs, by="step")
    assert (list(frame.by), set(frame.model)) == (["50", "200", "1000"], {"m"})
    named = [run("quac", gold, step=step) for step in ("ckpt-1000", "ckpt-50")]
    assert list(seekqa.table(named).model) == ["m (step=ckpt-50)", "m (step=ckpt-1000)"]


def test_each_group_has_its_own_n_and_clustered_interval():
    results = run("quac_all_turns", mixed)
    rows = [row for row in results["samples"]["quac_all_turns"] if row["official_f1"] is not None]
    answerable = [
        row
        for row in rows
        if 2 * row["doc"]["answers"].count("CANNOTANSWER") < len(row["doc"]["answers"])
    ]
    groups = numpy.unique([row["doc"]["dialogue_id"] for row in answerable], return_inverse=True)[1]
    model = statsmodels.api.OLS([row["official_f1"] for row in answerable], numpy.ones(len(groups)))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    frame = seekqa.table(results, by="answer_type").set_index("by")
    assert dict(frame.n) == {"answerable": 14, "unanswerable": 4}
    assert list(frame.loc["answerable", ["score", "low", "high"]]) == pytest.approx(
        [*fit.params, *numpy.clip(fit.conf_int()[0], 0, 1)]
    )
    assert list(seekqa.table(results, by="turn").by) == list("01234")


def test_qasper_groups_follow_the_paper_and_not_the_model_or_context(tmp_path):
    papers = sample(DEV)
    papers["sample-recipes"]["full_text"].insert(
        0, {"section_name": "", "paragraphs": ["word " * 2500]}
    )
    data = data_folder(tmp_path / "data", {DEV: papers})
    size = len(papers["sample-recipes"]["qas"])
    runs = [
        run(data=data, max_length=9000, model_name=name, reply=reply, context=context)
        for name, reply, context in (("a", gold, "paper"), ("b", mixed, "title"))
    ]
    counts = {}
    for by in ("answer_type", "length", "evidence_position"):
        frame = seekqa.table(runs, by=by, rows="setup")
        a, b = (dict(zip(own.by, own.n, strict=True)) for _, own in frame.groupby("model"))
        assert a == b and sum(a.values()) == 13
        counts |= a
    assert (counts["2000-3999 words"], counts["0-1999 words"]) == (size, 13 - size)
    late = [
        doc["id"]
        for doc in load_task(TASK, data=data).eval_docs
        if (doc["evidence_start"] or 0) >= 0.75
    ]
    assert "sample-recipes-q0" in late and counts["quarter 4"] == len(late)
    assert counts["annotators differ"] == sum(
        len(set(doc["answer_types"])) > 1 for doc in load_task(TASK).eval_docs
    )


@pytest.mark.parametrize("by", ["answer_type", "length", "evidence_position"])
def test_an_older_run_gets_its_groups_from_the_data_that_it_read(tmp_path, by):
    old = shutil.copytree(ROOT / "tests" / "frozen" / "run_format_1", tmp_path / "run")
    asked = [row["doc_id"] for row in read_lines(samples_file(old, "qaspercut"))]
    new = evaluate("qaspercut", Scripted(mixed), samples={"qaspercut": asked})
    first, second = (
        seekqa.table(run, tasks="qaspercut", by=by)[["by", "n", "score"]] for run in (old, new)
    )
    assert first.equals(second)
    [path] = old.glob("results_*")
    path.write_text(
        path.read_text()
        .replace("origin:sample", "origin:unofficial")
        .replace('"path": "', '"path": "/gone')
    )
    with pytest.raises(seekqa.SeekqaError, match="which group each question is in"):
        seekqa.table(old, tasks="qaspercut", by=by)


def test_a_grouping_that_does_not_apply_is_said():
    frame = seekqa.table(run("quac,qaspercut", gold), by="turn")
    assert set(frame.task) == {"quac"} and "qaspercut is left out" in frame.attrs["notes"][0]
    with pytest.raises(seekqa.SeekqaError, match=r"by=tern is not valid.*budget.*turn"):
        seekqa.table(run("quac", gold), by="tern")


@pytest.mark.parametrize("task", [TASK, "quac_helm", "quac_all_turns", "qasper_evidence"])
def test_abstained(task):
    def reply(doc):
        return "The text does not say." if len(doc["question"]) % 2 else "2"

    results = run(task, reply)
    share = numpy.mean([len(row["doc"]["question"]) % 2 for row in results["samples"][task]])
    assert 0 < share == pytest.approx(seekqa.table(results, metric="abstained").score[0])
    del results["samples"]
    with pytest.raises(seekqa.SeekqaError, match="abstained needs samples"):
        seekqa.table(results, metric="abstained")


@pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "frozen").glob("run_format_*")))
def test_abstained_works_for_every_task_of_an_older_run(folder):
    assert set(seekqa.table(folder, metric="abstained").task) == set(seekqa.table(folder).task)


def test_the_figure_of_a_retrieval_study(study, drawn):
    flags = ["--rows", "setup", "--by", "budget", "--where", "model=m"]
    figure = drawn(study, *flags, "--metric", "answer_f1,evidence_recall")
    assert [axes.get_ylabel() for axes in figure.axes] == ["Answer F1", "Evidence recall"]
    frame, axes = seekqa.table(study, rows="setup", by="budget"), figure.axes[0]
    level = [line.get_ydata()[0] for line in axes.lines if line.get_linestyle() == ":"]
    assert sorted(level) == sorted(frame[frame.by == "none"].score)
    bm25 = frame[frame.model == "m (context bm25)"]
    places, heights = axes.containers[0][0].get_xydata().T
    assert (list(places), list(heights)) == (pytest.approx([0, 1 / 3, 1]), list(bm25.score))
    assert [label.get_text() for label in axes.get_xticklabels()] == ["25", "50", "200", "none"]
    handles = figure.legends[0].legend_handles
    assert len({handle.get_marker() for handle in handles}) == len(handles) == 4


def test_panels_of_one_metric_share_a_scale_and_long_names_do_not_collide(tmp_path, drawn):
    data = long_data(tmp_path / "data", 1)
    for number, reply in enumerate([gold, mixed, reader]):
        name = f"an-organisation/a-model-with-a-very-long-name-{number}-instruct-" * 2
        save_run(
            tmp_path / "runs",
            "qaspercut,quac,quac_helm",
            Scripted(reply),
            {"model_name": name, "data": data},
        )
    figure = drawn(tmp_path / "runs")
    first, second, _ = figure.axes
    assert first.get_xlim() == second.get_xlim()
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in first.get_yticklabels()]
    assert len(boxes) == 3 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(box.x0 >= 0 for box in boxes)
