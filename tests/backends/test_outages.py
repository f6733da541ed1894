"""No reply is lost, none serves other weights, and an outage is never scored."""

import asyncio
import errno
import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalChatCompletion

import seekqa
from seekqa import SeekqaError, tasks_path
from seekqa.cli import main
from seekqa.harness.fast import FastHFLM
from support.models import save_checkpoint
from support.readers import (
    ASKED_AGAIN,
    DOCS,
    KEY,
    TASK,
    ask,
    doc_of,
    f1,
    questions_asked,
    reader,
    right,
)
from support.running import (
    DISTILGPT2,
    LAX,
    Scripted,
    command,
    evaluate,
    fields,
    gold,
    read_lines,
    samples_file,
    write_variant,
)
from support.servers import QuietHandler, free_port, recording_api, serving, wait_until

NO_CREDIT = 400, {"error": {"message": "Your credit balance is too low."}}


def unfinished():
    return list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*.jsonl"))


def flags_for(server, path="/v1/chat/completions", more="", tasks=TASK):
    args = f"model=/served,base_url={server.url}{path}{more}"
    flags = ["--model", "local-chat-completions", "--model_args", args, "--apply_chat_template"]
    return [*flags, "--tasks", tasks, "--metadata", "data=sample"]


@pytest.mark.parametrize(
    ("outage", "words"),
    [
        (NO_CREDIT, "credit balance"),
        ((500, {"error": "Broken."}), "HTTP 500: Broken"),
        ((503, {"error": "Gone."}), "HTTP 503: Gone"),
        ((429, {"error": {"message": "No.", "code": "insufficient_quota"}}), "quota"),
        ((200, b"<html>Log in</html>"), "Log in"),
    ],
)
@pytest.mark.parametrize("task", [TASK, "quac_own_history"])
def test_an_outage_stops_the_run_and_the_same_command_goes_on(logged, task, outage, words):
    with recording_api(lambda body: outage if len(server.received) > 9 else right(body)) as server:
        with pytest.raises(SeekqaError, match=f"{words}.*repeat the command"):
            ask(server, task, max_retries=3, num_concurrent=1)
        server.received, server.answer = [], right
        assert seekqa.questions(ask(server, task)).f1.min() == 1
        again = ASKED_AGAIN if task == TASK else 3  # Own history starts from only 3 first turns.
        assert len(server.received) == 10 + again
        assert logged.having(f"going on from {9 - again} kept replies")
        assert not unfinished()
        ask(server, task)
        assert len(server.received) == 10 + again + 19


def test_kept_replies_serve_no_other_run():
    with recording_api(lambda body: NO_CREDIT if len(server.received) > 9 else "x") as server:
        with pytest.raises(SeekqaError):
            ask(server)
        server.answer = right
        assert f1(ask(server, flags={"limit": 12})) == 1 and len(unfinished()) == 1


def test_a_run_on_another_server_leaves_the_kept_replies():
    with recording_api(lambda body: NO_CREDIT if len(first.received) > 9 else "x") as first:
        with pytest.raises(SeekqaError):
            ask(first, num_concurrent=1)
        with recording_api() as second:
            ask(second)
        first.received, first.answer = [], lambda body: "x"
        ask(first)
    assert len(first.received) == 10 + ASKED_AGAIN and len(second.received) == 19


def test_replies_of_earlier_weights_go_when_the_run_is_done():
    entry = {"id": "/served", "owned_by": "vllm"}
    with recording_api(lambda body: NO_CREDIT if len(server.received) > 9 else "x") as server:
        server.models = [entry | {"root": "/old"}]
        with pytest.raises(SeekqaError):
            ask(server)
        server.models, server.answer = [entry | {"root": "/new"}], right
        assert f1(ask(server)) == 1 and not unfinished()


def test_a_model_object_is_as_patient_as_a_named_one():
    with recording_api(lambda body: (502, {}) if 5 < len(server.received) < 11 else "x") as server:
        lm = LocalChatCompletion(model="/served", base_url=f"{server.url}/v1/chat/completions")
        assert len(seekqa.questions(evaluate(TASK, lm, apply_chat_template=True))) == 19


def test_a_gguf_server_is_not_sent_openais_key(monkeypatch):
    class Handler(QuietHandler):
        def do_GET(self):
            self.server.headers.append(str(self.headers))
            self.reply(200, b'{"choices": [{"text": "x"}]}')

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(Handler, headers=[]) as server:
        evaluate("quac", "gguf", model_args={"base_url": server.url})
    assert len(server.headers) == 5 and KEY not in "".join(server.headers)


def test_nothing_is_kept_for_an_object():
    def reply(doc):
        if doc["id"] == DOCS[7]["id"]:
            raise KeyboardInterrupt
        return gold(doc)

    with pytest.raises(KeyboardInterrupt):
        evaluate(TASK, Scripted(reply))
    assert not unfinished()


