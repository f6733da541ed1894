"""Record what real servers answer to a few commands, and play that back in the quick tests.

To record again, as after a change to the prompts that these commands send, put the servers'
programs on PATH and run `PYTHONPATH=tests python -m support.recordings PROGRAM...`.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from seekqa.cli import main
from seekqa.records.hashing import short_hash

from .real_servers import OWN_CONTEXT, PROXY_KEY, SERVERS, vllm
from .records import long_data
from .running import SMOLLM2
from .servers import QuietHandler, free_port, serving

FOLDER = Path(__file__).parents[1] / "recordings"
TASK = "quac_instructed"
REPLY_LENGTH = 24
CONTEXTS = dict.fromkeys(SERVERS, 512) | {"transformers": OWN_CONTEXT}
# The flags that each command has besides the address. Every prompt is longer than 512 tokens.
COMMANDS = {
    "chat": [],
    "text": ["--apply_chat_template", "false"],
    "token ids": ["--apply_chat_template", "false", "--model_args", f"tokenizer={SMOLLM2}"],
    "too long": ["--model_args", "max_length=9000"],
    "unknown model": ["--model_args", "model=/no/such"],
}


def run_command(name, server, folder):
    """Run one of `COMMANDS`, save the run in `folder`, and return the exit status."""
    words = ["run", server.url, *COMMANDS[name], "--tasks", TASK, "--limit", "2"]
    words += ["--gen_kwargs", f"max_gen_toks={REPLY_LENGTH}", "--output_path", str(folder)]
    return main([*words, "--metadata", f"data={long_data(folder / 'data', 45)}"])


class _Handler(QuietHandler):
    """It answers from `server.responses`. With a `server.real` address, it first fills those."""

    def do_GET(self):
        self._answer(None)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(request)
        self._answer(request)

    def _answer(self, request):
        key = f"{self.command} {self.path}"
        if request is not None:
            asked = [request.get(field) for field in ("model", "messages", "prompt", "content")]
            key += f" {short_hash([asked, request.get('max_tokens')])}"
        if self.server.real:
            headers = {"Authorization": self.headers["Authorization"]}
            url = self.server.real + self.path
            real = requests.request(self.command, url, json=request, headers=headers, timeout=300)
            self.server.responses[key] = [real.status_code, real.text]
        if key not in self.server.responses:
            self.server.unrecorded.append(key)
        status, text = self.server.responses.get(key, [418, "This request was not recorded."])
        self.reply(status, text.encode())


def _server(responses, real=None):
    return serving(_Handler, responses=responses, real=real, received=[], unrecorded=[])


def replaying(program, command):
    """A server that answers as the real one did. `.unrecorded` lists what it could not answer."""
    return _server(json.loads((FOLDER / f"{program}.json").read_bytes())[command])


def record(program, folder):
    port = free_port()
    responses = {command: {} for command in COMMANDS}
    start = partial(vllm, is_remote=True) if program == "vllm" else SERVERS[program]
    with start(folder, CONTEXTS[program], port):
        for command in COMMANDS:
            output = folder / program / command
            output.mkdir(parents=True)
            os.environ["XDG_CACHE_HOME"] = str(output)  # so that no command finds kept replies
            with _server(responses[command], real=f"http://127.0.0.1:{port}") as proxy:
                print(program, command, "exits with", run_command(command, proxy, output))
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{program}.json").write_text(json.dumps(responses, indent=1) + "\n")


if __name__ == "__main__":
    os.environ["OPENAI_API_KEY"] = PROXY_KEY
    with TemporaryDirectory() as scratch:
        for name in sys.argv[1:]:
            record(name, Path(scratch))
