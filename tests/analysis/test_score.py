import json

import pytest

import seekqa
from seekqa.cli import main
from support.running import (
    TASKS,
    Scripted,
    manager,
    mixed,
    samples_file,
    save_run,
    saved_results,
    scores,
    write_lines,
)


def docs(task):
    return manager().load([task])["tasks"][task].eval_docs.to_list()


def score(path, task):
    return seekqa.score(path, task, data="sample")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return save_run(folder, ",".join(TASKS), Scripted(mixed), {"stop_seed": 1})


@pytest.mark.parametrize("task", TASKS)
def test_a_samples_file_gives_its_runs_figures(run, task):
    result, figures = score(samples_file(run, task), task), scores(saved_results(run), task)
    shown = ("trimmed", "_visible", "shots_shown", "_recall", "_tokens", "_stderr")
    names = [name for name in figures if not name.endswith(shown)]
    figures = {name: None if value == "N/A" else value for name, value in figures.items()}
    assert result["scores"] == {name: figures[name] for name in names}
    assert result["stderr"] == {name: figures[f"{name}_stderr"] for name in names}
    assert result["scores"][names[0]] > 0
    assert not [warning for warning in result["warnings"] if "another task" in warning]
    assert result["missing"] == result["unknown"] == []


def test_opencompass_predictions(run, tmp_path):
    rows = [{"prediction": mixed(doc), "gold": doc["answers"]} for doc in docs("qaspercut")]
    expected = score(samples_file(run, "qaspercut"), "qaspercut")
    path = tmp_path / "qaspercut.json"
    path.write_text(json.dumps(dict(enumerate(rows)), indent=4))
    assert score(path, "qaspercut") == expected
    write_lines(path, [{"idx": index, **row} for index, row in enumerate(rows)])
    assert score(path, "qaspercut") == expected

    path.write_text(json.dumps(dict(enumerate(rows[5:]))))  # a second shard starts from 0 again
    with pytest.raises(
        seekqa.SeekqaError, match=r"prediction 0: it has other gold answers.*shards"
    ):
        score(path, "qaspercut")


def test_leaderboard_predictions(tmp_path):
    dialogues = {}
    for doc in docs("quac_all_turns"):
        row = dialogues.setdefault(doc["dialogue_id"], {"qid": [], "best_span_str": []})
        row["qid"].append(doc["id"])
        row["best_span_str"].append(doc["answers"][0].replace(" ", "\n"))
    result = score(write_lines(tmp_path / "pred", dialogues.values()), "quac_all_turns")
    assert (result["n"], result["scores"]["f1"]) == (19, 1)


def test_missing_and_unknown_ids_are_reported(tmp_path, capsys):
    rows = [{"id": doc["id"], "reply": doc["answers"][0]} for doc in docs("qaspercut")[1:]]
    path = write_lines(tmp_path / "replies", [*rows, {"id": "\x1b[31mstray", "reply": ""}])
    arguments = ["score", str(path), "--task", "qaspercut", "--data", "sample"]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["missing"], result["unknown"]) == (["sample-recipes-q0"], ["\x1b[31mstray"])
    main(arguments)
    text = capsys.readouterr().out
    for part in ("9 of 10 questions", "not benchmark", "sample-recipes-q0", "\\x1b[31mstray"):
        assert part in text


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"id": "x", "reply": "a"}] * 2, "duplicate reply id 'x'"),
        ([{"id": "x", "reply": ["a"]}], r"record 1 \(id 'x'\): the field 'reply' must be text"),
        ([{"id": "x", "reply": "a"}], "all 1 ids are unknown"),
        ([{"text": "a"}] * 2, "not a known format"),
        ([{"qid": ["a", "b"], "best_span_str": ["x"]}], "differ in length"),
    ],
)
def test_bad_replies(tmp_path, rows, expected):
    with pytest.raises(seekqa.SeekqaError, match=expected):
        score(write_lines(tmp_path / "replies", rows), "quac")