def test_a_server_that_is_not_there():
    with pytest.raises(SeekqaError, match="server is up"):
        ask(f"http://127.0.0.1:{free_port()}", max_retries=0)
    assert not unfinished()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("status", [500, 502, 429])
def test_failures_at_random_never_score(logged, status, seed):
    draw = random.Random(seed)
    with recording_api(lambda body: (status, {}) if draw.random() < 0.3 else right(body)) as server:
        assert f1(ask(server, max_retries=0, num_concurrent=1)) == 1
    assert status == 500 or logged.having("Waiting")


def test_a_backend_that_gives_no_reply_for_a_while_is_asked_again():
    calls = count()
    assert (
        f1(evaluate(TASK, Scripted(lambda doc: None if 8 < next(calls) < 12 else gold(doc)))) == 1
    )
    calls = count()
    with pytest.raises(SeekqaError, match="stopped answering"):
        evaluate(TASK, Scripted(lambda doc: None if next(calls) > 16 else gold(doc)))


def test_a_server_that_is_still_loading_is_asked_for_its_window_afterwards():
    class Handler(QuietHandler):
        def do_GET(self):
            entry = {"id": "/served", "owned_by": "vllm", "max_model_len": 700, "root": DISTILGPT2}
            self.answer({"data": [entry]})

        def do_POST(self):
            self.answer(reader()(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

        def answer(self, body):
            self.reply(503 if next(self.server.calls) < 3 else 200, json.dumps(body).encode())

    with serving(Handler, calls=count()) as server:
        signed = fields(ask(server, max_retries=0), TASK)
    assert (signed["window"], signed["corrected"]) == ("700", "repetition_penalty=1")


def test_a_passing_failure_does_not_skip_the_test_for_a_cut():
    cutting = reader(count=lambda tokens: min(tokens, 60))
    with (
        recording_api(
            lambda body: (502, {}) if len(server.received) == 4 else cutting(body)
        ) as server,
        pytest.raises(SeekqaError, match="cuts prompts"),
    ):
        ask(server, max_retries=0)


def test_one_refused_prompt_of_a_batch_costs_only_its_own_question():
    def answer(request):
        prompts = [{"prompt": text} for text in request["prompt"]]
        if DOCS[7] in map(doc_of, prompts):
            return 400, {"error": "Filtered."}
        return {"choices": [{"index": at, "text": right(one)} for at, one in enumerate(prompts)]}

    with recording_api(answer) as server:
        flags = {"apply_chat_template": False, "batch_size": 4}
        results = ask(server, backend="local-completions", flags=flags, tokenizer_backend=None)
    rows = seekqa.questions(results)
    assert list(rows.id[rows.f1 < 1]) == [DOCS[7]["id"]]
    assert max(len(request["prompt"]) for request in server.received) == 4


def test_a_subclass_with_a_client_of_its_own_waits_and_stops_as_others_do():
    class Own(LocalChatCompletion):
        def model_call(self, messages, **options):
            return {"own": super().model_call(messages, **options)}

        @staticmethod
        def parse_generations(outputs, **_):
            return [outputs["own"]["choices"][0]["text"]]

    busy = 429, {}, ("Retry-After", "0.01")
    with recording_api(lambda body: busy if len(server.received) == 5 else right(body)) as server:
        lm = Own(model="/served", base_url=f"{server.url}/v1/chat/completions")
        assert f1(evaluate(TASK, lm, apply_chat_template=True)) == 1
        server.answer = lambda body: NO_CREDIT if len(server.received) > 30 else "x"
        with pytest.raises(SeekqaError, match="credit balance"):
            evaluate(TASK, lm, apply_chat_template=True)


def test_a_failed_log_likelihood_stops_the_run_and_the_same_command_goes_on():
    def answer(request):
        [tokens] = request["prompt"]
        logprobs = {"token_logprobs": [-1.0] * (len(tokens) + 1)}
        logprobs["top_logprobs"] = [{"x": -1.0}] * (len(tokens) + 1)
        return {"choices": [{"index": 0, "text": "x", "logprobs": logprobs}]}

    def scored():
        return sum("echo" in request for request in server.received)

    with recording_api(lambda body: NO_CREDIT if scored() > 3 else answer(body)) as server:
        options = {"flags": {"apply_chat_template": False}, "tokenizer": DISTILGPT2}
        run = partial(ask, server, "qasper_builtin", "local-completions", **options)
        with pytest.raises(SeekqaError, match="credit balance"):
            run()
        server.received, server.answer = [], answer
        run()
    assert 0 < scored() <= 8


def test_replies_that_cannot_be_kept_stop_the_run():
    def answer(request):
        if len(server.received) == 6:
            shutil.rmtree(os.environ["XDG_CACHE_HOME"])
        return "x"

    with recording_api(answer) as server, pytest.raises(SeekqaError, match="Cannot keep replies"):
        ask(server, num_concurrent=1)


def test_nothing_is_sent_until_retry_after_has_passed():
    times = []

    def answer(request):
        times.append(time.monotonic())
        return (429, {}, ("Retry-After", "1")) if len(times) == 2 else right(request)

    with recording_api(answer) as server:
        assert f1(ask(server, num_concurrent=1)) == 1
    assert times[2] - times[1] >= 1


@pytest.mark.parametrize("given", [{}, {"num_concurrent": 2}])
def test_the_number_in_flight_is_found_unless_it_is_given(given):
    flying, most = [], []

    def answer(request):
        flying.append(1)
        most.append(len(flying))
        time.sleep(0.1)
        flying.pop()
        return "x"

    with recording_api(answer) as server:
        ask(server, **given)
    assert max(most) == 2 if given else max(most) >= 4


def test_a_dialogue_does_not_wait_for_the_others():
    release = threading.Event()

    def answer(request):
        doc = doc_of(request)
        if doc is DOCS[1]:
            assert release.wait(20)
        if doc["turn"] == 4:  # another dialogue is at its end
            release.set()
        return right(request)

    with recording_api(answer) as server:
        assert seekqa.questions(ask(server, "quac_own_history", num_concurrent=5)).f1.min() == 1


def test_it_runs_inside_a_notebooks_event_loop():
    async def cell():
        with recording_api(reader()) as server:
            return f1(ask(server))

    assert asyncio.run(cell()) == 1


@pytest.mark.parametrize("change", ["answers", "root"])
def test_a_cache_does_not_serve_other_weights_of_one_name(tmp_path, change):
    def serve(name):
        server.models = [{"id": "/served", "owned_by": "vllm", "root": f"/{name}"}] * (
            change == "root"
        )
        server.answer = reader(name, model=name if change == "answers" else None)
        return set(seekqa.questions(ask(server, cache=tmp_path)).reply)

    with recording_api() as server:
        assert [serve(name) for name in "abb"] == [{"a"}, {"b"}, {"b"}]
    assert len(questions_asked(server)) == 2 * 19 + ASKED_AGAIN


def test_a_cache_does_not_serve_a_gguf_server_that_says_nothing(tmp_path):
    with recording_api() as server:
        for _ in range(2):
            flags = {"model_args": {"base_url": server.url}, "use_cache": str(tmp_path / "cache")}
            evaluate("quac", "gguf", **flags)
    assert len(server.received) == 8


@pytest.mark.parametrize("is_object", [False, True])
def test_a_cache_does_not_serve_new_weights_at_an_old_path(tmp_path, is_object):
    folder, replies = save_checkpoint(tmp_path / "model"), []
    flags = {"use_cache": str(tmp_path / "cache"), "gen_kwargs": "max_gen_toks=2", "device": "cpu"}
    for scale in (1, -1):
        lm = HFLM(folder, device="cpu")
        lm.model.lm_head.weight.data *= scale
        if not is_object:
            lm.model.save_pretrained(folder)
        args = {} if is_object else {"pretrained": folder}
        results = evaluate("quac", lm if is_object else "hf", model_args=args, **flags)
        replies.append(list(seekqa.questions(results).reply))
    assert replies[0] != replies[1]


def test_a_reply_that_was_ended_early_does_not_serve_a_scorer_that_reads_on(tmp_path):
    change = "process_results: !function own.score\nmetric_list: [{metric: f1}]"
    settings = write_variant(tmp_path, "qaspercut", change)
    (tmp_path / "own.py").write_text("def score(doc, replies):\n    return {'f1': 1}\n")
    lm, flags = FastHFLM(DISTILGPT2, device="cpu"), {"limit": 1, "use_cache": str(tmp_path / "c")}
    runs = (evaluate(task, lm, settings | LAX, **flags) for task in ("qaspercut", "mine"))
    assert [seekqa.questions(run).ending[0] for run in runs] == ["settled", "length"]


def test_a_backend_that_answers_in_bulk_is_asked_in_chunks(monkeypatch):
    sizes, outage = [], [True]

    def generate_until(self, requests):
        sizes.append(len(requests))
        if len(sizes) == 3 and outage.pop():
            raise KeyboardInterrupt
        return [gold(request.doc) for request in requests]

    monkeypatch.setattr("lm_eval.models.dummy.DummyLM.generate_until", generate_until)
    monkeypatch.setattr("seekqa.backends.chunks._FIRST_CHUNK", 4)
    with pytest.raises(KeyboardInterrupt):
        evaluate(TASK, "dummy")
    assert f1(evaluate(TASK, "dummy")) == 1 and sizes == [3, 4, 8, 4, 8]


def test_seekqa_run_saves_by_default_whatever_the_models_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with recording_api(right) as server:
        flags = [flag.replace("/served", "/long" * 80) for flag in flags_for(server)]
        assert main(["run", *flags]) == 0
    assert list(seekqa.questions("runs").f1) == [1] * 19 and not unfinished()
    assert "_stderr_stderr" not in next(tmp_path.rglob("results_*")).read_text()


def test_a_full_disk_fails_the_run_and_keeps_its_replies(tmp_path, monkeypatch, capsys):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with recording_api(right) as server:
        run = ["run", *flags_for(server), "--output_path", str(tmp_path)]
        with monkeypatch.context() as patch:
            patch.setattr("lm_eval.loggers.evaluation_tracker.open", full, raising=False)
            assert main(run) == 1
        assert "No space left" in capsys.readouterr().err and not list(tmp_path.iterdir())
        assert main(run) == 0
    assert len(server.received) == 19 + ASKED_AGAIN and list(seekqa.table(tmp_path).n) == [18]


@pytest.mark.parametrize("tasks", ["other", f"other,{TASK}"])
@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("/v1/chat/completions", f",api_key={KEY}"),
        (f"/{KEY}/v1/chat/completions", ""),
        (f"/v1/chat/completions?code={KEY}", ""),
    ],
)
def test_no_saved_file_holds_a_key(tmp_path, capsys, tasks, path, more):
    (tmp_path / "rows.jsonl").write_text('{"q": "Other?", "a": "x"}\n')
    (tmp_path / "other.yaml").write_text(
        f"task: other\ndataset_path: json\ndataset_kwargs: {{data_files: {tmp_path}/rows.jsonl}}\n"
        "test_split: train\noutput_type: generate_until\ndoc_to_text: q\ndoc_to_target: a\n"
        "metric_list: [{metric: exact_match}]"
    )
    echo = 400, {"error": f"Filtered at {path}{more}"}
    with recording_api(lambda body: echo if doc_of(body) is DOCS[7] else "x") as server:
        places = [
            "--include_path",
            tmp_path,
            "--output_path",
            tmp_path,
            "--use_cache",
            tmp_path / "c",
        ]
        assert main(["run", *flags_for(server, path, more, tasks), *map(str, places)]) == 0
    saved = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"SECRET" not in saved and f"{server.url}/".encode() in saved
    assert "SECRET" not in capsys.readouterr().out


