"""Rewritten questions, a part of the data, and what a reviewer asks of a table."""

import json
from statistics import fmean

import pytest

import seekqa
from seekqa import SeekqaError
from seekqa.metrics.formulas import human_f1
from support.readers import DOCS, TASK
from support.records import DEV, data_folder, sample
from support.running import (
    Scripted,
    evaluate,
    fields,
    gold,
    load_task,
    mixed,
    output_of,
    prompts,
    save_run,
    scores,
)

LATER = [doc for doc in DOCS if doc["turn"] in (1, 2)]
CANARD = [
    {"QuAC_dialog_id": doc["dialogue_id"], "Question_no": doc["turn"] + 1}
    | {"Question": doc["question"], "Rewrite": f"In full: {doc['question']}"}
    for doc in LATER
]
FORMS = {
    "canard.json": json.dumps(CANARD),
    "rows.csv": "id,rewrite\n"
    + "".join(f'{doc["id"]},"In full: {doc["question"]}"\n' for doc in LATER),
}


def helped(doc):
    return gold(doc) if doc["question"].startswith("In full") or not doc["turn"] else "zebra"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rewrites")
    (folder / "canard.json").write_text(FORMS["canard.json"])
    for settings in ({}, {"questions": str(folder / "canard.json")}, {"history_turns": 0}):
        save_run(folder / "out", TASK, Scripted(helped), settings | {"model_name": "m"})
    return folder / "out"


@pytest.mark.parametrize("task", [TASK, "quac_own_history"])
@pytest.mark.parametrize("name", FORMS)
def test_only_the_asked_question_is_rewritten(tmp_path, logged, task, name):
    (tmp_path / name).write_text(FORMS[name])
    results, whole = (
        evaluate(task, settings={"questions": tmp_path / name}),
        prompts(evaluate(task), task),
    )
    assert prompts(results, task) == {
        doc["id"]: "Question: In full: ".join(whole[doc["id"]].rsplit("Question: ", 1))
        for doc in LATER
    }
    assert (
        fields(results, task)["questions"].startswith(f"{name}@")
        and scores(results, task)["f1"] == 1
    )
    assert fields(results, task)["docs"] == "9/19" and logged.having("rewrites 9 of the 19")


def test_a_file_that_changes_no_question_is_refused(tmp_path):
    rows = [{"id": doc["id"], "question": doc["question"], "new": "In full?"} for doc in LATER]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    with pytest.raises(SeekqaError, match=r"changes no question.*`rewrite`"):
        evaluate(TASK, settings={"questions": tmp_path / "rows.json"})


def test_rewrites_do_not_change_which_dialogues_are_drawn(tmp_path):
    def dialogues(**settings):
        return set(load_task(TASK, clusters=2, **settings).eval_docs["dialogue_id"])

    left_out, kept = sorted(dialogues())
    rows = [{"id": doc["id"], "rewrite": "So?"} for doc in DOCS if doc["dialogue_id"] != left_out]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert dialogues(questions=tmp_path / "rows.json") == {kept}


def test_a_file_of_other_questions_is_refused(tmp_path):
    (tmp_path / "dev.json").write_text(json.dumps([CANARD[0] | {"QuAC_dialog_id": "C_other"}]))
    with pytest.raises(SeekqaError, match="CANARD's train and dev"):
        evaluate(TASK, settings={"questions": tmp_path / "dev.json"})


def test_the_page_shows_both_wordings(opened, study):
    [path] = (path for path in study.rglob("results_*") if "canard" in path.read_text())
    with opened("report", path) as page:
        page.locator("#list a").first.click()
        question = LATER[0]["question"]
        assert f"In full: {question} The original wording is: {question}" in page.inner_text(
            "#question"
        )


def test_clusters_are_whole_and_the_same_in_every_command():
    rows = seekqa.questions(results := evaluate(TASK, settings={"clusters": 2}))
    assert rows.cluster.nunique() == 2 and fields(results, TASK)["docs"] == f"{len(rows)}/19"
    assert list(rows.id) == [doc["id"] for doc in DOCS if doc["dialogue_id"] in set(rows.cluster)]
    assert [row["id"] for row in seekqa.export(TASK, "sample", clusters=2)] == list(rows.id)
    assert set(rows.cluster) < {row["cluster"] for row in seekqa.export(TASK, "sample", clusters=3)}


def test_shared_questions_put_rewrites_beside_the_original(study, capsys):
    options = {"rows": "setup", "metric": "f1"}
    assert seekqa.table(study, **options).setting.nunique() == 2
    table = seekqa.table(study, shared=True, against="questions=none,history_turns=none", **options)
    assert (set(table.n), set(table.setting), sorted(table.score)) == ({9}, {""}, [0, 0, 1])
    assert sorted(table.delta.dropna()) == [0, 1]
    text = output_of(capsys, "table", study, "--rows", "setup", "--shared", "--baselines")
    assert "canard" in text and "humans" in text and "left out" not in text.lower()


def test_baselines_score_as_such_models_do():
    table = seekqa.table(evaluate(TASK, Scripted(mixed)), baselines=True).set_index("model")
    abstaining = scores(evaluate(TASK, Scripted(lambda doc: "CANNOTANSWER")), TASK)["official_f1"]
    humans = fmean(value for doc in DOCS if (value := human_f1(doc["answers"])) >= 0.4)
    assert table.score["always CANNOTANSWER"] == pytest.approx(abstaining)
    assert (table.score["humans"], table["rank"]["humans"]) == (pytest.approx(humans), "")
    assert table["rank"]["Scripted"] == "best" and 0 < table.score["first sentence"] < 1


def test_qaspers_humans_are_scored_where_three_answered(tmp_path):
    papers = sample(DEV)
    for paper in papers.values():
        for question in paper["qas"]:
            del question["answers"][1:]
    [annotation] = (question := papers["sample-tides"]["qas"][0])["answers"]
    other = {"answer": annotation["answer"] | {"extractive_spans": ["zebra"], "evidence": []}}
    question["answers"] += [annotation, other]
    results = evaluate(
        "qasper_full,qasper_evidence", settings={"data": data_folder(tmp_path / "d", {DEV: papers})}
    )
    humans = seekqa.table(results, baselines=True).query("model == 'humans'")
    assert (list(humans.n), list(humans.score)) == ([1, 1], pytest.approx([2 / 3, 2 / 3]))


def test_a_diff_of_two_settings_is_a_study(study, capsys):
    where = ["questions=canard,none", "history_turns=none"]
    [pair] = seekqa.diff(study, where=where, metric="f1").comparisons
    assert (pair.metric, pair.n, pair.delta, pair.p_value) == ("f1", 9, 1, 0.5**4)
    text = output_of(capsys, "diff", study, "--where", where[0], "--where", where[1])
    assert "different protocols" not in text and "questions" in text
    with pytest.raises(SeekqaError, match="leaves 3 runs"):
        seekqa.diff(study, where="model=m")
