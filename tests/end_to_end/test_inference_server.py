"""Runs against the real llama.cpp and Ollama."""

import shutil
import subprocess

import pytest
from sqlitedict import SqliteDict
from transformers import AutoTokenizer

import seekqa
from seekqa.cli import main
from support.real_servers import SERVERS, llama_cpp
from support.records import long_data
from support.running import (
    SMOLLM2,
    command,
    evaluate,
    fields,
    prompts,
    saved_replies,
    saved_results,
    scores,
)
from support.servers import free_port, wait_until

TASKS = ["qaspercut", "quac_helm", "quac_own_history", "qasper_evidence"]
REPLY_LENGTH, DOCS = "max_gen_toks=10", 5


def cached_replies(folder):
    if not (folder / "cache_rank0.db").exists():
        return 0
    with SqliteDict(folder / "cache_rank0.db") as cache:
        return len(cache)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The folder for the servers' files."""
    folder = tmp_path_factory.mktemp("served")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["llama-server", "ollama"])
def test_the_address_alone_gives_the_local_runs_answers(tmp_path, served, program):
    if not shutil.which(program):
        pytest.skip(f"needs {program} on PATH")

    def run(name, data, output):
        words = ["run", name, "--tasks", "qasper_full", "--limit", "2", "--gen_kwargs"]
        words += ["max_gen_toks=24", "--metadata", f"data={data}", "--output_path", str(output)]
        assert main(words) == 0
        return seekqa.questions(output)

    local = run(SMOLLM2, "sample", tmp_path / "local")
    port = free_port()
    with SERVERS[program](served, 768, port):
        whole = run(f"127.0.0.1:{port}", "sample", tmp_path / "whole")
        fitted = run(f"127.0.0.1:{port}", long_data(tmp_path / "data", 40), tmp_path / "fitted")
    assert list(whole.answer) == list(local.answer) and not whole.trimmed.any()
    assert list(whole.prompt_tokens) == list(local.prompt_tokens)
    assert fitted.prompt_tokens.between(680, 768 - 24).all() and fitted.trimmed.all()
    signed = fields(saved_results(tmp_path / "fitted"), "qasper_full")
    assert (signed["window"], signed["backend_cuts"]) == ("768", "no")


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on PATH")
@pytest.mark.slow
def test_a_run_resumes_after_the_server_restarts(tmp_path, served):
    port = free_port()
    args = {"model": SMOLLM2, "base_url": f"http://127.0.0.1:{port}/v1/completions"}
    args |= {"num_concurrent": 2, "max_length": 4096, "max_retries": 1}
    run = command("seekqa", "run", "--model", "local-completions", "--tasks", ",".join(TASKS))
    run += ["--model_args", *(f"{key}={value}" for key, value in args.items())]
    run += ["--limit", str(DOCS), "--num_fewshot", "0", "--metadata", '{"data": "sample"}']
    run += ["--gen_kwargs", REPLY_LENGTH, "--use_cache", "cache"]
    run += ["--log_samples", "--output_path", "out"]

    with (
        llama_cpp(served, 4096, port, slots=2) as server,
        subprocess.Popen(run, cwd=tmp_path, stderr=subprocess.DEVNULL) as interrupted,
    ):
        wait_until(lambda: cached_replies(tmp_path) >= 13 or interrupted.poll() is not None, 300)
        server.kill()
    assert interrupted.returncode != 0
    assert 13 <= cached_replies(tmp_path) < 19

    with llama_cpp(served, 4096, port, slots=2):
        resumed = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=True)
        unbroken = evaluate(
            ",".join(TASKS),
            "local-completions",
            model_args=args,
            gen_kwargs=REPLY_LENGTH,
            limit=DOCS,
            num_fewshot=0,
        )

    assert "kept replies" in resumed.stderr
    results = saved_results(tmp_path / "out")
    for task in TASKS:
        replies = [row["filtered_resps"][0] for row in unbroken["samples"][task]]
        assert saved_replies(tmp_path / "out", task) == replies
        assert scores(results, task) == scores(unbroken, task)
    # The server's endings and counts, against the tokenizer's own.
    tokenizer, rows = AutoTokenizer.from_pretrained(SMOLLM2), seekqa.questions(tmp_path / "out")
    for task in TASKS:
        sent = prompts(unbroken, task)
        for row in rows[rows.task == task].itertuples():
            assert row.prompt_tokens == len(tokenizer.encode(sent[row.id]))
            assert row.reply_tokens == 10 if row.ending == "length" else 0 < row.reply_tokens <= 10
    assert set(rows.ending) == {"stop", "length"}
    assert scores(results, "quac_own_history")["f1"] > 0.1  # the converted model reads
