"""Tasks of every kind against llama.cpp, through a restart of the server."""

import shutil
import subprocess
from functools import partial

import pytest
from sqlitedict import SqliteDict
from transformers import AutoTokenizer

import seekqa
from support.llama_cpp import llama_server, ollama_server, write_gguf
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
def model(tmp_path_factory):
    write_gguf(SMOLLM2, path := tmp_path_factory.mktemp("served") / "model.gguf")
    yield path
    shutil.rmtree(path.parent)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["llama-server", "ollama"])
def test_a_small_context_stops_the_run_and_the_advice_fits_the_prompts(tmp_path, model, program):
    if not shutil.which(program):
        pytest.skip(f"needs {program} on PATH")
    port, settings = free_port(), {"data": long_data(tmp_path / "data", 40)}
    args = {"model": "smol", "base_url": f"http://127.0.0.1:{port}/v1/chat/completions"}
    flags = {"model_args": args, "apply_chat_template": True, "limit": 2}
    start = ollama_server if program == "ollama" else partial(llama_server, slots=1)
    with start(model, port, 512):
        with pytest.raises(seekqa.SeekqaError, match=r"(cuts prompts|too long).*tokenizer=NAME"):
            evaluate("qasper_full", "local-chat-completions", settings, **flags)
        settings |= {"tokenizer": SMOLLM2}
        results = evaluate("qasper_full", "local-chat-completions", settings, **flags)
    signed, saved = fields(results, "qasper_full"), results["configs"]["qasper_full"]["metadata"]
    assert (signed["window"], signed["backend_cuts"]) == ("512", "no")
    assert saved["server_kind"] == {"llama-server": "llama.cpp"}.get(program, program)
    assert seekqa.questions(results).prompt_tokens.between(300, 512 - 128).all()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on PATH")
@pytest.mark.slow
def test_a_run_resumes_after_the_server_restarts(tmp_path, model):
    port = free_port()
    args = {"model": SMOLLM2, "base_url": f"http://127.0.0.1:{port}/v1/completions"}
    args |= {"num_concurrent": 2, "max_length": 4096, "max_retries": 1}
    run = command("seekqa", "run", "--model", "local-completions", "--tasks", ",".join(TASKS))
    run += ["--model_args", *(f"{key}={value}" for key, value in args.items())]
    run += ["--limit", str(DOCS), "--num_fewshot", "0", "--metadata", '{"data": "sample"}']
    run += ["--gen_kwargs", REPLY_LENGTH, "--use_cache", "cache"]
    run += ["--log_samples", "--output_path", "out"]

    with (
        llama_server(model, port) as server,
        subprocess.Popen(run, cwd=tmp_path, stderr=subprocess.DEVNULL) as interrupted,
    ):
        wait_until(lambda: cached_replies(tmp_path) >= 13 or interrupted.poll() is not None, 300)
        server.kill()
    assert interrupted.returncode != 0
    assert 13 <= cached_replies(tmp_path) < 19

    with llama_server(model, port):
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
