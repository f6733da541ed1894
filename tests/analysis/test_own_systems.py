"""A user's own system stands in a table like any model."""

import json

import pytest

import seekqa
from seekqa.cli import main
from seekqa.saved.reading import read_runs
from support.running import DISTILGPT2, Scripted, load_task, mixed, output_of, save_run, write_lines

ROWS = seekqa.export("qasper_full", "sample", context="bm25", top_passages=1)


def save(folder, reply="yes", **settings):
    replies = [{"id": row["id"], "reply": reply} for row in ROWS]
    seekqa.score(replies, "qasper_full", "sample", output_path=folder, model_name="m", **settings)


@pytest.mark.parametrize("rows", ["model", "setup"])
def test_reference_rows_stand_in_its_column(tmp_path, rows):
    save(tmp_path, context="bm25", top_passages=1)
    save(tmp_path, context="bm25", top_passages=3)
    table = seekqa.table(tmp_path, baselines=True, rows=rows)
    assert set(table.setting[table.model == "humans"]) == set(table.setting)
    assert table["rank"].any() and "forced" not in str(table.attrs["notes"])


def test_a_users_own_setting_is_a_factor(tmp_path):
    for threshold, reply in {0.02: "yes", 0.1: "no", 0.3: "unanswerable"}.items():
        save(tmp_path, reply, user_threshold=threshold, user_api_key=f"secret-{threshold}")
    names = [f"m (user_threshold={threshold})" for threshold in (0.02, 0.1, 0.3)]
    assert list(seekqa.table(tmp_path).model) == names
    swept = seekqa.table(tmp_path, by="user_threshold")
    assert (list(swept.by), set(swept.model)) == (["0.02", "0.1", "0.3"], {"m"})
    assert len(seekqa.table(tmp_path, where="user_threshold=0.1")) == 1


def test_a_switch_is_named_as_it_is_given(tmp_path):
    save_run(tmp_path, "quac_all_turns", settings={"model_name": "m"})
    save_run(tmp_path, "quac_all_turns", settings={"model_name": "m", "own_history": True})
    table = seekqa.table(tmp_path, rows="setup", against="own_history=false")
    assert table.delta.notna().sum() == 1


def first_passage(question):
    return {"reply": question["passages"][0], "context": question["passages"][:1]}


def run_function(folder, function=first_passage, tasks="qasper_full", **options):
    options = {"data": "sample", "model_name": "pipeline"} | options
    return seekqa.evaluate(function, tasks=tasks, output_path=folder, **options)


def test_a_function_shares_the_main_table_with_a_chat_model_and_the_reference_rows(tmp_path):
    figures = run_function(tmp_path)["qasper_full"]
    save(tmp_path)
    settings = {"model_name": "llm", "tokenizer": DISTILGPT2, "max_length": 9000}
    save_run(tmp_path, "qasper_full", settings=settings, apply_chat_template=True)
    table = seekqa.table(tmp_path, metric="answer_f1,evidence_f1", baselines=True)
    assert set(table.setting) == {""}
    scores = table.pivot(index="model", columns="metric", values="score")
    assert dict(scores.loc["pipeline"]) == {name: figures[name] for name in scores}
    assert set(scores.evidence_f1.dropna().index) == {"pipeline", "always Unanswerable", "humans"}
    assert set(table["rank"][table.model == "pipeline"]) <= {"best", "tied", "worse"}
    assert not any(table.cautions[table.model == "humans"])

    save_run(tmp_path / "evidence", "qasper_evidence")
    references = seekqa.table(tmp_path / "evidence", baselines=True).set_index("model").score
    assert scores.evidence_f1["humans"] == references["humans"]
    assert scores.evidence_f1["always Unanswerable"] == references["always None"]


def test_own_settings_are_factors_in_any_run_but_keys_are_not_saved(tmp_path):
    run_function(tmp_path, user_threshold=0.02, user_api_key="hush-hush-1234")
    own = {"user_threshold": 0.1, "user_url": "http://me:hush-hush-1234@host/", "model_name": "m"}
    save_run(tmp_path, "qasper_full", settings=own)
    assert not any("hush" in path.read_text() for path in tmp_path.rglob("*.json*"))
    assert list(seekqa.table(tmp_path, by="user_threshold").by) == ["0.02", "0.1"]
    assert set(seekqa.questions(tmp_path).user_threshold) == {"0.02", "0.1"}


