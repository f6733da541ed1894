"""A key goes to the server that it is meant for, and nowhere else."""

import json

import pytest

from support.readers import KEY, TASK, ask, f1, right
from support.running import evaluate, run_command
from support.servers import QuietHandler, chat_body, free_port, recording_api, serving


class _KeepsHeaders(QuietHandler):
    def do_GET(self):
        self.reply(404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(str(self.headers))
        if self.server.moved_to:
            self.reply(307, b"{}", headers=[("Location", self.server.moved_to + self.path)])
        else:
            self.reply(200, json.dumps(chat_body(right(request))).encode())


def server_with_headers(moved_to=None):
    return serving(_KeepsHeaders, headers=[], moved_to=moved_to)


@pytest.mark.parametrize(
    "backend", ["local-chat-completions", "openai-chat-completions", "anthropic-chat"]
)
def test_a_key_in_the_model_args_beats_the_environments(monkeypatch, backend):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "key-of-the-environment")
    with server_with_headers() as server:
        ask(server, backend=backend, api_key=KEY)
    assert all(KEY in sent and "key-of-the" not in sent for sent in server.headers)


@pytest.mark.parametrize("backend", ["local-chat-completions", "anthropic-chat"])
def test_no_key_follows_a_redirect_to_another_origin(backend):
    with server_with_headers() as other, server_with_headers(other.url) as server:
        assert f1(ask(server, backend=backend, api_key=KEY)) == 1
    assert KEY in server.headers[0] and KEY not in "".join(other.headers)


def test_a_key_in_gen_kwargs_is_sent_but_neither_logged_nor_saved(tmp_path):
    with recording_api(right, [{"id": "/served"}]) as server:
        words = ["run", server.url, "--tasks", TASK, "--metadata", "data=sample"]
        done = run_command("seekqa", *words, "--gen_kwargs", f"api_key={KEY}", cwd=tmp_path)
    assert server.received[-1]["api_key"] == KEY
    saved = [path.read_text() for path in tmp_path.rglob("*.json*")]
    assert len(saved) == 2 and KEY not in "".join([done.stdout, done.stderr, *saved])


@pytest.mark.parametrize("source", ["model args", "environment"])
def test_the_litellm_backend_asks_the_address_that_it_records(monkeypatch, source):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or it would fetch that
    with server_with_headers() as server:
        args = {"model": "openai/served", "api_key": KEY}
        monkeypatch.setenv("OPENAI_API_BASE", f"{server.url}/v1")
        if source == "model args":
            args["base_url"] = f"{server.url}/v1"
            monkeypatch.setenv("OPENAI_API_BASE", f"http://127.0.0.1:{free_port()}/v1")
        results = evaluate(TASK, "litellm", model_args=args, apply_chat_template=True)
    assert f1(results) == 1 and all(KEY in sent for sent in server.headers)
    assert KEY not in str([results["samples"], results["configs"]])
