"""All that a server says about a reply is kept, and one request never costs a run."""

import re
import time
from copy import deepcopy
from itertools import pairwise

import pytest
import torch
from lm_eval.api.model import hash_args
from lm_eval.models.huggingface import HFLM
from sqlitedict import SqliteDict
from transformers import AutoTokenizer

import seekqa
from seekqa import SeekqaError, tasks_path
from seekqa.cli import main
from seekqa.harness.fast import FastHFLM
from seekqa.saved.reading import read_runs
from support.models import tiny
from support.readers import (
    ASKED_AGAIN,
    DOCS,
    KEY,
    TASK,
    ask,
    doc_of,
    questions_asked,
    right,
    text_of,
)
from support.running import (
    DISTILGPT2,
    LAX,
    Scripted,
    evaluate,
    fields,
    run_command,
    saved_results,
    scores,
)
from support.servers import chat_body, recording_api

both_ways = pytest.mark.parametrize("concurrent", [1, 2])


def findings(results, task=TASK):
    """The saved findings, which must equal those that the samples give."""
    run = read_runs(results)[task]
    counts = {finding.kind: finding.count for finding in run.findings}
    states = [state for question in run.questions for state in question.states]
    assert counts == {state: states.count(state) for state in states}
    return counts


@both_ways
def test_the_record_is_saved_and_survives_the_cache(tmp_path, logged, concurrent):
    def answer(request):
        return chat_body(right(request), prompt_tokens=len(text_of(request)), reasoning="Hm.")

    with recording_api(answer) as server:
        first, again = (ask(server, cache=tmp_path, num_concurrent=concurrent) for _ in range(2))
    total = sum(map(len, {text_of(request) for request in server.received if doc_of(request)}))
    for results in (first, again):
        rows = seekqa.questions(results)
        assert (set(rows.reasoning), set(rows.ending)) == ({"Hm."}, {"stop"})
        assert (rows.prompt_tokens.sum(), len(questions_asked(server))) == (total, 19 + ASKED_AGAIN)
        tokens = results["configs"][TASK]["metadata"]["tokens"]
        assert tokens == {"prompt": total, "reply": 7 * 19, "questions": 19}
    assert len(logged.having(f"{total:,} prompt tokens and 133 reply tokens")) == 2


@both_ways
@pytest.mark.parametrize("token", [{}, {"think_end_token": "</think>"}])
def test_reasoning_that_comes_apart_is_cut_off_only_without_an_answer(logged, concurrent, token):
    def answer(request):
        if doc_of(request)["turn"] == 1:
            return chat_body(None, "length", reasoning_content="Let me see")
        return chat_body(right(request), reasoning_content="Let me see.")

    with recording_api(answer) as server:
        results = ask(server, num_concurrent=concurrent, **token)
    assert findings(results) == {"cut_off": 5}
    assert scores(results, TASK)["reasoning_cut_off"] == 5 / 19
    assert logged.having("5 of 19 replies were cut off in their reasoning")


@pytest.mark.parametrize(
    ("text", "reason", "expected"),
    [
        ("granite", "stop", {}),  # it answered without reasoning
        ("<think>Let me see", "stop", {"cut_off": 19}),  # at a stop string
        ("Let me see", "length", {"cut_off": 19}),
    ],
)
def test_the_ending_tells_whether_a_missing_token_is_a_cut(text, reason, expected):
    with recording_api(lambda request: chat_body(text, reason)) as server:
        assert findings(ask(server, settings=LAX, think_end_token="</think>")) == expected


