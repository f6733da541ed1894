"""Runs are one, or apart, by the values of their setups and not by how those are printed."""

import os
import shutil

import pandas
import pytest
from transformers import AutoTokenizer

import seekqa
from seekqa.analysis.table.ranks import ranks
from seekqa.records.setup import NAMES_BY_KEY, SETTINGS
from seekqa.saved.reading import read_runs
from support.running import (
    DISTILGPT2,
    ROOT,
    SMOLLM2,
    Scripted,
    evaluate,
    gold,
    load_task,
    mixed,
    output_of,
    samples_file,
    save_run,
    write_lines,
)

TASK = "qasper_full"
BUDGET = {"context": "bm25", "budget": 24, "tokenizer": DISTILGPT2}


def run(task=TASK, reply=mixed, args=None, flags=None, **settings):
    settings = {"model_name": "m"} | settings
    return evaluate(task, Scripted(reply), settings, model_args=args or {}, **flags or {})


def outside(folder, name="pipeline", **declared):
    rows = [{"id": doc["id"], "reply": gold(doc)} for doc in load_task(TASK).eval_docs]
    seekqa.score(rows, TASK, "sample", model_name=name, output_path=folder, **declared)


def test_one_model_under_two_budget_tokenizers_is_no_repeat(tmp_path):
    AutoTokenizer.from_pretrained(DISTILGPT2).save_pretrained(tmp_path)
    first, other, copy = (
        run(**BUDGET | {"tokenizer": name}) for name in (DISTILGPT2, SMOLLM2, str(tmp_path))
    )
    frame = seekqa.table(first, other)
    assert len(frame) == 2 and all("budget_tokenizer=" in name for name in frame.model)
    assert list(seekqa.diff(first, other).comparisons[0].differences) == ["budget_tokenizer"]
    assert list(seekqa.table(first, copy).model) == ["m"]


def test_models_that_count_with_their_own_tokenizers_share_a_column():
    a, b = (run(**BUDGET | {"tokenizer": name}, model_name=name) for name in (DISTILGPT2, SMOLLM2))
    assert list(seekqa.table(a, b).setting) == ["", ""]
    assert seekqa.diff(a, b).comparisons[0].same_protocol


def test_false_true_and_unset_are_three_values_of_a_model_arg():
    runs = [run(args=args) for args in ({"add_bos_token": False}, {"add_bos_token": True}, {})]
    assert list(seekqa.table(runs).model) == [
        f"m (add_bos_token={value})" for value in ("False", "True", "none")
    ]


def test_a_models_name_takes_nothing_from_the_legend(tmp_path, capsys):
    save_run(tmp_path, TASK, settings={"model_name": "acme-long-context-7b", "context": "title"})
    assert "context title" in output_of(capsys, "table", tmp_path)


@pytest.mark.parametrize("rows", ["model", "setup"])
def test_an_outside_run_is_never_given_a_budget_that_it_did_not_declare(tmp_path, capsys, rows):
    save_run(tmp_path, TASK, Scripted(mixed), BUDGET | {"model_name": "m"})
    outside(tmp_path)
    outside(tmp_path, context="bm25", budget=24)
    frame = seekqa.table(tmp_path, rows=rows)
    assert sorted(frame.budget) == ["24", "24", "unknown"]
    assert not any("repeated" in note for note in frame.attrs["notes"])
    for cell in frame.itertuples():
        assert (cell.budget == "24") == ("context bm25" in cell.model + cell.setting)
    assert "; budget 24" not in output_of(capsys, "table", tmp_path, "--rows", rows)


def test_an_outside_run_may_declare_that_it_had_no_budget(tmp_path):
    outside(tmp_path, context="paper", budget="none")
    setup = read_runs(tmp_path)[TASK].setup
    assert (str(setup.context), setup.budget) == ("paper", None)


@pytest.mark.parametrize(
    ("task", "settings"), [(TASK, BUDGET), ("quac", BUDGET | {"context": None})]
)
def test_scored_samples_keep_the_set_up_of_their_run(tmp_path, task, settings):
    path = samples_file(save_run(tmp_path / "run", task, Scripted(mixed), settings), task)
    result = seekqa.score(path, task, "sample", output_path=tmp_path / "scored")
    assert "budget 24" in result["label"] and "another task" not in str(result["warnings"])
    assert list(seekqa.table(tmp_path).setting) == ["", ""]
    with pytest.raises(seekqa.SeekqaError, match="were made with budget 24"):
        seekqa.score(path, task, "sample", budget=48)

    alone = shutil.copy(path, tmp_path)
    result = seekqa.score(alone, task, "sample", output_path=tmp_path / "alone")
    assert "another task" not in str(result["warnings"])
    assert list(seekqa.table(tmp_path / "alone").budget) == ["unknown"]


