import gc
import importlib.metadata
import logging
import sys
import weakref
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock

import lm_eval
import pytest
from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.models.huggingface import HFLM
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import seekqa
from seekqa import SeekqaError
from support.models import T5, save_checkpoint, tiny
from support.records import long_data
from support.running import (
    DISTILGPT2,
    LAX,
    SMOLLM2,
    Scripted,
    evaluate,
    fields,
    manager,
    prompts,
    scores,
)
from support.servers import recording_api

on_cpu = partial(HFLM, device="cpu")
BRIEF = {"limit": 1, "gen_kwargs": "max_gen_toks=2"}
NO_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
    "{{ messages[-1].content }}"
)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture
def chat_api():
    with recording_api() as server:
        server.args = {"model": "/served/name", "base_url": server.url}
        yield server


def through(server, tasks, backend="local-chat-completions", settings=None, args=None, **flags):
    args = server.args | (args or {})
    return evaluate(tasks, backend, settings, model_args=args, apply_chat_template=True, **flags)


ENGINES = {
    "vllm_causallms.VLLM": ({"_max_length": 400, "model_args": {"model": "m"}}, 350),
    "sglang_causallms.SGLangLM": ({"_max_length": 400, "model_args": {"model_path": "m"}}, 350),
    "trtllm_causallms.TRTLLM": ({"max_input_len": 400, "max_output_len": 512, "model": "m"}, 400),
}


@pytest.mark.parametrize("name", ENGINES)
def test_gpu_engines_receive_the_logged_prompt(tmp_path, monkeypatch, name):
    """lm-eval's own class encodes, cuts and sends. Only its constructor and engine are left out."""
    module_name, class_name = f"lm_eval.models.{name}".rsplit(".", 1)
    for engine in ("vllm", "vllm.lora.request", "vllm.tokenizers", "vllm.renderers.hf"):
        monkeypatch.setitem(sys.modules, engine, MagicMock())
    with monkeypatch.context() as absent:
        absent.setattr(importlib.metadata, "version", lambda _: "0.0")
        module = importlib.import_module(module_name)
    monkeypatch.setattr(module, "SamplingParams", dict, raising=False)
    received, (own, budget) = [], ENGINES[name]

    def generate(requests=(), inputs=(), **_):
        received.extend([*requests, *inputs])
        output = SimpleNamespace(text="x", finish_reason="length", token_ids=[0])
        reply = SimpleNamespace(outputs=[output], prompt_token_ids=[0] * 9)
        if "sglang" in name:
            about = {
                "finish_reason": {"type": "length"},
                "prompt_tokens": 9,
                "completion_tokens": 1,
            }
            reply = {"text": "x", "meta_info": about}
        return [reply] * len([*requests, *inputs])

    lm = object.__new__(getattr(module, class_name))
    LM.__init__(lm)
    engine = {"llm": SimpleNamespace(generate=generate)} if "trtllm" in name else {}
    vars(lm).update(own | engine, _model_generate=generate)
    vars(lm).update(batch_size="auto", _max_gen_toks=256, truncation_side="left")
    vars(lm).update(think_end_token=None, custom_prefix_token_id=None, add_bos_token=True)
    lm.tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2, add_bos_token=True)
    results = evaluate("qaspercut", lm, {"data": long_data(tmp_path / "data", 100)}, limit=3)
    sent = lm.tok_encode(list(prompts(results, "qaspercut").values()))
    assert len(received) == 3 and all(map(received.__contains__, sent))
    assert all(budget - 5 <= len(tokens) <= budget for tokens in sent)
    assert fields(results, "qaspercut")["window"] == "400"
    assert results["configs"]["qaspercut"]["metadata"]["model"] == "m"
    records = seekqa.questions(results)[["ending", "prompt_tokens", "reply_tokens"]]
    assert records.to_numpy().tolist() == [["length", 9, 1]] * 3


def test_a_chat_api_gets_the_protocols_window_whatever_its_tokenizers_model(tmp_path, chat_api):
    settings = {"data": long_data(tmp_path / "data", 200)}
    results = through(chat_api, "qaspercut,quac", settings=settings, args={"tokenizer": DISTILGPT2})
    assert [fields(results, task)["window"] for task in ("qaspercut", "quac")] == ["8192", "none"]
    assert scores(results, "qaspercut")["trimmed"] == scores(results, "quac")["trimmed"] == 0
    assert all("Note 199" in body["messages"][0]["content"] for body in chat_api.received[:3])


def test_a_tokenizer_that_cannot_be_loaded_stops_the_run(chat_api):
    with pytest.raises(seekqa.SeekqaError, match="No tokenizer could be loaded for '/no/such'"):
        through(chat_api, "qaspercut", settings={"tokenizer": "/no/such"}, limit=1)


