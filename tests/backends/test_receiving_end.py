"""On every backend, the logged prompt and the signature are what reached the model or server."""

import json
import os
from contextlib import contextmanager
from typing import NamedTuple

import pytest
import tiktoken
import transformers
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from lm_eval.api.registry import get_model
from lm_eval.models.huggingface import HFLM
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.completion_create_params import CompletionCreateParamsNonStreaming as Completion
from pydantic import TypeAdapter

from seekqa.harness.command import run
from support.models import save_checkpoint
from support.records import long_data
from support.running import (
    DISTILGPT2,
    FLAN_T5,
    LAX,
    SMOLLM2,
    evaluate,
    fields,
    read_lines,
    samples_file,
    saved_results,
    scores,
)
from support.servers import recording_api

TASKS = ["qaspercut", "quac_helm"]
REPLY, WINDOW = 4, 600
CHAT = {"apply_chat_template": True, "system_instruction": "Be brief."}
BYTES = tiktoken.Encoding(
    "bytes",
    pat_str=r"(?s).",
    mergeable_ranks={bytes([byte]): byte for byte in range(256)},
    special_tokens={"<|endoftext|>": 256},
)


class Case(NamedTuple):
    backend: str
    args: dict
    chats: tuple = (False, True)
    window: int = WINDOW
    schema: object = None


SIZED = {"model": SMOLLM2, "max_length": WINDOW}
CASES = {
    "hf": Case("hf", {}),
    "completions": Case("local-completions", SIZED, schema=Completion),
    "completions, max_model_len": Case(
        "local-completions", {"model": SMOLLM2, "max_model_len": 700}, (False,), 700, Completion
    ),
    "completions as text": Case(
        "local-completions",
        SIZED | {"tokenized_requests": False, "num_concurrent": 2},
        (False,),
        schema=Completion,
    ),
    "openai completions": Case(
        "openai-completions", {"model": "davinci-002", "max_length": 900}, (False,), 900, Completion
    ),
    "chat": Case(
        "local-chat-completions", SIZED, (True,), schema=CompletionCreateParamsNonStreaming
    ),
    "openai chat": Case(
        "openai-chat-completions",
        {"model": "gpt-4.1", "max_length": WINDOW},
        (True,),
        schema=CompletionCreateParamsNonStreaming,
    ),
    "openai chat, with a 5 in its name": Case(
        "openai-chat-completions",
        {"model": "gpt-5", "max_length": WINDOW},
        (True,),
        schema=CompletionCreateParamsNonStreaming,
    ),
    "anthropic": Case(
        "anthropic-chat",
        {"model": "claude", "max_length": WINDOW},
        (True,),
        schema=MessageCreateParamsNonStreaming,
    ),
    "gguf": Case("gguf", {"max_length": WINDOW}, (False,)),
}


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return {"data": str(long_data(tmp_path_factory.mktemp("long") / "data", 200))}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Its generation_config would override the protocol."""
    folder = tmp_path_factory.mktemp("checkpoint")
    return save_checkpoint(folder, WINDOW, max_new_tokens=30, repetition_penalty=1.3)


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2)


@contextmanager
def generate_calls():
    """Each call of transformers' `generate`, as the body of a request."""
    calls, stock = [], transformers.GenerationMixin.generate

    def generate(model, input_ids, **options):
        output = stock(model, input_ids=input_ids, **options)
        given = 1 if model.config.is_encoder_decoder else input_ids.shape[1]
        penalty = options.get("repetition_penalty", model.generation_config.repetition_penalty)
        assert penalty in (None, 1) and not options["do_sample"]
        if output.shape[1] - given > REPLY:  # the one request with room to finish
            return output
        calls.append({"prompt": input_ids.tolist(), "max_tokens": output.shape[1] - given})
        return output

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transformers.GenerationMixin, "generate", generate)
        yield calls


def run_case(case, args, chat, route, settings, folder):
    """The results, and each task's logged prompts."""
    flags = CHAT if chat else {}
    if route == "object":  # nothing tells the tasks of the model
        lm = get_model(case.backend)(**args)
        results = evaluate(
            ",".join(TASKS), lm, settings, limit=2, gen_kwargs={"max_gen_toks": REPLY}, **flags
        )
        return results, [
            row["arguments"][0][0] for task in TASKS for row in results["samples"][task]
        ]
    words = [
        "--model",
        case.backend,
        "--model_args",
        *(f"{k}={v}" for k, v in args.items() if k != "device"),
    ]
    words += ["--tasks", ",".join(TASKS), "--metadata", json.dumps(settings), "--limit", "2"]
    words += [
        "--gen_kwargs",
        f"max_gen_toks={REPLY}",
        "--log_samples",
        "--output_path",
        str(folder),
    ]
    run(words + (["--system_instruction", "Be brief.", "--apply_chat_template"] if chat else []))
    rows = [row for task in TASKS for row in read_lines(samples_file(folder, task))]
    return saved_results(folder), [row["arguments"]["gen_args_0"]["arg_0"] for row in rows]


