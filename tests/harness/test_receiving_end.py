"""What reaches the model or the server is what the samples file logs."""

import json

import pytest
from lm_eval.models.huggingface import HFLM
from transformers import AutoTokenizer

from support.records import long_data
from support.running import DISTILGPT2, FLAN_T5, SMOLLM2, evaluate, scores
from support.servers import recording_api

TASKS = "qaspercut,quac"
CHAT = {"apply_chat_template": True, "system_instruction": "Be brief.", "num_fewshot": 1}


@pytest.fixture
def long(tmp_path):
    return {"data": long_data(tmp_path / "data")}


def logged_prompts(results):
    assert all(scores(results, task)["trimmed"] == 1 for task in results["samples"])
    return [row["arguments"][0][0] for rows in results["samples"].values() for row in rows]


@pytest.mark.parametrize(
    ("args", "flags", "budget"),
    [
        ({"pretrained": DISTILGPT2}, {}, 1020),
        ({"pretrained": DISTILGPT2, "add_bos_token": True, "max_length": 300}, {}, 296),
        ({"pretrained": SMOLLM2, "max_length": 400, "dtype": "float32"}, CHAT, 396),
        ({"pretrained": FLAN_T5}, {}, 512),
    ],
)
def test_hf(long, args, flags, budget):
    backend, received, lengths = HFLM(**args, device="cpu"), [], []
    generate = backend.model.generate

    def record(input_ids, **options):
        received.extend(input_ids.tolist())
        output = generate(input_ids=input_ids, **options)
        lengths.append(output.shape[1] - (input_ids.shape[1] if backend.backend == "causal" else 1))
        return output

    backend.model.generate = record
    results = evaluate(TASKS, backend, long | args, limit=2, gen_kwargs="max_gen_toks=4", **flags)
    assert sorted(received) == sorted(map(backend.tok_encode, logged_prompts(results)))
    assert all(budget - 5 <= len(tokens) <= budget for tokens in received)
    assert max(lengths) == 4


@pytest.mark.parametrize("flags", [{}, CHAT])
def test_local_completions_at_its_default_window(long, flags):
    with recording_api() as server:
        args = {"model": SMOLLM2, "base_url": f"{server.url}/v1/completions"}
        results = evaluate(TASKS, "local-completions", long, model_args=args, **flags)
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    arrived = [tokenizer.decode(request["prompt"][0]) for request in server.received]
    assert sorted(arrived) == sorted(logged_prompts(results))
    assert max(len(r["prompt"][0]) + r["max_tokens"] for r in server.received) == 2047


def test_local_chat_completions(long):
    with recording_api() as server:
        args = {
            "model": SMOLLM2,
            "base_url": f"{server.url}/v1/chat/completions",
            "max_length": 700,
        }
        results = evaluate(TASKS, "local-chat-completions", long, model_args=args, **CHAT)
    logged = [json.loads(prompt[0]) for prompt in logged_prompts(results)]
    assert [request["messages"] for request in server.received] == logged
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    for request in server.received:
        tokens = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True)
        assert 690 <= len(tokens["input_ids"]) + request["max_tokens"] <= 700
