"""A server's habit gives the true score, or a stop within 20 requests. A sound one never stops."""

import json
import time
from itertools import count

import pytest

from seekqa import SeekqaError
from seekqa.backends.servers import patience
from support.readers import DOCS, TASK, ask, doc_of, f1, reader, right, text_of, tokens_in
from support.records import TRAIN, VAL, data_folder, long_data, sample
from support.running import fields, scores
from support.servers import chat_body, recording_api

PATIENT = {"max_retries": 7, "num_concurrent": 1}  # One at a time, failures fall alike in each run.


def is_unmarked(results):
    return results["results"][TASK]["alias"] == f"{TASK} [sample data]"


def failing_at_times(failure):
    """Six sound replies, and then the failure five times."""
    numbers = count()
    return lambda request: failure if next(numbers) % 11 > 5 else reader()(request)


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 429, "message": "Rate limited."}},
        {"error": {"code": 502, "message": "Provider returned error."}},
        {"choices": [{"message": {"content": ""}, "error": {"code": 502, "message": "Lost."}}]},
        {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]},
        {"choices": [{"message": {}}], "usage": {"prompt_tokens": 0, "completion_tokens": 0}},
    ],
)
def test_a_failure_inside_status_200_is_waited_out(body):
    with recording_api(failing_at_times(body)) as server:
        results = ask(server, **PATIENT)
    assert f1(results) == 1 and is_unmarked(results)


def test_an_empty_reply_without_counts_that_lasts_is_a_failed_request():
    def answer(request):
        return {"choices": [{"text": ""}]} if doc_of(request) is DOCS[7] else reader()(request)

    with recording_api(answer) as server:
        assert "[1 of 19 requests failed]" in ask(server)["results"][TASK]["alias"]


def test_an_empty_reply_is_the_models_if_the_server_never_counts():
    with recording_api(lambda body: "" if doc_of(body) is DOCS[7] else right(body)) as server:
        results = ask(server)
    assert scores(results, TASK)["empty"] == 1 / 19
    assert "failed" not in results["results"][TASK]["alias"]


def test_long_prompts_that_fail_for_a_while_are_asked_again_at_the_end(monkeypatch):
    monkeypatch.setattr(patience, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(patience, "_LONGEST_PAUSE", 0.5)
    outage = {}

    def answer(request):
        if len(server.received) > 5 and tokens_in(request) > 80:
            end = outage.setdefault("end", time.monotonic() + 1.2)
            if time.monotonic() < end:
                return 500, {"error": "CUDA out of memory"}
        return reader()(request)

    with recording_api(answer) as server:
        results = ask(server, **PATIENT)
    assert outage and f1(results) == 1 and is_unmarked(results)


def test_a_402_with_retry_after_is_waited_out():
    refusal = 402, {"error": "Too many requests in flight."}, ("Retry-After", "0.01")
    with recording_api(failing_at_times(refusal)) as server:
        assert f1(ask(server, num_concurrent=1)) == 1


def title_reader(most_words):
    """It reads only a prompt's last words, gives no counts, and replies with the title."""

    def answer(request):
        read = " ".join(text_of(request).split()[-most_words:])
        return read.partition("Title: ")[2][:12] or "Hm."

    return answer


def test_a_server_that_cuts_prompts_and_gives_no_counts(tmp_path):
    settings = {"data": long_data(tmp_path / "data", 60)}
    with recording_api(title_reader(400)) as server:
        with pytest.raises(SeekqaError, match=r"cuts prompts.*max_length=N"):
            ask(server, settings=settings)
        assert len(server.received) <= 20
        server.answer = title_reader(9000)
        assert fields(ask(server, settings=settings), TASK)["backend_cuts"] == "unknown"


@pytest.mark.parametrize("longest_reply", [150, 700])
def test_a_refused_probe_for_reasoning_clears_no_model(longest_reply):
    def answer(request):
        if request["max_tokens"] > longest_reply:
            return 400, {"error": "That reply would be too much."}
        return reader("hm " * 300 + "</think>{}")(request)

    with recording_api(answer) as server, pytest.raises(SeekqaError, match="reasoning"):
        ask(server)
    assert len(server.received) <= 20


@pytest.mark.parametrize("place", range(0, len(DOCS), 3))
def test_one_stray_marker_in_a_rambling_reply(place):
    def answer(request):
        stray = "</think> " if doc_of(request) is DOCS[place] else ""
        return reader(f"{{}}\nand so {stray}" + "on " * 9000)(request)

    with recording_api(answer) as server:
        results = ask(server)
    assert f1(results) == 1 and "cut off" not in results["results"][TASK]["alias"]


@pytest.mark.parametrize(
    "names", [("gpt-4o", "openai/gpt-4o"), ("Org/Smol-1B", "org/smol-1b@main"), ("m", "m:latest")]
)
def test_one_model_under_two_spellings(names):
    with recording_api(lambda body: reader(model=names[len(server.received) % 2])(body)) as server:
        results = ask(server, model=names[0], tokenizer_backend=None)
    assert f1(results) == 1 and is_unmarked(results)


def test_a_think_end_token_with_thinking_off_and_a_wordy_model():
    with recording_api(reader("{}\n" + "and so on " * 9000)) as server:
        results = ask(server, think_end_token="</think>", enable_thinking=False)
    assert f1(results) == 1 and is_unmarked(results)


def test_replies_that_open_with_a_line_feed_are_no_reasoning():
    with recording_api(reader("\ngranite")) as server:
        assert scores(ask(server, "quac_helm"), "quac_helm")["empty"] == 1


@pytest.mark.parametrize("period", [2, 3])
@pytest.mark.parametrize("phase", [0, 1])
def test_providers_whose_counts_differ(period, phase):
    def more_at_times(tokens):
        return tokens + 70 * (len(server.received) % period == phase)

    with recording_api(reader(count=more_at_times)) as server:
        results = ask(server, num_concurrent=1)
    assert f1(results) == 1 and is_unmarked(results)


@pytest.mark.parametrize("window", [None, 500])
def test_a_server_that_drops_whole_messages_is_stopped_and_many_shots_are_not(tmp_path, window):
    def answer(request):
        sizes = [len(message["content"].split()) for message in request["messages"]]
        while window and sum(sizes) > window and len(sizes) > 1:
            sizes.pop(0)
        return chat_body("granite", prompt_tokens=sum(sizes))

    options = {"settings": {"data": many_dialogues(tmp_path)}, "flags": {"num_fewshot": 100}}
    with recording_api(answer) as server:
        if window:
            with pytest.raises(SeekqaError, match="cuts prompts"):
                ask(server, "quac", **options)
        else:
            assert fields(ask(server, "quac", **options), "quac")["backend_cuts"] == "no"
    assert len(server.received) <= 20


def many_dialogues(folder):
    entries = json.dumps(sample(TRAIN)["data"])
    copies = [json.loads(entries.replace('"sample-', f'"{number}-')) for number in range(30)]
    train = {"data": [entry for copy in copies for entry in copy]}
    return data_folder(folder / "data", {TRAIN: train, VAL: sample(VAL)})