def arrived(body, codec):
    """The prompt of a request, and its tokens."""
    if "messages" in body:
        messages = [{"role": "system", "content": body["system"]}] if "system" in body else []
        for message in body["messages"]:
            content = message["content"]
            messages.append(
                message | {"content": content if type(content) is str else content[0]["text"]}
            )
        tokens = codec.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        return json.dumps(messages, ensure_ascii=False), tokens
    if isinstance(body["prompt"], str):
        return body["prompt"], codec.encode(body["prompt"])
    return codec.decode(body["prompt"][0]), body["prompt"][0]


def assert_valid(body, schema):
    # lm-eval always sends a temperature, which Anthropic's package does not list.
    assert body.keys() <= schema.__required_keys__ | schema.__optional_keys__ | {"temperature"}
    adapter = TypeAdapter(schema)
    for message in adapter.validate_python(body).get(
        "messages", []
    ):  # iterables are checked lazily
        assert list(message["content"])
    for stops in (body[key] for key in ("stop", "stop_sequences") if key in body):
        assert 1 <= len(stops) <= 4 and all(stops)  # the packages state this in words only
    assert all(stop.strip() for stop in body.get("stop_sequences", []))


@pytest.mark.parametrize("route", ["command line", "object"])
@pytest.mark.parametrize(
    ("name", "chat"), [(name, chat) for name, case in CASES.items() for chat in case.chats]
)
def test_what_arrives(
    tmp_path, monkeypatch, logged, long, checkpoint, tokenizer, name, chat, route
):
    case, settings, codec = CASES[name], long | LAX, tokenizer  # no shot fits
    if route == "object" and "max_model_len" in case.args:  # which an object does not keep
        settings = settings | {"max_model_len": case.window}
    for key in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setitem(os.environ, key, "unused")
    if case.backend == "openai-completions":  # tiktoken would download its vocabulary
        monkeypatch.setattr(tiktoken, "encoding_for_model", lambda _: BYTES)
        codec = BYTES
    elif case.backend != "hf" and case.args.get("model") != SMOLLM2:
        settings = settings | {"tokenizer": SMOLLM2}
    with recording_api() as server, generate_calls() as calls:
        place = (
            {"pretrained": checkpoint, "device": "cpu"}
            if name == "hf"
            else {"base_url": server.url}
        )
        results, prompts = run_case(case, case.args | place, chat, route, settings, tmp_path)

    logged_texts = [prompt if type(prompt) is str else prompt[0] for prompt in prompts]
    # The others are the trial's, which test whether the server cuts prompts.
    bodies = [body for body in server.received + calls if arrived(body, codec)[0] in logged_texts]
    texts, tokens = zip(*(arrived(body, codec) for body in bodies), strict=True)
    assert set(texts) == set(logged_texts)
    assert all(case.window - 12 <= len(ids) + REPLY <= case.window for ids in tokens)
    [length] = {body.get("max_tokens", body.get("max_completion_tokens")) for body in bodies}
    [temperature] = {body.get("temperature", 0) for body in bodies}
    assert (length, temperature) == (REPLY, 0)
    for task in TASKS:
        signed = fields(results, task)
        cuts = "no" if name == "hf" else "unverified"  # This server gives no counts.
        assert (signed["window"], signed["backend_cuts"]) == (str(case.window), cuts)
        assert (signed["max_gen_toks"], signed["forced"]) == (str(REPLY), "none")
        assert scores(results, task)["trimmed"] == 1
        model = results["configs"][task]["metadata"]["model"]
        assert model == (checkpoint if name == "hf" else case.args.get("model"))
    for body in server.received if case.schema else []:
        assert_valid(body, case.schema)


@pytest.mark.parametrize(
    ("args", "budget"),
    [
        ({"pretrained": DISTILGPT2, "add_bos_token": True, "max_length": 300}, 296),
        ({"pretrained": FLAN_T5}, 512),
    ],
)
def test_special_tokens_and_encoder_decoders(long, args, budget):
    backend = HFLM(**args, device="cpu")
    with generate_calls() as calls:
        results = evaluate("qaspercut", backend, long, limit=2, gen_kwargs=f"max_gen_toks={REPLY}")
    logged = [backend.tok_encode(row["arguments"][0][0]) for row in results["samples"]["qaspercut"]]
    assert sorted(call["prompt"][0] for call in calls) == sorted(logged)
    assert all(budget - 5 <= len(tokens) <= budget for tokens in logged)
    assert max(call["max_tokens"] for call in calls) == REPLY
