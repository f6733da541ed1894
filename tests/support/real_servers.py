"""Real inference servers, each serving SmolLM2 in float32 with a given context size.

Each function takes a folder for its files, a context size and a port. Its program must be on PATH.
"""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import requests
from huggingface_hub import snapshot_download

from .gguf_file import write_gguf
from .running import SMOLLM2
from .servers import free_port, wait_until

OWN_CONTEXT = 8192  # as in the model's config
PROXY_KEY = "sk-key-of-the-proxy"
_SECONDS_TO_START = 400

# Ollama cannot run the model's own template, so this is the same in Go's language.
_MODELFILE = '''FROM {file}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
SYSTEM """You are a helpful AI assistant named SmolLM, trained by Hugging Face"""
PARAMETER stop <|im_end|>
PARAMETER num_ctx {context}
PARAMETER num_thread {threads}
'''


def _threads():
    return os.environ.get("OMP_NUM_THREADS", "2")


def _gguf_in(folder):
    file = folder / "model.gguf"
    if not file.exists():
        write_gguf(SMOLLM2, file)
    return file


@contextmanager
def _running(command, folder, ready_url, **environment):
    """Start a server, wait until `ready_url` answers, and end it with its workers afterwards."""
    log = folder / f"{command[0]}.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as server,
    ):

        def is_ready():
            assert server.poll() is None, log.read_text()[-2000:]
            with suppress(requests.RequestException):
                return requests.get(ready_url, timeout=5).ok
            return False

        try:
            wait_until(is_ready, _SECONDS_TO_START)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def llama_cpp(folder, context, port, slots=1):
    command = ["llama-server", "-m", _gguf_in(folder).name, "--host", "127.0.0.1", "--port", port]
    command += ["-c", context * slots, "-np", slots, "-t", _threads()]
    command += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    return _running(command, folder, f"http://127.0.0.1:{port}/health")


@contextmanager
def ollama(folder, context, port):
    own = {"HOME": str(folder), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    recipe = folder / "Modelfile"
    recipe.write_text(_MODELFILE.format(file=_gguf_in(folder), context=context, threads=_threads()))
    with _running(["ollama", "serve"], folder, f"http://127.0.0.1:{port}", **own) as server:
        create = ["ollama", "create", "someone/smol", "-f", recipe]
        subprocess.run(create, check=True, env=os.environ | own, capture_output=True)
        yield server


def _copy_with_context(folder, context):
    copy = folder / f"smol-{context}"
    shutil.copytree(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.*"]), copy)
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"max_position_embeddings": context}))
    return copy


def transformers_serve(folder, context, port):
    """It has no option for the context size, so a copy of the model gets that in its config."""
    model = SMOLLM2 if context == OWN_CONTEXT else _copy_with_context(folder, context)
    command = ["transformers", "serve", model, "--host", "127.0.0.1", "--port", port]
    command += ["--dtype", "float32", "--device", "cpu"]
    return _running(command, folder, f"http://127.0.0.1:{port}/health")


@contextmanager
def litellm(folder, context, port):
    """The proxy, in front of llama.cpp. It takes `PROXY_KEY`."""
    inner_port = free_port()
    behind = {"model": "openai/smol", "api_base": f"http://127.0.0.1:{inner_port}/v1"}
    model = {"model_name": "smol", "litellm_params": behind | {"api_key": "none"}}
    config = folder / "litellm.yaml"
    config.write_text(json.dumps({"model_list": [model]}))
    command = ["litellm", "--config", config, "--host", "127.0.0.1", "--port", port]
    own = {"LITELLM_MASTER_KEY": PROXY_KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with (
        llama_cpp(folder, context, inner_port),
        _running(command, folder, f"http://127.0.0.1:{port}/health/liveliness", **own) as server,
    ):
        yield server


def vllm(folder, context, port, is_remote=False):
    """Its CPU build. With `is_remote`, it loads a folder that its client cannot find."""
    model = f"./{_copy_with_context(folder, context).name}" if is_remote else SMOLLM2
    command = ["vllm", "serve", model, "--served-model-name", "smol", "--dtype", "float32"]
    command += ["--max-model-len", context, "--enforce-eager", "--host", "127.0.0.1"]
    command += ["--port", port]
    own = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "VLLM_CPU_KVCACHE_SPACE": "1"}
    own |= {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    return _running(command, folder, f"http://127.0.0.1:{port}/health", **own)


# Each server by the name of its program.
SERVERS = {
    "llama-server": llama_cpp,
    "ollama": ollama,
    "transformers": transformers_serve,
    "litellm": litellm,
    "vllm": vllm,
}