def test_anthropics_thinking_blocks_and_empty_content(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    def answer(request):
        blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": right(request)}]
        content, reason = {2: ([], "refusal"), 1: ([], "end_turn")}.get(
            (doc_of(request) or DOCS[0])["turn"], (blocks, "end_turn")
        )
        usage = {"input_tokens": 5, "cache_read_input_tokens": 4000, "output_tokens": 3}
        return {"content": content, "stop_reason": reason, "usage": usage}

    with recording_api(answer) as server:
        results = ask(server, backend="anthropic-chat")
    assert findings(results) == {"failed": 4, "empty": 5}
    rows = seekqa.questions(results).query("reply != ''")
    assert (set(rows.f1), set(rows.reasoning), set(rows.prompt_tokens)) == ({1}, {"Hm."}, {4005})


@pytest.mark.parametrize(("style", "count"), [("{} and", 19), ("{}\nQ: and so on", 0)])
def test_a_length_limit_counts_only_if_it_cut_the_answer(logged, style, count):
    with recording_api(lambda request: chat_body(style.format(right(request)), "length")) as server:
        results = ask(server)
    assert findings(results).get("answer_cut", 0) == count
    assert bool(logged.having("cut short")) == ("cut short" in seekqa.table(results).cautions[0])


@pytest.mark.parametrize("token", ["<|eot_id|>", "<|im_end|>", "</s>", "<end_of_turn>"])
def test_an_end_token_in_the_text_is_warned_of_and_lenient_scores_drop_it(logged, token):
    clean, left = (
        evaluate("quac", Scripted(lambda doc, end=end: doc["answers"][0] + end))
        for end in ("", token)
    )
    assert (
        scores(left, "quac")["f1"]
        < scores(left, "quac")["f1_lenient"]
        == scores(clean, "quac")["f1"]
    )
    assert findings(left, "quac") == {"end_token": 4} and logged.having(f"It is {token!r}")


FILTERED = 400, {"error": {"message": "The prompt was filtered.", "code": "content_filter"}}


@both_ways
@pytest.mark.parametrize("refusal", [FILTERED, (500, {"error": "The prompt was filtered."})])
def test_a_refused_dialogue_is_marked_and_alone_is_asked_again(
    tmp_path, logged, concurrent, refusal
):
    refused = [doc["id"] for doc in DOCS if doc["dialogue_id"] == DOCS[0]["dialogue_id"]]

    def answer(request):
        return refusal if (doc_of(request) or DOCS[-1])["id"] in refused else right(request)

    with recording_api(answer) as server:
        results = ask(server, cache=tmp_path, num_concurrent=concurrent)
        assert findings(results) == {"failed": len(refused)} and len(refused) > 3
        assert scores(results, TASK)["f1"] == (19 - len(refused)) / 19
        assert logged.having(f"HTTP {refusal[0]}: The prompt was filtered.")
        assert "of requests failed" in seekqa.table(results).cautions[0]
        assert findings(ask(server, cache=tmp_path)) == {"failed": len(refused)}
        server.received, server.answer = [], right
        assert scores(ask(server, cache=tmp_path), TASK)["f1"] == 1
    assert set(refused) < set(questions_asked(server))
    assert len(questions_asked(server)) == len(refused) + ASKED_AGAIN


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (chat_body("half an", "abort"), "ended the reply with abort"),
        (chat_body("half an", "error"), "ended the reply with error"),
        ({"choices": []}, "has no choices"),
        ({"error": {"message": "Overloaded."}}, "Overloaded"),
        (chat_body(None, refusal="I cannot."), "refused: I cannot"),
        ({"object": "error", "message": "Overloaded."}, "unknown shape.*Overloaded"),
        ({"choices": [{"delta": {"content": "x"}, "finish_reason": "stop"}]}, "unknown shape"),
    ],
)
def test_a_success_that_holds_no_whole_reply_is_a_failed_request(body, words):
    with recording_api(lambda request: body if doc_of(request) is DOCS[7] else "x") as server:
        results = ask(server)
    [failed] = seekqa.questions(results).dropna(subset="error").itertuples()
    assert findings(results) == {"failed": 1} and re.search(words, failed.error)
    assert failed.reply == ""


def test_content_in_parts_keeps_its_reasoning_apart():
    def answer(request):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
        return chat_body([thinking, {"type": "text", "text": right(request)}])

    with recording_api(answer) as server:
        rows = seekqa.questions(ask(server))
    assert (set(rows.f1), set(rows.reasoning)) == ({1}, {"Hm."})


def test_one_refused_prompt_does_not_fail_its_batch():
    def answer(request):
        prompts = request["prompt"]
        choices = [{"index": index, "text": "x"} for index in range(len(prompts))]
        return (
            FILTERED
            if any(DOCS[-1]["question"] in text for text in prompts)
            else {"choices": choices}
        )

    with recording_api(answer) as server:
        args = {"model": DISTILGPT2, "base_url": server.url, "tokenized_requests": False}
        assert findings(evaluate(TASK, "local-completions", model_args=args, batch_size=4)) == {
            "failed": 1
        }