def test_a_diffs_headlines_tell_two_settings_of_one_system_apart(tmp_path):
    for threshold in (1, 2):
        run_function(tmp_path, user_k=threshold)
    models = [headline.model for headline in seekqa.diff(tmp_path, where="user_k=2,1").headlines]
    assert models == ["pipeline (user_k=2)", "pipeline (user_k=1)"]


def test_scored_own_history_is_saved_with_the_systems_answers(tmp_path):
    docs = load_task("quac_own_history").eval_docs
    rows = [{"id": doc["id"], "reply": f"mine {doc['turn']}\nmore"} for doc in docs]
    seekqa.score(rows, "quac_own_history", "sample", history_turns=2, output_path=tmp_path)
    for question in read_runs(tmp_path, keeps_text=True)["quac_own_history"].questions:
        turn = question.doc["turn"]
        answers = [pair["answer"] for pair in question.doc["history"]]
        assert answers == [f"mine {earlier}" for earlier in range(max(0, turn - 2), turn)]


@pytest.fixture(scope="module")
def saved_apart(tmp_path_factory):
    """Two models, each with two tasks in two results files."""
    folder = tmp_path_factory.mktemp("apart")
    for model in ("a", "b"):
        for task in ("quac_all_turns", "quac_own_history"):
            rows = [{"id": doc["id"], "reply": mixed(doc)} for doc in load_task(task).eval_docs]
            seekqa.score(rows, task, "sample", model_name=model, output_path=folder, clusters=3)
    return folder


def test_tasks_that_were_saved_apart_are_one_run(saved_apart):
    [pair] = seekqa.diff(saved_apart / "a").comparisons
    assert (pair.a, pair.b, pair.differ_in) == ("quac_all_turns", "quac_own_history", ["protocol"])
    for result in (
        seekqa.diff(saved_apart / "b", saved_apart / "a"),
        seekqa.diff(saved_apart, where="model=b,a"),
    ):
        labels = [pair.label_a for pair in result.comparisons]
        assert labels == ["quac_all_turns, b", "quac_own_history, b"]
    [pair] = seekqa.diff(saved_apart, where="model=a,b", tasks=f"{pair.a},{pair.b}").comparisons
    assert pair.differ_in == ["model", "protocol"]
    with pytest.raises(seekqa.SeekqaError, match=r"several runs of quac_all_turns.*--where"):
        seekqa.diff(saved_apart)


def test_a_report_takes_where(saved_apart, tmp_path):
    page = tmp_path / "page.html"
    assert main(["report", str(saved_apart), "--where", "model=b", "--html", str(page)]) == 0
    assert "b on quac_own_history" in page.read_text()


def test_a_run_on_some_clusters_is_not_said_to_lack_replies(saved_apart):
    notes = " ".join(seekqa.diff(saved_apart / "a").notes)
    assert "(clusters=3)" in notes and "no reply" not in notes


def test_a_diffs_baselines_are_the_tables(saved_apart, capsys):
    printed = json.loads(output_of(capsys, "diff", saved_apart / "a", "--baselines", "--json"))
    table = seekqa.table(saved_apart / "a", tasks="quac_all_turns", baselines=True)
    of_table = dict(zip(table.model, table.score, strict=True))
    baselines = printed["comparisons"][0]["baselines"]
    assert list(baselines) == ["always CANNOTANSWER", "first sentence"]
    assert all(scores == [pytest.approx(of_table[name])] * 2 for name, scores in baselines.items())
    assert "first sentence" in output_of(capsys, "diff", saved_apart / "a", "--baselines")


def test_of_three_repeats_the_last_is_named_as_the_one_that_counts(tmp_path):
    for name in ("first", "second", "third"):
        save(tmp_path / name)
    notes = seekqa.table(tmp_path).attrs["notes"]
    assert len(notes) == 2 and all("/third/" in note.partition(" counts")[0] for note in notes)


