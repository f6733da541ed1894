"""A system that was scored outside lm-eval stands in a table like any model."""

import pytest

import seekqa
from support.running import save_run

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