def test_a_stop_that_the_backend_drops_still_ends_the_reply(chat_api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    chat_api.answer = lambda request: "one\ntwo"
    results = through(chat_api, "quac_helm", "anthropic-chat")
    assert {row["resps"][0][0] for row in results["samples"]["quac_helm"]} == {"one"}


def test_a_reply_of_none_is_empty(logged):
    results = evaluate("quac,qasper_builtin", Scripted(lambda doc: None), LAX)
    assert scores(results, "quac")["empty"] == scores(results, "qasper_freeform")["empty"] == 1
    assert len(logged.having("said: 'the backend gave no reply")) == 2


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ({"think_end_token": "</think>"}, "think_end_token"),
        ({"enable_thinking": False}, "enable_thinking"),
        ({"chat_template_args": {"enable_thinking": False}}, "enable_thinking"),
        ({"chat_template_args": {"reasoning_effort": "low"}}, "template_args"),
    ],
)
def test_reasoning_settings_make_another_protocol(checkpoint, args, named):
    runs = (on_cpu(checkpoint, **given) for given in ({}, args))
    a, b = (evaluate("quac", lm, LAX, apply_chat_template=True, **BRIEF) for lm in runs)
    assert list(seekqa.diff(a, b).comparisons[0].differences) == [named]


def test_two_checkpoints_have_their_own_names_and_templates_but_one_protocol(tmp_path, checkpoint):
    other = save_checkpoint(tmp_path, template=NO_SYSTEM, repetition_penalty=1.2)
    runs = (HFLM(on_cpu(name).model) for name in (checkpoint, other))
    a, b = (evaluate("quac", lm, apply_chat_template=True, **BRIEF) for lm in runs)
    [found] = seekqa.diff(a, b).comparisons
    assert (found.model_a, found.model_b, found.same_protocol) == (checkpoint, other, True)
    assert any("chat templates differ" in note for note in found.notes)


def test_a_checkpoints_sampling_settings_are_recorded(tmp_path):
    lm = on_cpu(save_checkpoint(tmp_path, do_sample=True, top_p=0.5))
    assert fields(evaluate("quac", lm, **BRIEF), "quac")["forced"] == "none"
    sampled = evaluate(
        "quac", lm, limit=1, gen_kwargs="max_gen_toks=2,do_sample=True,temperature=1"
    )
    assert fields(sampled, "quac")["forced"] == "top_k=50,top_p=0.5"


@pytest.mark.parametrize("backend", ["hf", "local-completions", "local-chat-completions"])
def test_a_template_without_a_system_role(tmp_path, chat_api, backend):
    name = save_checkpoint(tmp_path, template=NO_SYSTEM)
    args = (
        {"pretrained": name, "device": "cpu"}
        if backend == "hf"
        else chat_api.args | {"model": name}
    )
    with pytest.raises(SeekqaError, match="refuses or drops a system role"):
        evaluate(
            "qaspercut", backend, model_args=args, apply_chat_template=True, system_instruction="Hi"
        )
    assert not chat_api.received


class Failing(HFLM):
    def _model_generate(self, *_, **__):
        raise RuntimeError("out of memory")


@pytest.mark.parametrize(
    ("backend", "window", "error"), [(Failing, 500, "out of memory"), (HFLM, 130, "needs a window")]
)
def test_a_failed_run_leaves_the_tasks_and_the_model_as_it_found_them(backend, window, error):
    model = tiny("llama", max_position_embeddings=512)
    model.generation_config.max_new_tokens = 9
    lm = backend(model, tokenizer=AutoTokenizer.from_pretrained(DISTILGPT2))
    loaded = manager(window=window).load(["qaspercut", "quac"])
    for task in loaded["tasks"].values():
        task.set_config("num_fewshot", 1)
        task.set_config("generation_kwargs", {"max_new_tokens": 60}, update=True)
    before = [task.dump_config() for task in loaded["tasks"].values()]
    with pytest.raises((RuntimeError, SeekqaError), match=error):
        lm_eval.evaluate(lm, loaded)
    assert [task.dump_config() for task in loaded["tasks"].values()] == before
    assert model.generation_config.max_new_tokens == 9 and "generate_until" not in vars(lm)


def test_nothing_outlives_a_run(logged):
    model = tiny("t5", AutoModelForSeq2SeqLM, **T5)
    model.generation_config.max_new_tokens = 9
    tasks, logger = manager(), logging.getLogger("lm_eval.models.huggingface")
    for _ in range(2):
        lm = HFLM(model, tokenizer=AutoTokenizer.from_pretrained(SMOLLM2))
        loaded = tasks.load(["quac", "qaspercut"])["tasks"]
        simple_evaluate(model=lm, tasks=list(loaded.values()), task_manager=tasks, **BRIEF)
        assert (model.generation_config.max_new_tokens, logger.filters) == (9, [])
    assert logged.having("corrected no_max_new_tokens")
    alive = weakref.ref(lm)
    del lm
    gc.collect()
    assert alive() is None and loaded


def test_a_task_gives_its_docs_before_any_request_is_built():
    task = manager().load(["quac"])["tasks"]["quac"]
    assert [doc for _, doc in task.doc_iterator()] == list(task.eval_docs)


def test_a_model_whose_generate_until_calls_itself_with_more_arguments():
    class Chunked(Scripted):
        def generate_until(self, requests, is_chunk=False):
            if is_chunk:
                return super().generate_until(requests)
            return [self.generate_until([request], is_chunk=True)[0] for request in requests]

    assert scores(evaluate("quac", Chunked()), "quac")["f1"] == 1


def test_an_interrupted_run_leaves_the_model_as_it_was():
    def interrupt(doc):
        raise KeyboardInterrupt

    model = Scripted(interrupt)
    before = dict(vars(model))
    with pytest.raises(KeyboardInterrupt):
        evaluate("quac", model)
    assert vars(model) == before
