import subprocess
import threading

import lm_eval.caching.cache
import pytest
from sqlitedict import SqliteDict

from seekqa import SeekqaError
from support.running import DISTILGPT2, command, evaluate, prompts, saved_results, scores
from support.servers import recording_api, wait_until


def test_cache_requests_never_serves_another_settings_prompts(tmp_path, monkeypatch):
    monkeypatch.setattr(lm_eval.caching.cache, "PATH", str(tmp_path))
    tasks = "quac,qasper_builtin"
    first = evaluate(tasks, settings={"stop_seed": 0}, cache_requests=True)
    second = evaluate(tasks, settings={"stop_seed": 1}, cache_requests=True)
    assert prompts(first, "quac") != prompts(second, "quac")
    assert prompts(second, "quac") == prompts(evaluate("quac", settings={"stop_seed": 1}), "quac")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_use_cache_resumes_a_killed_run(tmp_path):
    stall = threading.Event()

    def answer(request):
        if len(server.received) == 8:
            stall.wait(60)
        return ["granite", "CANNOTANSWER", "in 1871"][len(request["prompt"][0]) % 3]

    with recording_api(answer) as server:
        args = {"model": DISTILGPT2, "base_url": f"{server.url}/v1/completions"}
        run = command("seekqa", "run", "--model", "local-completions", "--tasks", "quac_all_turns")
        run += ["--model_args", *(f"{key}={value}" for key, value in args.items())]
        run += ["--metadata", '{"data": "sample"}']
        run += ["--use_cache", "cache", "--output_path", "out"]
        with subprocess.Popen(run, cwd=tmp_path, stderr=subprocess.DEVNULL) as killed:
            wait_until(lambda: len(server.received) == 8)
            with SqliteDict(tmp_path / "cache_rank0.db", flag="r") as cache:
                wait_until(lambda: len(cache) == 7)
            killed.kill()
        stall.set()
        subprocess.run(run, cwd=tmp_path, check=True, capture_output=True)
        assert len(server.received) == 19 + 1
        unbroken = evaluate("quac_all_turns", "local-completions", model_args=args)
    resumed = scores(saved_results(tmp_path / "out"), "quac_all_turns")
    assert resumed == scores(unbroken, "quac_all_turns")
    assert resumed["f1"] > 0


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
