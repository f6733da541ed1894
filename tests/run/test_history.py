"""The setting `history_turns`."""

import pytest

import seekqa
from support.running import Scripted, evaluate, fields, load_task, prompts, samples_file, save_run


@pytest.mark.parametrize("task", ["quac", "quac_instructed", "quac_own_history"])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_only_the_last_turns_are_shown(task, count):
    model = Scripted(lambda doc: f"own {doc['turn']}")
    whole, results = (
        evaluate(task, model, settings) for settings in ({}, {"history_turns": count})
    )
    assert fields(results, task) == fields(whole, task) | {"history_turns": str(count)}
    for row, full in zip(results["samples"][task], whole["samples"][task], strict=True):
        history = full["doc"]["history"]
        dropped = history[: max(0, len(history) - count)]
        assert row["doc"] == full["doc"] | {"history": history[len(dropped) :]}
        text = "".join(
            f"Question: {pair['question']}\nAnswer: {pair['answer']}\n\n" for pair in dropped
        )
        assert row["arguments"][0][0] == full["arguments"][0][0].replace(text, "")


def test_shots_keep_their_history_and_a_late_turn_can_be_asked_alone():
    whole, none = (
        evaluate("quac", settings=own, num_fewshot=1) for own in ({}, {"history_turns": 0})
    )
    for key, prompt in prompts(none, "quac").items():
        assert prompts(whole, "quac")[key].startswith(prompt.rpartition("Question: ")[0])
    model, task = Scripted(lambda doc: f"own {doc['turn']}"), "quac_own_history"
    [row] = evaluate(task, model, {"history_turns": 1}, samples={task: [3]})["samples"][task]
    assert [pair["answer"] for pair in row["doc"]["history"]] == ["own 2"]


def test_export_and_score_follow_it(tmp_path):
    rows = seekqa.export("quac_all_turns", "sample", history_turns=1)
    results = evaluate("quac_all_turns", settings={"history_turns": 1})
    assert {row["id"]: row["prompt"] for row in rows} == prompts(results, "quac_all_turns")
    assert max(len(row["history"]) for row in rows) == 1
    path = samples_file(save_run(tmp_path, "quac", settings={"history_turns": 1}), "quac")
    result = seekqa.score(path, "quac", "sample")
    assert (result["label"], result["warnings"]) == ("history_turns 1", [])


def test_the_whole_history_is_the_control_of_a_sweep():
    runs = [
        evaluate("quac", settings={"history_turns": count, "model_name": "m"})
        for count in (2, None, 0)
    ]
    assert list(seekqa.table(runs, by="history_turns").by) == ["0", "2", "none"]


@pytest.mark.parametrize(
    ("task", "count", "expected"),
    [("quac_helm", 1, "HELM's"), ("qaspercut", 1, "no history"), ("quac", -1, "0 or more")],
)
def test_where_it_cannot_work(task, count, expected):
    with pytest.raises(seekqa.SeekqaError, match=expected):
        load_task(task, history_turns=count)