@both_ways
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda _: (401, {"error": {"message": "Bad key."}}), r"HTTP 401: Bad key.*API key"),
        (lambda _: (404, {"detail": "Not Found"}), r"HTTP 404: Not Found.*base_url"),
        (lambda _: (400, {"message": "Not so."}), r"Not so.*--gen_kwargs"),
        (lambda _: time.sleep(1.5), r"timed out.*timeout"),
        (lambda _: (200, b"<html>Please log in</html>"), "Please log in.*proxy or login"),
    ],
)
def test_a_run_in_which_every_request_fails_stops_soon(concurrent, answer, expected):
    with recording_api(answer) as server, pytest.raises(SeekqaError, match=expected):
        ask(server, num_concurrent=concurrent, timeout=1)
    assert len(server.received) <= 5


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 600 tokens.",
        "the request exceeds the available context size, try increasing it",
        "prompt is too long: 700 tokens > 600 maximum",
        "The input token count (700) exceeds the maximum number of tokens allowed (600).",
        "`inputs` must have less than 600 tokens. Given: 700",
        "Please reduce the messages. [context_length_exceeded]",
    ],
)
def test_one_prompt_over_the_window_ends_the_run(words):
    message, _, code = words.rstrip("]").partition(" [")

    def answer(request):
        error = {"message": message, "code": code or 400}
        return (400, {"error": error}) if doc_of(request) is DOCS[7] else "x"

    with recording_api(answer) as server, pytest.raises(SeekqaError, match="max_length=N") as error:
        ask(server)
    assert words in str(error.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    "program", [["lm_eval", "--include_path", tasks_path()], ["seekqa", "run"]]
)
def test_the_commands_show_no_key_and_no_traceback(tmp_path, program):
    def run(answer, tasks, more=""):
        with recording_api(answer) as server:
            args = f"model={DISTILGPT2},base_url={server.url},num_concurrent=2,max_retries=1{more}"
            flags = ["--model", "local-completions", "--model_args", args, "--tasks", tasks]
            flags += ["--metadata", '{"data": "sample"}', "--log_samples", "--output_path", "out"]
            return run_command(*program, *flags, cwd=tmp_path, check=False, OPENAI_API_KEY=KEY)

    def is_second(body):
        return "lighthouse" in AutoTokenizer.from_pretrained(DISTILGPT2).decode(body["prompt"][0])

    echo = 401, {"error": {"message": f"Incorrect API key provided: {KEY}"}}
    for tasks in ("quac", "qasper_builtin"):
        done = run(lambda _: echo, tasks)
        assert (
            done.returncode == 1 and "SECRET" not in done.stderr and "Traceback" not in done.stderr
        )
        assert re.fullmatch(r"seekqa: error: .*HTTP 401.*API key.*", done.stderr.splitlines()[-1])
    answers = [(400, echo[1])]
    # Under plain lm_eval, a key among the model args is logged before any task is loaded.
    done = run(
        lambda body: answers[0] if is_second(body) else "x",
        "quac",
        f",auth_token={KEY}2" * (program[0] == "seekqa"),
    )
    saved = "".join(path.read_text() for path in tmp_path.rglob("*.json*"))
    assert done.returncode == 0 and "Incorrect API key" in saved
    assert "SECRET" not in done.stdout + done.stderr + saved
    assert (
        saved_results(tmp_path / "out")["configs"]["quac"]["metadata"]["findings"][0]["count"] == 1
    )


def test_a_folder_that_cannot_be_written_is_refused_before_any_request(tmp_path, capsys):
    (tmp_path / "file").touch()
    with recording_api() as server:
        flags = ["--model", "local-completions", "--tasks", "quac", "--model_args"]
        flags += [
            f"model={DISTILGPT2},base_url={server.url}",
            "--output_path",
            f"{tmp_path}/file/out",
        ]
        assert main(["run", *flags]) == 1
    assert "Cannot write into" in capsys.readouterr().err and not server.received


def test_a_cache_never_serves_another_models_replies(tmp_path):
    def run(name, reply, choice):
        model = Scripted(lambda doc: reply, choice)
        results = evaluate(
            "quac,qasper_builtin", model, {"model_name": name}, use_cache=str(tmp_path / "c")
        )
        return set(seekqa.questions(results).reply)

    assert run("a", "first", "yes") == {"first", "Yes"}
    assert run("b", "second", "no") == {"second", "No"}
    assert run("a", "first", "yes") == {"first", "Yes"}
    assert run("a", "third", "no") == {"third", "No"}  # the same name, with other weights


