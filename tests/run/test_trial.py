"""A faulty setup gives the true score under the true name, or stops after a few requests."""

import pytest
from lm_eval.utils import make_table
from transformers import AutoTokenizer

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
from support.records import long_data
from support.running import DISTILGPT2, LAX, SMOLLM2, Scripted, evaluate, fields, scores
from support.servers import chat_body, recording_api

THOUGHT = "hm " * 300


def stops(server, words, **options):
    with pytest.raises(SeekqaError, match=f"{words}.*ignore_faults=true") as error:
        ask(server, **options)
    assert len(server.received) <= 20 and "\n" not in str(error.value)


def test_a_sound_setup_costs_one_extra_request_and_says_what_it_found(logged):
    with recording_api(reader(model="m"), [{"id": "m", "owned_by": "vllm"}]) as server:
        assert f1(ask(server, model="m")) == 1
    assert sorted(questions_asked(server)) == sorted(doc["id"] for doc in DOCS)
    assert len(server.received) == 20
    assert (
        max(server.received, key=lambda request: len(text_of(request).split()))
        in server.received[:3]
    )
    assert logged.having("model m; server vllm; window not known; corrected repetition_penalty=1")


@pytest.mark.parametrize(
    "count", [lambda n: 50 if n > 100 else n, lambda n: min(n, 100), lambda n: min(n, 60)]
)
def test_a_server_that_cuts_prompts(count):
    with recording_api(reader(count=count)) as server:
        stops(server, "cuts prompts.*max_length=N")
        results = ask(server, settings=LAX)
    assert "were cut by the server]" in results["results"][TASK]["alias"]
    assert fields(results, TASK)["backend_cuts"] == "yes"


def test_a_server_that_starts_to_cut_later_loses_no_sound_reply():
    with recording_api(
        reader(count=lambda n: n if len(server.received) < 9 else min(n, 40))
    ) as server:
        stops(server, "cuts prompts", num_concurrent=1)
        server.received, server.answer = [], reader()
        assert f1(ask(server)) == 1
    assert len(questions_asked(server)) == 19 - 7 + ASKED_AGAIN


