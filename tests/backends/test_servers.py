"""What a backend's habits would otherwise hide: sampling, BOS tokens, windows and failures."""

from http import HTTPStatus

import pytest
from lm_eval.models.huggingface import HFLM
from transformers import AutoTokenizer

import seekqa
from seekqa import SeekqaError
from support.models import save_checkpoint
from support.readers import DOCS, doc_of
from support.records import long_data
from support.running import DISTILGPT2, SMOLLM2, Scripted, evaluate, fields, scores
from support.servers import recording_api

CHAT = "local-chat-completions"
WARM = {"gen_kwargs": "temperature=0.6,max_gen_toks=3"}


def through(server, task="quac", backend=CHAT, args=None, settings=None, **flags):
    path = "/v1/chat/completions" if "chat" in backend else "/v1/completions"
    args = {"model": SMOLLM2, "base_url": server.url + path} | (args or {})
    flags = {"apply_chat_template": "chat" in backend} | flags
    return evaluate(task, backend, settings, model_args=args, **flags)


def sampling(results):
    return [fields(results, "quac")[key] for key in ("sampling", "sampling_seed")]


def test_each_seed_is_sent_and_signed(tmp_path):
    flags = WARM | {"use_cache": str(tmp_path / "cache")}
    with recording_api(lambda request: f"draw {request['seed']}") as server:
        runs = [through(server, torch_random_seed=seed, **flags) for seed in (1, 2, 1)]
        runs.append(through(server, args={"seed": 3}, **flags))
    assert [sampling(run) for run in runs] == [["yes", seed] for seed in "1213"]
    assert [request["seed"] for request in server.received] == [
        *[1] * 4,
        *[2] * 4,
        *[1] * 4,
        *[3] * 4,
    ]
    assert list(seekqa.table(runs)["runs"]) == [3]


def test_a_server_that_takes_no_seed_is_asked_again_each_time(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    flags = WARM | {"use_cache": str(tmp_path / "cache"), "backend": "anthropic-chat"}
    with recording_api() as server:
        runs = [through(server, **flags) for _ in range(2)]
    assert (sampling(runs[0]), len(server.received)) == (["yes", "unknown"], 8)
    assert list(seekqa.table(runs)["runs"]) == [2]


def test_a_temperature_samples_on_hf_unless_the_user_says_otherwise(tmp_path):
    lm = HFLM(save_checkpoint(tmp_path), device="cpu")
    assert sampling(evaluate("quac", lm, limit=1, torch_random_seed=7, **WARM)) == ["yes", "7"]
    greedy = WARM["gen_kwargs"] + ",do_sample=false"
    assert sampling(evaluate("quac", lm, limit=1, gen_kwargs=greedy)) == ["none", "none"]


def test_an_unknown_backend_may_sample(tmp_path):
    model = Scripted()
    for _ in range(2):
        results = evaluate("quac", model, use_cache=str(tmp_path / "cache"), **WARM)
    assert (sampling(results), len(model.requests)) == (["unknown", "0/1234"], 8)


@pytest.mark.parametrize(
    ("add_bos", "chat", "sent"),
    [(None, False, 1), (None, True, 1), (True, False, 1), (True, True, 1), (False, False, 0)],
)
def test_there_is_one_bos_token_unless_the_user_turns_it_off(tmp_path, logged, add_bos, chat, sent):
    tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2, add_bos_token=True)
    tokenizer.chat_template = "{{ bos_token }}{{ messages[-1].content }}"
    tokenizer.save_pretrained(tmp_path)
    args = {"tokenizer": str(tmp_path), "max_length": 900}
    args |= {} if add_bos is None else {"add_bos_token": add_bos}
    with recording_api() as server:
        results = through(server, "quac", "local-completions", args, apply_chat_template=chat)
    assert server.received[0]["prompt"][0].count(tokenizer.bos_token_id) == sent
    assert results["configs"]["quac"]["metadata"]["bos_tokens"] == sent
    assert fields(results, "quac")["bos"] == ("none" if sent == 1 else str(sent))


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return {"data": long_data(tmp_path_factory.mktemp("long") / "data", 200)}


def small_server(**options):
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)

    def answer(request):
        if "messages" in request:
            chat = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True)
            request = request | {"prompt": [chat["input_ids"]]}
        fits = len(request["prompt"][0]) + request["max_tokens"] <= 600
        return "granite" if fits else HTTPStatus.BAD_REQUEST

    return recording_api(answer, **options)


@pytest.mark.parametrize("backend", [CHAT, "local-completions"])
def test_the_server_is_asked_for_its_window(long, backend):
    models = [{"id": "other", "max_model_len": 9000}, {"id": SMOLLM2, "max_model_len": 600}]
    with small_server(models=models) as server:
        results = through(server, "qaspercut,quac", backend, settings=long, limit=2)
    for task in ("qaspercut", "quac"):
        assert (fields(results, task)["window"], scores(results, task)["trimmed"]) == ("600", 1)


@pytest.mark.parametrize("concurrent", [1, 2])
def test_a_server_that_does_not_say_gets_advice_that_works(long, concurrent):
    args = {"max_retries": 1, "num_concurrent": concurrent}
    with small_server() as server:
        with pytest.raises(SeekqaError, match=r"HTTP 400.*max_length=N"):
            through(server, args=args, settings=long)
        advised = long | {"max_length": 600}
        assert scores(through(server, args=args, settings=advised), "quac")["trimmed"] == 1


@pytest.mark.parametrize("args", [{}, {"num_concurrent": 2}, {"think_end_token": "[/THINK]"}])
def test_a_reply_in_parts_is_its_text_parts(logged, args):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]
    parts += [{"type": "text", "text": "CANNOT"}, {"type": "text", "text": "ANSWER"}]
    with recording_api(lambda request: parts) as server:
        rows = through(server, args=args)["samples"]["quac"]
    assert [row["filtered_resps"] for row in rows] == [["CANNOTANSWER"]] * 4
    assert not logged.having("replies")


def test_a_failure_on_a_turn_that_is_asked_only_for_the_history_is_counted(logged):
    with recording_api(lambda request: None if doc_of(request) is DOCS[2] else "granite") as server:
        results = through(server, "quac_own_history", samples={"quac_own_history": [3]})
    assert scores(results, "quac_own_history")["empty"] == 0
    assert logged.having("1 of 1 questions had a failed turn")
    assert "failed turn in their history" in seekqa.table(results).cautions[0]
