"""`seekqa run ADDRESS`."""

import shlex

import pytest

import seekqa
from seekqa import SeekqaError
from seekqa.cli import main
from seekqa.harness.server_flags import is_address, server_flags
from seekqa.harness.short_command import Flags
from support.readers import TASK, reader
from support.running import saved_results, signature
from support.servers import free_port, recording_api

ONE_MODEL = [{"id": "/served"}]


def chosen(address, *words):
    return server_flags(address, Flags.parsed(words))


@pytest.mark.parametrize("scheme", ["", "http://"])
@pytest.mark.parametrize(
    "ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/models", "/api/chat"]
)
def test_every_spelling_finds_the_route_and_the_model(scheme, ending):
    with recording_api(models=ONE_MODEL) as server:
        address = f"{scheme}127.0.0.1:{server.server_port}{ending}"
        flags = chosen(address)
    assert is_address(address)
    assert (flags.model, flags.apply_chat_template) == ("local-chat-completions", True)
    assert flags.model_args == {"model": "/served", "base_url": f"{server.url}/v1/chat/completions"}


@pytest.mark.parametrize("cause", ["route", "flag", "no template"])
def test_a_base_model_gets_the_completions_route(cause):
    refusal = 400, {"error": "You must provide a chat template."}
    with recording_api(
        lambda body: refusal if cause == "no template" else "x", ONE_MODEL
    ) as server:
        words = ["--apply_chat_template", "false"] if cause == "flag" else []
        flags = chosen(server.url + ("/v1/completions" if cause == "route" else ""), *words)
    assert (flags.model, flags.apply_chat_template) == ("local-completions", False)
    assert flags.model_args["base_url"] == f"{server.url}/v1/completions"


def test_several_models_are_listed():
    with recording_api(models=[{"id": "one"}, {"id": "two"}]) as server:
        with pytest.raises(SeekqaError, match=r"2 models: one, two.*--model_args model=NAME"):
            chosen(server.url)
        assert chosen(server.url, "--model_args", "model=two").model_args["model"] == "two"


def test_an_address_at_which_nothing_listens():
    with pytest.raises(SeekqaError, match=r"does not answer.*Check the address"):
        chosen(f"127.0.0.1:{free_port()}")


def test_the_printed_command_gives_the_same_run(tmp_path, capsys):
    with recording_api(reader(), ONE_MODEL) as server:
        words = ["run", server.url, "--tasks", TASK, "--metadata", "data=sample"]
        assert main([*words, "--output_path", str(tmp_path / "short")]) == 0
        printed = shlex.split(capsys.readouterr().out.splitlines()[0])
        assert main([*printed[1:-1], str(tmp_path / "long")]) == 0
    short, long = (signature(saved_results(tmp_path / name), TASK) for name in ("short", "long"))
    assert short == long and seekqa.questions(tmp_path / "short").f1.min() == 1
