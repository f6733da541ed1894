import lm_eval.caching.cache
import pytest

from seekqa import SeekqaError
from support.running import DISTILGPT2, evaluate, prompts, scores


def test_cache_requests_never_serves_another_settings_prompts(tmp_path, monkeypatch):
    monkeypatch.setattr(lm_eval.caching.cache, "PATH", str(tmp_path))
    tasks = "quac,qasper_builtin"
    first = evaluate(tasks, settings={"stop_seed": 0}, cache_requests=True)
    second = evaluate(tasks, settings={"stop_seed": 1}, cache_requests=True)
    assert prompts(first, "quac") != prompts(second, "quac")
    assert prompts(second, "quac") == prompts(evaluate("quac", settings={"stop_seed": 1}), "quac")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("chosen", [[1, 4], [4, 1], [4, 4, 1]])
def test_samples_in_any_order_logs_the_right_docs(chosen):
    results = evaluate("qaspercut", samples={"qaspercut": chosen})
    logged = sorted((row["doc_id"], row["doc"]["id"]) for row in results["samples"]["qaspercut"])
    assert logged == [(1, "sample-recipes-q1"), (4, "sample-tides-q0")]
    assert scores(results, "qaspercut")["em"] == 1


@pytest.mark.parametrize("number", [-1, 10])
def test_samples_that_name_no_doc(number):
    with pytest.raises(SeekqaError, match=f"docs 0 to 9, and no doc {number}"):
        evaluate("qaspercut", samples={"qaspercut": [0, number]})


def test_predict_only_keeps_replies_and_what_was_shown():
    results = evaluate(
        "qaspercut,quac_all_turns", settings={"pretrained": DISTILGPT2}, predict_only=True
    )
    row = results["samples"]["qaspercut"][1]
    assert (row["filtered_resps"], row["trimmed"]) == ([" community cookbooks"], 0)
    assert "f1" not in scores(results, "qaspercut")