def test_another_task_in_the_run_is_asked_and_cached_as_without_the_pack(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"q": "Other?", "a": "x"}\n')
    (tmp_path / "other.yaml").write_text(
        f"task: other\ndataset_path: json\ndataset_kwargs: {{data_files: {tmp_path}/rows.jsonl}}\n"
        "test_split: train\noutput_type: generate_until\ndoc_to_text: q\ndoc_to_target: a\n"
        "metric_list: [{metric: exact_match}]"
    )
    settings = {"include_path": tmp_path}
    with recording_api(lambda request: FILTERED if text_of(request) == "Other?" else "x") as server:
        with pytest.raises(OSError, match="400 Client Error"):
            ask(server, "quac,other", settings=settings)
        server.answer = lambda request: "x"
        results = ask(server, "quac,other", settings=settings, cache=tmp_path)
    [row] = results["samples"]["other"]
    with SqliteDict(tmp_path / "cache_rank0.db") as cache:
        assert cache[hash_args("generate_until", row["arguments"][0])] == "x"
    assert row["doc"] == {"q": "Other?", "a": "x"}


@pytest.fixture(scope="module")
def reasoner():
    """A model that always writes one reply, whose reasoning stands between special tokens."""
    tokenizer = deepcopy(AutoTokenizer.from_pretrained(DISTILGPT2))
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|channel>", "<channel|>"]})
    script = tokenizer.encode(":<|channel>thought\nLet me see<channel|>CANNOTANSWER<|endoftext|>")
    assert len(set(script)) == len(script)
    options = {"vocab_size": len(tokenizer), "max_position_embeddings": 512}
    model = tiny("llama", eos_token_id=script[-1], tie_word_embeddings=False, **options)
    with torch.no_grad():  # each token of the script then leads to the next
        for weight in model.parameters():
            weight.fill_(weight.dim() == 1)
        for place, (token, following) in enumerate(pairwise(script)):
            model.model.embed_tokens.weight[token, place] = model.lm_head.weight[
                following, place
            ] = 1
    return model, tokenizer, len(script) - 1


@pytest.mark.parametrize("backend", [HFLM, FastHFLM])
def test_reasoning_between_special_tokens_is_set_apart(reasoner, backend):
    model, tokenizer, length = reasoner
    results = evaluate("quac", backend(model, tokenizer=tokenizer, batch_size=2))
    assert (set(seekqa.questions(results).reply), findings(results, "quac")) == (
        {"CANNOTANSWER"},
        {},
    )
    found = fields(results, "quac")["think_end_token"]
    results = evaluate("quac", backend(model, tokenizer=tokenizer, think_end_token="<channel|>"))
    rows = seekqa.questions(results)
    assert (set(rows.reply), findings(results, "quac")) == ({"CANNOTANSWER"}, {})
    assert fields(results, "quac")["think_end_token"] == found
    assert (set(rows.ending), set(rows.reply_tokens)) == ({"stop"}, {length})
    prompts = [row["arguments"][0][0] for row in results["samples"]["quac"]]
    assert list(rows.prompt_tokens) == [len(tokenizer.encode(prompt)) for prompt in prompts]


@pytest.mark.parametrize("backend", [HFLM, FastHFLM])
def test_lm_evals_own_tasks_set_no_reply_length_and_get_a_record_too(reasoner, backend):
    model, tokenizer, _ = reasoner
    results = evaluate("qasper_builtin", backend(model, tokenizer=tokenizer), LAX, limit=2)
    assert list(seekqa.questions(results).query("task == 'qasper_freeform'").ending) == ["stop"] * 2


@both_ways
def test_lm_evals_own_tasks_on_a_server(concurrent):
    def answer(request):
        scores = [-1.0] * (len(request["prompt"][0]) + 1)
        logprobs = {"token_logprobs": scores, "top_logprobs": [{"x": -1.0}] * len(scores)}
        return {
            "choices": [{"index": 0, "text": "x", "finish_reason": "stop", "logprobs": logprobs}]
        }

    with recording_api(answer) as server:
        args = {"model": DISTILGPT2, "base_url": server.url, "num_concurrent": concurrent}
        rows = seekqa.questions(evaluate("qasper_builtin", "local-completions", model_args=args))
    assert list(rows[rows.task == "qasper_freeform"].ending) == ["stop"] * 6 and len(rows) == 10
