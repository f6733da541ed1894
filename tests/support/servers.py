"""Servers on loopback."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", length=None, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(handler, **state):
    with _Server(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _RecordingAPI(QuietHandler):
    def do_GET(self):
        pages = self.server.pages | {
            "/v1/models": self.server.models and {"data": self.server.models}
        }
        if page := pages.get(self.path):
            self.reply(200, json.dumps(page).encode())
        else:
            self.reply(404)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(request)
        text = self.server.answer(request)
        if isinstance(text, HTTPStatus):
            return self.reply(text, b'{"error": "refused"}')
        if isinstance(text, dict | tuple):  # a whole body, or a status and a body
            status, body, *headers = text if isinstance(text, tuple) else (200, text)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            return self.reply(status, body, headers=headers)
        choice = {"index": 0, "text": text, "message": {"content": text}}
        self.reply(200, json.dumps({"choices": [choice], "content": [{"text": text}]}).encode())


def chat_body(text, reason="stop", prompt_tokens=None, **message):
    choice = {"index": 0, "message": {"content": text, **message}, "finish_reason": reason}
    return {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 7}}


def recording_api(answer=lambda request: " granite", models=(), pages=None):
    """A server of the OpenAI and Anthropic APIs that keeps every request in `.received`."""
    return serving(_RecordingAPI, received=[], answer=answer, models=models, pages=pages or {})
