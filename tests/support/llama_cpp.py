"""A real inference server: llama.cpp, with a Llama-architecture model from the Hub."""

import json
import os
import subprocess
from contextlib import contextmanager

import gguf
import requests
from transformers import AutoModelForCausalLM, AutoTokenizer

from .servers import wait_until


def write_gguf(name, path):
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokenizer, config = AutoTokenizer.from_pretrained(name), model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    ids = range(config.vocab_size)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    special, kinds = tokenizer.added_tokens_decoder, gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    writer.add_token_types([kinds.CONTROL if i in special else kinds.NORMAL for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if "q_proj" in key or "k_proj" in key:  # llama.cpp interleaves each head's rotary halves
            halves = weight.reshape(-1, 2, config.head_dim // 2, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(key, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(model, port, context=8192, slots=2):
    options = (
        f"--host 127.0.0.1 --port {port} -c {context} -np {slots} -t 2 -ctk f32 -ctv f32 -fa off"
    )
    with subprocess.Popen(
        ["llama-server", "-m", str(model), *options.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:

        def is_ready():
            assert server.poll() is None, "llama-server exited"
            try:
                return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok
            except requests.ConnectionError:
                return False

        try:
            wait_until(is_ready)
            yield server
        finally:
            server.kill()


@contextmanager
def ollama_server(model, port, context):
    """It serves the model as "smol"."""
    own = {"HOME": str(model.parent), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    options = {"env": os.environ | own, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    template = "<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n"
    (recipe := model.parent / "Modelfile").write_text(
        f'FROM {model}\nTEMPLATE """{template}"""\nPARAMETER stop <|im_end|>\n'
        f"PARAMETER num_ctx {context}\nPARAMETER num_thread 1\n"
    )
    with subprocess.Popen(["ollama", "serve"], **options) as server:
        try:
            wait_until(lambda: not subprocess.run(["ollama", "list"], **options).returncode)
            subprocess.run(["ollama", "create", "smol", "-f", recipe], check=True, **options)
            yield server
        finally:
            server.terminate()