@pytest.mark.parametrize("kind", ["overhead", "few tokens", "uncached only", "constant", "none"])
def test_other_ways_to_count_are_no_cut(kind):
    seen = set()

    def answer(request):
        words = text_of(request).split()
        is_cached = words[0] == "Title:" and words[1] in seen
        seen.update(words[1:2])
        counts = {"overhead": len(words) + 3000, "few tokens": len(words) // 2, "constant": 64}
        counts["uncached only"] = 40 if is_cached else len(words)
        return chat_body(right(request), prompt_tokens=counts.get(kind))

    with recording_api(answer) as server:
        signed = fields(ask(server), TASK)["backend_cuts"]
    assert signed == ("unknown" if kind in ("constant", "none") else "no")
    assert len(server.received) <= 19 + 4


@pytest.mark.parametrize(
    ("entry", "pages"),
    [
        ({"owned_by": "vllm", "max_model_len": 3000}, {}),
        ({"owned_by": "llamacpp", "meta": {"n_ctx": 3000, "n_ctx_train": 9}}, {}),
        ({"owned_by": "llamacpp"}, {"/props": {"default_generation_settings": {"n_ctx": 3000}}}),
    ],
)
def test_the_stated_window_replaces_lm_evals_unless_the_user_gives_one(tmp_path, entry, pages):
    settings = {"data": long_data(tmp_path / "data", 300)}
    with recording_api(models=[entry | {"id": "m"}], pages=pages) as server:
        for given, window in (({}, 3000), ({"max_length": 2048}, 2048)):
            args = {"model": "m", "tokenizer": SMOLLM2, "base_url": f"{server.url}/v1/completions"}
            results = evaluate("quac", "local-completions", settings, model_args=args | given)
            assert fields(results, "quac")["window"] == str(window)
            assert window - 110 < len(server.received[-1]["prompt"][0]) <= window - 100
    penalty = {"vllm": ["repetition_penalty"], "llamacpp": ["repeat_penalty"]}
    sent = [key for key in server.received[-1] if "penalty" in key]
    assert sent == penalty.get(entry["owned_by"], [])


def test_the_tokenizer_is_that_of_the_model_behind_the_served_name(tmp_path):
    entry = {"id": "/served", "owned_by": "vllm", "max_model_len": 600, "root": DISTILGPT2}
    with recording_api(models=[entry]) as server:
        results = ask(server, "quac", settings={"data": long_data(tmp_path / "data", 100)})
    assert (fields(results, "quac")["window"], scores(results, "quac")["trimmed"]) == ("600", 1)


@pytest.mark.parametrize("end", ["</think>\n\n", "assistantfinal", "[/THINK]"])
def test_reasoning_that_uses_up_every_reply(end):
    with recording_api(reader(f"{THOUGHT}{end}{{}}")) as server:
        stops(server, "end inside their reasoning")
        results = ask(server, flags={"gen_kwargs": "max_gen_toks=4096,until=[]"})
    assert f1(results) == 1 and fields(results, TASK)["think_end_token"] != "none"


def test_reasoning_that_a_stop_string_ends():
    with recording_api(reader("Let me see.\nSo.</think>{}")) as server:
        stops(server, "end inside their reasoning", task="quac_helm")


def test_reasoning_that_the_server_hides():
    def answer(request):
        return chat_body(*(("", "length") if request["max_tokens"] < 999 else ("granite", "stop")))

    with recording_api(answer) as server:
        stops(server, "end inside their reasoning")


def test_an_answer_that_comes_only_as_reasoning():
    with recording_api(lambda request: chat_body(None, reasoning=right(request))) as server:
        stops(server, "only as reasoning")


@pytest.mark.parametrize("space", ["\u0120", "\u2581"])
def test_a_broken_detokenizer(space):
    with recording_api(lambda request: right(request).replace(" ", space)) as server:
        stops(server, "garbled")
        server.answer = right
        assert f1(ask(server)) == 1  # no garbled reply was kept


@pytest.mark.parametrize(
    "style", ["", "\n", "zebra", "so " * 9000, "{}\n" + "and so on " * 9000], ids=len
)
def test_a_weak_model_is_a_result(style):
    with recording_api(reader(style)) as server:
        ask(server)
    assert len(server.received) <= 19 + 3


def test_an_end_token_that_a_server_leaves_in_ends_the_reply():
    with recording_api(reader("{}<|im_end|>user")) as server:
        results = ask(server)
    assert (f1(results), fields(results, TASK)["corrected"]) == (1, "end_token")


def test_long_prompts_that_are_refused_in_unknown_words():
    def answer(request):
        return (400, {"error": "No."}) if len(text_of(request).split()) > 70 else right(request)

    with recording_api(answer) as server:
        stops(server, "longest prompts get no reply")


def test_the_run_is_named_after_the_model_that_answered():
    with recording_api() as server:

        def run(asked, answered):
            server.answer = reader(model=answered)
            return ask(server, model=asked)

        other = run("/large", "/small")
        assert "[answered by /small]" in other["results"][TASK]["alias"]
        table = seekqa.table(other, run("/alias", "/small"), run("/m", "/m-2026-01-31"))
        assert list(table.model) == ["/m", "/small (asked as /alias and /large)"]
        assert (
            len(seekqa.table(run("/m", "/m-2026-01-31"), run("/m-2026-01-31", "/m-2026-01-31")))
            == 1
        )
        assert len(seekqa.table(run("/m", "/m-2026-01-31"), run("/m", "/m-2026-06-30"))) == 2


def test_a_model_that_changes_during_the_run():
    def answer(request):
        return reader(model="a" if len(server.received) < 9 else "b")(request)

    with recording_api(answer) as server:
        stops(server, "changed from a to b")
        assert set(seekqa.questions(ask(server)).model) == {"b (asked as /served)"}
    assert len(questions_asked(server)) >= 7 + 19


def strict_api(request):
    for name in ("stop", "temperature", "max_tokens"):
        if name in request:
            return 400, {"error": {"message": f"Unsupported parameter: '{name}'."}}
    return reader("{}\nQuestion: more")(request)


@pytest.mark.parametrize(("temperature", "forced"), [(0, "temperature=1"), (1, "none")])
def test_fields_that_an_api_refuses_are_dropped_or_renamed(temperature, forced):
    with recording_api(strict_api) as server:
        results = ask(server, flags={"gen_kwargs": {"temperature": temperature}})
    signed = fields(results, TASK)
    assert (f1(results), signed["forced"], signed["sampling"]) == (1, forced, "yes")
    assert signed["corrected"] == "no_max_tokens,no_stop,no_temperature"
    assert not any("more" in reply for reply in seekqa.questions(results).reply)


def test_a_5_in_a_name_changes_nothing(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with recording_api(reader()) as server:
        flags = {"gen_kwargs": "temperature=0.7"}
        results = ask(server, backend="openai-chat-completions", model="/Qwen2.5", flags=flags)
    sent = server.received[-1]
    assert (sent["temperature"], sent["stop"]) == (0.7, ["\nQuestion:"])
    assert fields(results, TASK)["forced"] == "none"


def test_model_args_for_thinking_and_the_reply_length_are_sent_and_signed():
    with recording_api(reader()) as server:
        results = ask(server, enable_thinking=False, max_gen_toks=300)
        sent, signed = server.received[-1], fields(results, TASK)
        assert (sent["chat_template_kwargs"], sent["max_tokens"]) == (
            {"enable_thinking": False},
            300,
        )
        assert (signed["enable_thinking"], signed["max_gen_toks"]) == ("no", "300")
        ask(server, max_gen_toks=300, flags={"gen_kwargs": "max_gen_toks=100"})
        assert server.received[-1]["max_tokens"] == 100


def test_the_chat_task_needs_a_template_unless_it_comes_with_its_family():
    model = Scripted()
    with pytest.raises(SeekqaError, match="Add --apply_chat_template"):
        evaluate("qaspercut_chat", model, {"ignore_faults": False})
    assert not model.requests
    assert "qaspercut_chat" in evaluate("qaspercut_family", model)["results"]


def test_a_refused_question_shows_in_lm_evals_own_table():
    def answer(request):
        return (400, {"error": "Filtered."}) if doc_of(request) is DOCS[7] else right(request)

    with recording_api(answer) as server:
        assert "[1 of 19 requests failed]" in make_table(ask(server))


def test_enable_thinking_reaches_the_template_of_a_completions_api(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2)
    tokenizer.chat_template = "{{ messages[-1].content }} thinking={{ enable_thinking }}"
    tokenizer.save_pretrained(tmp_path)
    with recording_api() as server:
        ask(server, "quac", "local-completions", tokenizer=str(tmp_path), enable_thinking=False)
    assert tokenizer.decode(server.received[0]["prompt"][0]).endswith("thinking=False")
