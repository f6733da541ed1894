"""Prompts are fitted to a server's window by its own counts, if there is no tokenizer."""

import pytest
from transformers import AutoTokenizer

import seekqa
from seekqa import SeekqaError
from seekqa.cli import main
from support.readers import ask, text_of
from support.records import long_data
from support.running import SMOLLM2, evaluate, fields, saved_results, scores
from support.servers import chat_body, recording_api

WINDOW = 900
TASK = "quac_all_turns"
ROOM = WINDOW - 100


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return {"data": long_data(tmp_path_factory.mktemp("long") / "data", 200)}


def strict_server(words, has_counts=True, **options):
    """It refuses token ids, and any prompt that is too long."""
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)

    def answer(request):
        if not isinstance(request.get("prompt", ""), str):
            return 400, {"error": "prompt must be a string"}
        tokens = len(tokenizer.encode(text_of(request))) + 30
        if tokens + request["max_tokens"] > WINDOW:
            return 400, {"error": words}
        body = chat_body("granite", prompt_tokens=tokens if has_counts else None)
        body["choices"][0]["text"] = "granite"
        return body

    return recording_api(answer, **options)


@pytest.mark.parametrize("source", ["refusal", "list", "user"])
def test_the_counts_in_replies_fit_prompts_in_few_requests(long, source):
    words = (
        f"The maximum context length is {WINDOW} tokens." if source == "refusal" else "Too long."
    )
    models = [{"id": "/served", "context_length": WINDOW}] if source == "list" else []
    settings = long | ({"max_length": WINDOW} if source == "user" else {})
    with strict_server(words, models=models) as server:
        results = ask(server, TASK, settings=settings)
    signed = fields(results, TASK)
    assert (signed["window"], signed["counted"]) == (str(WINDOW), "usage")
    assert signed["backend_cuts"] == "no" and scores(results, TASK)["trimmed"] == 1
    assert seekqa.questions(results).prompt_tokens.between(0.9 * ROOM, ROOM).all()
    assert len(server.received) <= 19 + 16


def test_without_any_counts_prompts_are_fitted_by_estimate(tmp_path):
    settings = {"max_length": WINDOW, "data": long_data(tmp_path / "data", 200)}
    with strict_server("Too long.", has_counts=False) as server:
        results = ask(server, TASK, settings=settings)
    assert fields(results, TASK)["counted"] == "estimate"
    assert seekqa.questions(results).error.isna().all()


def test_a_server_that_refuses_token_ids_is_sent_text():
    with strict_server("Too long.") as server:
        args = {"model": SMOLLM2, "base_url": f"{server.url}/v1/completions"}
        results = evaluate("quac", "local-completions", model_args=args)
    assert fields(results, "quac")["corrected"] == "no_token_ids"
    assert list(seekqa.questions(results).reply) == ["granite"] * 4


@pytest.mark.parametrize(("named", "counted"), [("", "usage"), (f",tokenizer={SMOLLM2}", "none")])
def test_local_completions_takes_a_name_that_is_none_on_the_hub(tmp_path, long, named, counted):
    with strict_server("Too long.") as server:
        words = ["run", "--model", "local-completions", "--tasks", "quac"]
        words += ["--model_args", f"model=/smol,base_url={server.url}/v1/completions"]
        words += ["--metadata", f"data={long['data']},max_length={WINDOW - 30}{named}"]
        assert main([*words, "--output_path", str(tmp_path)]) == 0
    assert fields(saved_results(tmp_path), "quac")["counted"] == counted
    assert seekqa.questions(tmp_path).prompt_tokens.between(0.85 * ROOM, ROOM).all()


def test_local_completions_on_a_chat_route_is_told_so():
    with recording_api(lambda request: (400, {"error": "'messages' is required"})) as server:
        args = {"model": SMOLLM2, "base_url": f"{server.url}/v1/chat/completions"}
        with pytest.raises(SeekqaError, match="backend and the route do not match"):
            evaluate("quac", "local-completions", model_args=args)
