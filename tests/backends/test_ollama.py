"""What Ollama is sent, since it would ignore much of what OpenAI's API has."""

import pytest

from seekqa import SeekqaError
from support.readers import TASK, ask, f1, reader, right
from support.running import fields
from support.servers import recording_api


def ollama(name):
    def answer(request):
        return {"done": True, "done_reason": "stop", "message": {"content": right(request)}}

    loaded = {"/api/ps": {"models": [{"name": name, "context_length": 4096}]}}
    return recording_api(answer, [{"id": name, "owned_by": name.split("/")[-2]}], loaded)


@pytest.mark.parametrize("backend", ["local-chat-completions", "openai-chat-completions"])
@pytest.mark.parametrize("name", ["hf.co/org/qwen3.5:latest", "someone/qwen3.5:latest"])
def test_its_own_route_gets_every_setting_that_is_signed(monkeypatch, name, backend):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with ollama(name) as server:
        results = ask(server, backend=backend, model=name, enable_thinking=False)
    sent = server.received[-1]
    assert f1(results) == 1 and (sent["think"], sent["truncate"]) == (False, False)
    expected = {"num_predict": 100, "temperature": 0, "repeat_penalty": 1, "stop": ["\nQuestion:"]}
    assert sent["options"].items() >= expected.items()


def test_a_template_argument_that_it_would_ignore_stops_the_run():
    with ollama("someone/m") as server, pytest.raises(SeekqaError, match="would ignore style"):
        ask(server, model="someone/m", chat_template_args={"style": "brief"})


def test_behind_a_proxy_its_penalty_is_signed_as_forced():
    with recording_api(reader(), [{"id": "/served", "owned_by": "library"}]) as server:
        results = ask(server, enable_thinking=False)
    assert server.received[-1]["reasoning_effort"] == "none"
    assert fields(results, TASK)["forced"].startswith("repeat_penalty")
