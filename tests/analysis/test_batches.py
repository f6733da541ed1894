"""Batch files of several APIs, out and back in."""

import json

import pytest
from anthropic.types.messages import MessageBatchIndividualResponse
from openai.types.responses import ResponseOutputMessage
from transformers import AutoTokenizer

import seekqa
from seekqa.cli import main
from support.running import DISTILGPT2, load_task, write_lines
from support.servers import chat_body

DOCS = load_task("quac").eval_docs.to_list()


def chat(key, text, is_cut=False):
    body = chat_body(text, "length" if is_cut else "stop", 100, reasoning_content="Hm.")
    return {"custom_id": key, "response": {"status_code": 200, "body": body}, "error": None}


def responses(key, text, is_cut=False):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    ResponseOutputMessage.model_validate(message := message | {"content": [part]})
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    body = {
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "output": [thought, message] if text else [thought],
        "usage": {"input_tokens": 100, "output_tokens": 7},
        "error": None,
    }
    return {"custom_id": key, "response": {"status_code": 200, "body": body}, "error": None}


def anthropic(key, text, is_cut=False):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": ""}]
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m"} | {
        "content": content + [{"type": "text", "text": text}] * bool(text),
        "stop_reason": "max_tokens" if is_cut else "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 7},
    }
    row = {"custom_id": key, "result": {"type": "succeeded", "message": message}}
    MessageBatchIndividualResponse.model_validate(row)
    return row


def gemini(key, text, is_cut=False):
    parts = [{"text": "Hm.", "thought": True}] + [{"text": text}] * bool(text)
    candidate = {"content": {"parts": parts}, "finishReason": "MAX_TOKENS" if is_cut else "STOP"}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 5, "thoughtsTokenCount": 2}
    return {"key": key, "response": {"candidates": [candidate], "usageMetadata": usage}}


ERROR = {"error": {"message": "Overloaded."}}
FAILURES = {
    chat: lambda key: {"custom_id": key, "response": None, **ERROR},
    responses: lambda key: {"custom_id": key, "response": {"status_code": 529, "body": ERROR}},
    anthropic: lambda key: {"custom_id": key, "result": {"type": "errored", "error": ERROR}},
    gemini: lambda key: {"key": key, **ERROR},
}


@pytest.mark.parametrize("shape", FAILURES)
def test_each_apis_output_fills_the_record(tmp_path, shape):
    ids, texts = [doc["id"] for doc in DOCS], [doc["answers"][0] for doc in DOCS]
    rows = [
        shape(ids[0], texts[0]),
        shape(ids[1], texts[1][:-1], is_cut=True),
        shape(ids[2], "", is_cut=True),
        FAILURES[shape](ids[3]),
    ]
    result = seekqa.score(
        write_lines(tmp_path / "batch", rows), "quac", "sample", output_path=tmp_path
    )
    assert result["tokens"] == {"prompt": 300, "reply": 21, "questions": 3}
    assert len(result["warnings"]) == 3 and "Overloaded." in result["warnings"][0]
    saved = seekqa.questions(tmp_path)
    assert list(saved.states) == [[], ["answer_cut"], ["cut_off"], ["failed"]]
    assert (saved.f1[0], saved.reasoning[0]) == (1, "Hm.")


@pytest.mark.parametrize("shape", FAILURES)
@pytest.mark.parametrize("step", [1, -1])
def test_a_row_that_was_asked_again_counts_as_its_success(shape, step):
    rows = [FAILURES[shape](doc["id"]) for doc in DOCS[:2] * 2]
    rows += [shape(doc["id"], doc["answers"][0]) for doc in DOCS[1:]]
    result = seekqa.score(rows[::step], "quac", "sample")
    assert (result["n"], result["scores"]["f1"]) == (4, 0.75)
    with pytest.raises(seekqa.SeekqaError, match="duplicate reply id"):
        seekqa.score([*rows, rows[-1]], "quac", "sample")


@pytest.mark.parametrize(
    "response",
    [
        "text",
        None,
        {"status_code": 200, "body": {"answer": "x"}},
        {"choices": [{"x": 1}]},
        {"choices": [{"message": {"text": "x"}, "finish_reason": "stop"}]},
        {"choices": [{"message": {"content": [{"type": "new", "text": "x"}]}}]},
        {"content": [{"value": "x"}]},
        {"candidates": [{"output": "x"}]},
    ],
)
def test_a_shape_that_is_not_known_is_an_error(response):
    with pytest.raises(seekqa.SeekqaError, match="shape that seekqa does not know"):
        seekqa.score([{"custom_id": DOCS[0]["id"], "response": response}], "quac", "sample")


def exported(capsys, *flags):
    assert main(["export", "--task", "quac", "--data", "sample", *flags]) == 0
    printed = capsys.readouterr()
    return [json.loads(line) for line in printed.out.splitlines()], printed.err


@pytest.mark.parametrize(
    "given",
    [
        "max_gen_toks=4000,temperature=none,until=[],reasoning_effort=low",
        '{"max_completion_tokens": 4000, "temperature": null, "stop": null,'
        '"reasoning_effort": "low"}',
    ],
)
def test_a_batch_for_a_reasoning_model(capsys, given):
    rows, _ = exported(capsys, "--openai_batch", "m", "--limit", "2", "--gen_kwargs", given)
    assert len(rows) == 2 and rows[0]["body"].pop("messages")
    assert rows[0]["body"] == {
        "model": "m",
        "max_completion_tokens": 4000,
        "reasoning_effort": "low",
    }


def test_a_run_can_be_priced_first(capsys):
    rows, said = exported(capsys, "--tokenizer", DISTILGPT2)
    counts = [len(AutoTokenizer.from_pretrained(DISTILGPT2).encode(row["prompt"])) for row in rows]
    assert [row["prompt_tokens"] for row in rows] == counts
    assert f"4 prompts, {sum(counts):,} prompt tokens" in said


def test_a_reply_length_that_is_no_number_is_refused():
    with pytest.raises(seekqa.SeekqaError, match="max_gen_toks=many is not valid"):
        seekqa.export("quac", "sample", openai_batch="m", gen_kwargs={"max_tokens": "many"})


@pytest.mark.parametrize("qrels", [False, True])
@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_that_is_not_positive_is_refused(qrels, limit):
    with pytest.raises(seekqa.SeekqaError, match=f"limit={limit} is not valid"):
        seekqa.export("qasper_full", "sample", qrels=qrels, limit=limit)
