"""Kept replies serve a later run only if the server still gives them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import seekqa
from seekqa import SeekqaError
from seekqa.backends.journal import Journal
from seekqa.cli import main
from support.readers import ASKED_AGAIN, DOCS, TASK, ask, doc_of, f1, questions_asked, reader, right
from support.running import Scripted, evaluate
from support.servers import recording_api

NO_CREDIT = 402, {"error": "No credit."}


def interrupt(server, answer, after=16, **options):
    server.answer = lambda body: NO_CREDIT if len(server.received) > after else answer(body)
    with pytest.raises(SeekqaError, match="No credit"):
        ask(server, num_concurrent=1, **options)
    server.received = []


@pytest.mark.parametrize("old_style", ["zebra", "{} and more"])
@pytest.mark.parametrize("uses_cache", [False, True])
def test_other_weights_under_the_same_name(tmp_path, logged, old_style, uses_cache):
    cache = tmp_path if uses_cache else None
    with recording_api() as server:
        interrupt(server, reader(old_style), cache=cache)
        server.answer = reader()
        assert f1(ask(server, cache=cache)) == 1
    assert sorted(questions_asked(server)) == sorted(doc["id"] for doc in DOCS)
    assert logged.having("All kept replies are dropped")


def test_a_server_that_is_not_quite_deterministic_loses_no_reply(logged):
    def differs_once(request):
        return reader("so {}" if len(questions_asked(server)) == 1 else "{}")(request)

    with recording_api() as server:
        interrupt(server, reader())
        server.answer = differs_once
        ask(server, num_concurrent=1)
    assert len(questions_asked(server)) < len(DOCS) and not logged.having("are dropped")


def test_the_repeat_of_a_saved_run_asks_for_its_failed_question(tmp_path):
    def answer(request):
        return (400, {"error": "No."}) if doc_of(request) is DOCS[7] else right(request)

    with recording_api(answer) as server:
        words = ["run", server.url, "--model_args", "model=m", "--tasks", TASK]
        words += ["--metadata", "data=sample", "--output_path"]
        assert main([*words, str(tmp_path / "first")]) == 0
        server.received, server.answer = [], right
        assert main([*words, str(tmp_path / "second")]) == 0
    assert seekqa.questions(tmp_path / "second").f1.min() == 1
    assert len(questions_asked(server)) == 1 + ASKED_AGAIN
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.jsonl"))


def test_a_question_that_always_times_out_is_named_and_blocks_nothing(logged):
    finished = threading.Event()

    def answer(request):
        if doc_of(request) is DOCS[7]:
            finished.wait()
        return right(request)

    with recording_api(answer) as server:
        results = ask(server, timeout=1, num_concurrent=4)
        finished.set()
    assert "[1 of 19 requests failed]" in results["results"][TASK]["alias"]
    assert logged.having(DOCS[7]["id"]) and logged.having("timed out")


def test_two_runs_at_once_share_no_journal_and_delete_only_their_own():
    first = Journal("run", rank=0)
    first["question"] = {"text": "one draw"}
    with ThreadPoolExecutor() as elsewhere:
        second = elsewhere.submit(Journal, "run", 0).result()
    assert second.get("question") is None
    second["question"] = {"text": "another draw"}
    first.delete()
    second.close()
    assert Journal("run", rank=0).get("question") == {"text": "another draw"}


def test_a_cache_that_cannot_be_written(tmp_path, capsys):
    (tmp_path / "file").touch()
    words = ["run", "--model", "dummy", "--tasks", TASK, "--metadata", "data=sample"]
    words += ["--output_path", str(tmp_path), "--use_cache", str(tmp_path / "file" / "cache")]
    assert main(words) == 1
    assert "Give another --use_cache" in capsys.readouterr().err


def test_a_model_class_of_the_users_own_gets_no_replies_of_its_earlier_weights(tmp_path):
    options = {"settings": {"model_name": "m"}, "use_cache": str(tmp_path / "cache")}
    evaluate(TASK, Scripted(lambda doc: f"wrong about {doc['id']}"), **options)
    assert f1(evaluate(TASK, Scripted(), **options)) == 1
