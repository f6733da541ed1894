"""With `ignore_faults`, a run goes on from the replies that were kept, and its score is marked."""

import pytest
from lm_eval.utils import make_table

import seekqa
from seekqa import SeekqaError
from support.readers import (
    ASKED_AGAIN,
    DOCS,
    TASK,
    ask,
    doc_of,
    f1,
    questions_asked,
    reader,
    right,
    text_of,
)
from support.running import LAX, Scripted, evaluate, fields, samples_file, save_run
from support.servers import chat_body, recording_api


def garbling(request):
    return right(request).replace(" ", "\u0120")


def alternating(request):
    turn = (doc_of(request) or DOCS[0])["turn"]
    return reader(model="a" if turn % 2 else "b")(request)


def refusing(request):
    return (400, {"error": "No."}) if len(text_of(request).split()) > 70 else right(request)


FAULTY_SERVERS = {
    "garbled replies": garbling,
    "a change of model": alternating,
    "cut prompts": reader(count=lambda tokens: min(tokens, 60)),
    "unfinished reasoning": reader("hm " * 300 + "</think>{}"),
    "reasoning without an answer": lambda request: chat_body(None, reasoning=right(request)),
    "refused long prompts": refusing,
}


@pytest.mark.parametrize("fault", FAULTY_SERVERS)
def test_going_on_marks_the_score_and_asks_no_answered_question_again(fault):
    with recording_api(FAULTY_SERVERS[fault]) as server:
        with pytest.raises(SeekqaError, match="ignore_faults=true"):
            ask(server, num_concurrent=1)
        answered = {
            doc_of(request)["id"]
            for request in server.received
            if doc_of(request) and not isinstance(server.answer(request), tuple)
        }
        server.received = []
        results = ask(server, settings=LAX, num_concurrent=1)
    questions = [request for request in server.received if request["max_tokens"] == 100]
    assert answered
    if fault != "a change of model":  # which spoils no reply, so that these are compared as usual
        assert answered.isdisjoint(doc_of(request)["id"] for request in questions)

    mark = f"scored despite {fault}"
    assert fields(results, TASK)["faults"] == fault.replace(" ", "_")
    assert f"[{mark}]" in make_table(results)
    assert mark in seekqa.table(results).cautions[0]
    assert mark in seekqa.diff(results, results).headlines[0].cautions


def test_a_sound_setup_gets_no_mark_and_shares_its_replies_with_a_strict_run(tmp_path):
    with recording_api(reader()) as server:
        runs = [ask(server, settings=settings, cache=tmp_path) for settings in (LAX, {})]
    assert (
        fields(runs[0], TASK) == fields(runs[1], TASK)
        and len(questions_asked(server)) == 19 + ASKED_AGAIN
    )
    assert "despite" not in make_table(runs[0])


@pytest.mark.parametrize("fault", ["garbled replies", "cut prompts"])
def test_spoiled_replies_serve_no_strict_run_and_mark_any_other(tmp_path, fault):
    with recording_api(FAULTY_SERVERS[fault]) as server:
        ask(server, settings=LAX, cache=tmp_path)
        server.received, server.answer = [], reader()
        assert (
            fault.replace(" ", "_")
            in fields(ask(server, settings=LAX, cache=tmp_path), TASK)["faults"]
        )
        assert not questions_asked(server)
        mended = ask(server, cache=tmp_path)
    assert (f1(mended), fields(mended, TASK)["faults"]) == (1, "none")
    assert len(questions_asked(server)) == 19


def test_a_missing_chat_template_marks_the_score():
    results = evaluate("qaspercut_chat", settings=LAX)
    assert "[scored despite a missing chat template]" in make_table(results)


def test_the_mark_stays_when_the_samples_are_scored_again(tmp_path):
    save_run(tmp_path / "run", TASK, Scripted(lambda doc: "a\u0120b"), LAX)
    samples = samples_file(tmp_path / "run", TASK)
    scored = seekqa.score(samples, TASK, "sample", output_path=tmp_path / "again")
    assert "These replies were scored despite garbled replies." in scored["warnings"]
    assert "despite garbled replies" in seekqa.table(tmp_path / "again").cautions[0]