PROGRAMS = pytest.mark.parametrize(
    "program", [["seekqa", "run"], ["lm_eval", "--include_path", tasks_path()]], ids=lambda p: p[0]
)


@pytest.mark.slow
@PROGRAMS
def test_a_run_that_is_killed_several_times_ends_as_an_unbroken_one(tmp_path, program):
    draw, tasks = random.Random(0), f"{TASK},quac_own_history"
    with recording_api(reader(seconds=0.05)) as server:
        flags = [*flags_for(server, more=",num_concurrent=2", tasks=tasks), "--log_samples"]
        run = [*command(*program, *flags), "--output_path"]
        assert main(["run", *flags, "--output_path", str(tmp_path / "whole")]) == 0
        server.received = []
        kinds = signal.SIGKILL, signal.SIGTERM, signal.SIGKILL
        if program[0] == "lm_eval":  # which is slow to start
            kinds = kinds[:1]
        for kind in kinds:
            moment = len(server.received) + draw.randint(5, 14)
            with subprocess.Popen([*run, "broken"], cwd=tmp_path, stderr=subprocess.DEVNULL) as one:
                wait_until(lambda: len(server.received) >= moment)  # noqa: B023
                one.send_signal(kind)
            assert one.returncode
        subprocess.run([*run, "broken"], cwd=tmp_path, check=True, capture_output=True)
    # Each repeat loses the two requests in flight, and asks some kept ones of each task again.
    most_again = len(kinds) * (2 + 2 * ASKED_AGAIN)
    assert len(questions_asked(server)) <= 2 * 19 + most_again and not unfinished()
    for task in tasks.split(","):
        whole, broken = (
            read_lines(samples_file(tmp_path / name, task)) for name in ("whole", "broken")
        )
        assert json.dumps(whole) == json.dumps(broken)


@pytest.mark.slow
@PROGRAMS
def test_one_ctrl_c_ends_a_run_while_the_server_hangs(tmp_path, program):
    hang = threading.Event()
    with recording_api() as server:
        server.answer = lambda body: "x" if len(server.received) < 6 or hang.wait(100) else ""
        run = command(*program, *flags_for(server))
        with subprocess.Popen(run, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: len(server.received) > 5)
            process.send_signal(signal.SIGINT)
            _, said = process.communicate(timeout=20)
        hang.set()
    assert process.returncode and "Traceback" not in said
    assert said.splitlines()[-1] == "seekqa: interrupted. Repeat the command to go on."