def test_a_context_file_is_known_by_its_content(tmp_path):
    rows = [{"id": doc["id"], "context": doc["question"]} for doc in load_task(TASK).eval_docs]
    a, b = (run(context=write_lines(tmp_path / name, rows), model_name=name) for name in "ab")
    assert list(seekqa.table(a, b).setting) == ["", ""]
    assert seekqa.diff(a, b).comparisons[0].same_protocol


def test_each_column_of_questions_has_one_type_and_one_word_for_a_default(tmp_path):
    outside(tmp_path)
    runs = [run(trim="none"), run(context="paper", stop_seed=1), run(**BUDGET), run("quac")]
    frame = seekqa.questions(*runs, tmp_path)
    assert set(frame.trim.dropna()) == {"none", "end"}
    inside = frame[(frame.task == TASK) & (frame.made_by == "lm-eval")]
    assert set(inside.context) == {"paper", "bm25"} and not any(inside.unknown.map(len) > 1)
    assert all("budget" in names for names in frame[frame.made_by == "outside"].unknown)
    for name in SETTINGS.keys() & set(frame):
        assert len(set(frame[name].dropna().map(type))) <= 1
    assert frame.budget.dtype == frame.stop_seed.dtype == pandas.Int64Dtype()


def test_draws_from_several_hosts_are_pooled_under_one_model_name():
    runs = [
        run("quac", args={"base_url": f"http://127.0.0.1:{port}/v1"}, stop_seed=port)
        for port in (1, 2)
    ]
    assert seekqa.table(runs)[["model", "runs"]].to_numpy().tolist() == [["m", 2]]


def test_linked_folders_are_followed_and_unreadable_ones_are_named(tmp_path, monkeypatch):
    save_run(tmp_path / "elsewhere", "quac", settings={"model_name": "linked"})
    folder = save_run(tmp_path / "runs", "quac", settings={"model_name": "plain"})
    for name, target in {"link": "elsewhere", "loop": "runs", "broken": "gone"}.items():
        (folder / name).symlink_to(tmp_path / target)
    (folder / "locked").mkdir(mode=0)
    if os.access(folder / "locked", os.R_OK):  # root reads any folder
        stock = type(folder).iterdir

        def iterdir(path):
            if path.name == "locked":
                raise PermissionError(13, "Permission denied")
            return stock(path)

        monkeypatch.setattr(type(folder), "iterdir", iterdir)
    frame = seekqa.table(folder)
    (folder / "locked").rmdir()
    assert list(frame.model) == ["linked", "plain"]
    broken, locked = (note for note in frame.attrs["notes"] if "Left out" in note)
    assert "broken cannot be read" in broken and "locked cannot be read (Permission" in locked


@pytest.mark.parametrize("taken", [{"budget": "low"}, {"context": "my study"}])
def test_a_name_that_is_ours_points_to_those_that_never_will_be(logged, taken):
    with pytest.raises(seekqa.SeekqaError, match="start the name with `user_`"):
        run(**taken)
    run(**{f"user_{key}": value for key, value in taken.items()})
    assert not any(key.startswith("user_") for key in NAMES_BY_KEY)


def test_every_setting_is_in_the_manual():
    manual = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    names = [name for name, setting in SETTINGS.items() if setting.signed != "never"]
    assert [name for name in [*names, *NAMES_BY_KEY] if f"`{name}`" not in manual] == []


def test_set_ups_on_other_questions_never_share_a_column():
    runs = [
        run(flags={"samples": {TASK: rows}}, context=context)
        for context, rows in (("title", [0, 5, 9]), ("abstract", [0, 5, 9]), ("bm25", [1, 5, 9]))
    ]
    setting = seekqa.table(runs, rows="setup").set_index("context").setting
    assert setting["title"] == setting["abstract"] != setting["bm25"]


def test_a_row_is_worse_only_after_the_correction_for_several_tests():
    best = [(str(number), 1.0) for number in range(12)]
    close = [(cluster, float(number >= 4)) for number, (cluster, _) in enumerate(best)]  # p = 0.039
    values = {"best": best, "close": close, "twin": close[::-1]}
    scores = {"best": 1.0, "close": 2 / 3, "twin": 2 / 3}
    assert (
        ranks({name: scores[name] for name in ("best", "close")}, values, True)["close"] == "worse"
    )
    assert ranks(scores, values, True)["close"] == "tied"


@pytest.mark.parametrize(
    ("task", "given"), [("quac_instructed", {"own_history": True}), ("quac_own_history", {})]
)
def test_scored_samples_keep_their_own_history(tmp_path, task, given):
    run = save_run(tmp_path / "run", task, Scripted(mixed), given)
    result = seekqa.score(samples_file(run, task), task, "sample", output_path=tmp_path / "scored")
    assert not any("another task" in warning for warning in result["warnings"])
    assert list(seekqa.table(tmp_path).setting) == ["", ""]
