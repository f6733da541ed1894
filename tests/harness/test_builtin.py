import pytest

from seekqa import SeekqaError
from support.records import DEV, data_folder, sample
from support.running import BUILTIN_QASPER, Scripted, evaluate, mixed, scores
from support.stock import evaluate_stock

HEADLINES = {"qasper_bool": "f1", "qasper_freeform": "f1_abstractive"}


@pytest.mark.parametrize("shots", [0, 1])
def test_prompts_and_scores_are_lm_evals(shots):
    ours = evaluate("qasper_builtin", Scripted(mixed), num_fewshot=shots)
    stock = evaluate_stock(Scripted(mixed), num_fewshot=shots)
    for task, metric in HEADLINES.items():
        for key in ("arguments", "target", metric):
            assert [row[key] for row in ours["samples"][task]] == [
                row[key] for row in stock["samples"][task]
            ]
        assert scores(ours, task)[metric] == scores(stock, task)[metric] > 0
        assert ours["configs"][task]["metadata"]["config_source"].startswith(str(BUILTIN_QASPER))


def test_one_file_is_enough_and_nothing_is_bootstrapped(tmp_path):
    results = evaluate("qasper_builtin", settings={"data": data_folder(tmp_path / "d") / DEV})
    assert scores(results, "qasper_bool")["f1_stderr"] == "N/A"
    assert "not qaspercut's protocol" in results["results"]["qasper_bool"]["alias"]
    assert "groups" not in results


def test_an_annotation_without_any_answer_stops_only_the_builtin_tasks(tmp_path):
    papers = sample(DEV)
    del papers["sample-tides"]["qas"][1]["answers"][1]["answer"]["unanswerable"]
    settings = {"data": data_folder(tmp_path / "d", {DEV: papers})}
    assert scores(evaluate("qaspercut", settings=settings), "qaspercut")["f1"] == 1
    with pytest.raises(SeekqaError, match=f"{DEV}: question 'sample-tides-q1'"):
        evaluate("qasper_builtin", settings=settings)
