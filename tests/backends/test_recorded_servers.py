"""Whole commands against what the real servers have answered. See `support.recordings`."""

import pytest

import seekqa
from support.real_servers import SERVERS
from support.recordings import CONTEXTS, REPLY_LENGTH, TASK, replaying, run_command
from support.running import fields, saved_results

KINDS = {program: program for program in SERVERS} | {"llama-server": "llama.cpp"}
COUNTED = {"llama-server": "server", "ollama": "usage", "litellm": "usage", "vllm": "server"}
PENALTIES = {"llama-server": "repeat_penalty", "ollama": "repeat_penalty"}
PENALTIES |= {"vllm": "repetition_penalty"}


def replay(program, command, folder):
    """The exit status, and the requests that the server has received."""
    with replaying(program, command) as server:
        status = run_command(command, server, folder)
    assert not server.unrecorded, "The requests have changed, so record them again."
    return status, server.received


@pytest.mark.parametrize("command", ["chat", "text", "token ids"])
@pytest.mark.parametrize("program", SERVERS)
def test_the_address_is_enough_to_fit_the_prompts(tmp_path, program, command):
    status, received = replay(program, command, tmp_path)
    results = saved_results(tmp_path)
    signed = fields(results, TASK)
    assert status == 0 and results["configs"][TASK]["metadata"]["server_kind"] == KINDS[program]
    assert (signed["window"], signed["backend_cuts"]) == (str(CONTEXTS[program]), "no")
    assert "answered by" not in results["results"][TASK]["alias"]
    if command != "token ids":
        assert signed["counted"] == COUNTED.get(program, "none")

    questions = seekqa.questions(tmp_path)
    room = CONTEXTS[program] - REPLY_LENGTH
    assert questions.error.isna().all() and questions.reply_tokens.between(1, REPLY_LENGTH).all()
    if program != "transformers":  # whose window holds these prompts whole
        assert questions.prompt_tokens.between(0.9 * room, room).all()

    options = received[-1].get("options", received[-1])
    penalties = {field: value for field, value in options.items() if "penalty" in field}
    assert penalties == ({PENALTIES[program]: 1} if program in PENALTIES else {})


@pytest.mark.parametrize("program", ["llama-server", "ollama", "litellm", "vllm"])
def test_a_window_that_is_given_too_large(tmp_path, capsys, program):
    status, received = replay(program, "too long", tmp_path)
    assert status == 1 and len(received) <= 20
    assert "too long for the server" in capsys.readouterr().err


@pytest.mark.parametrize("program", ["ollama", "transformers", "litellm", "vllm"])
def test_a_model_that_the_server_does_not_have(tmp_path, capsys, program):
    status, _ = replay(program, "unknown model", tmp_path)
    assert status == 1 and "the model's name" in capsys.readouterr().err


def test_llama_cpp_answers_to_any_name_and_the_score_says_which_model_did(tmp_path):
    replay("llama-server", "unknown model", tmp_path)
    assert "[answered by model.gguf]" in saved_results(tmp_path)["results"][TASK]["alias"]