def test_score_says_how_many_replies_had_more_lines(tmp_path, capsys):
    texts = ["one\ntwo", "\none\n\n", "one", "<think>\nso\n</think>\none", "one\n\ntwo"]
    rows = [{"id": row["id"], "reply": text} for row, text in zip(ROWS, texts, strict=False)]
    path = write_lines(tmp_path / "replies.jsonl", rows)
    printed = output_of(capsys, "score", path, "--task", "qasper_full", "--data", "sample")
    assert "2 of 5 replies have more lines than the first" in printed


def test_answer_visible_splits_each_runs_own_questions(tmp_path, drawn):
    run_function(tmp_path)
    run_function(tmp_path, lambda row: {"reply": "x", "context": row["passages"]}, model_name="all")
    table = seekqa.table(tmp_path, by="answer_visible", baselines=True)
    rows = seekqa.questions(tmp_path)
    groups = rows.answer_visible.map({0: "answer not shown", 1: "answer shown"})
    expected = rows.groupby(["model", groups.fillna("no span answer")]).answer_f1.mean()
    assert dict(table.set_index(["model", "by"]).score) == pytest.approx(dict(expected))
    ranked = set(table.by[table["rank"] != ""])
    assert ranked == {"no span answer"}  # the one group that is the same for both
    assert "no reference rows" in str(table.attrs["notes"])
    [axes] = drawn(tmp_path, "--by", "answer_visible").axes
    sizes = table.n[table.by == "answer shown"]
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert f"answer shown\n{sizes.min()}-{sizes.max()}" in labels


@pytest.mark.parametrize(
    "by, task",
    [
        ("answer_type", "quac_all_turns"),
        ("turn", "quac_all_turns"),
        ("answer_type", "qasper_full"),
        ("length", "qasper_full"),
        ("evidence_position", "qasper_full"),
    ],
)
def test_questions_has_a_column_for_each_group(saved_runs, by, task):
    rows = seekqa.questions(saved_runs / "patchy").query("task == @task")
    table = seekqa.table(saved_runs / "patchy", tasks=task, by=by)
    expected = rows.groupby(rows[by].astype(str))[table.metric[0]].mean().dropna()
    assert dict(table.dropna(subset="score").set_index("by").score) == pytest.approx(dict(expected))


def test_no_line_leads_to_the_questions_without_evidence(saved_runs, drawn):
    figure = drawn(saved_runs / "patchy", "--tasks", "qasper_full", "--by", "evidence_position")
    [axes] = figure.axes
    last_place = axes.get_xticks()[-1]
    assert axes.get_xticklabels()[-1].get_text().startswith("without")
    styles = {line.get_linestyle() for line in axes.lines if last_place in line.get_xdata()}
    assert styles == {"None"} and any(line.get_linestyle() == "-" for line in axes.lines)


@pytest.mark.parametrize(
    "task, word", [("qasper_full", "Unanswerable"), ("quac_all_turns", "CANNOTANSWER")]
)
def test_abstention_has_a_precision_and_a_recall(tmp_path, task, word):
    docs = load_task(task).eval_docs.to_list()
    unanswerable = [doc for doc in docs if 2 * doc["answers"].count(word) >= len(doc["answers"])]
    answerable = [doc for doc in docs if doc not in unanswerable]
    abstains = {doc["id"] for doc in [unanswerable[0], *answerable[:3]]}

    def reply(doc):
        return word if doc["id"] in abstains else "x"

    expected = {"abstention_precision": 1 / 4, "abstention_recall": 1 / len(unanswerable)}
    save_run(tmp_path, task, Scripted(reply))
    table = seekqa.table(tmp_path, metric=list(expected))
    assert dict(zip(table.metric, table.score, strict=True)) == expected
    rows = [{"id": doc["id"], "reply": reply(doc)} for doc in docs]
    assert seekqa.score(rows, task, "sample")["abstention"].items() >= expected.items()
    with pytest.raises(seekqa.SeekqaError, match="cannot be paired"):
        seekqa.diff(tmp_path, tmp_path, metric="abstention_precision")
