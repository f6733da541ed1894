"""On a model that cannot share prefixes, `auto` still gives the replies of `hf` at size 1."""

import peft
import pytest
from accelerate import dispatch_model
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from seekqa.adapter.instances import to_instance
from seekqa.fast.model import FastHFLM
from seekqa.records.request import Request
from support.models import T5, tiny
from support.running import DISTILGPT2

STORY = "The red fox ran to the old mill and the red fox ran home. "
PROMPTS = [f"{STORY * (number % 4)}Then {'a ' * number}b" for number in range(8)]
LATENT = {"kv_lora_rank": 4, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 16}
LATENT |= {"v_head_dim": 16, "first_k_dense_replace": 2}
LLAMA_4 = {
    "head_dim": 16,
    "intermediate_size_mlp": 32,
    "num_local_experts": 2,
    "no_rope_layers": [1, 0],
}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [9.0] * 8}


def prompt_tuned():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4)
    return peft.get_peft_model(tiny("llama"), config)


def tensor_parallel():
    model = tiny("llama")
    model._tp_size = 2
    return model


def late_change():
    """No config names this habit, and it begins only beyond any short trial."""
    model = tiny("bloom")
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, output: -output if inputs[0].shape[1] > 40 else output
    )
    return model


ONE_ROW = {
    "(chunked_attention)": lambda: tiny("llama4_text", attention_chunk_size=16, **LLAMA_4),
    "place in the batch": lambda: tiny(
        "llama4_text", floor_scale=24, layer_types=["full_attention"] * 2, **LLAMA_4
    ),
    "(longrope)": lambda: tiny(
        "phi3", rope_parameters=LONGROPE, original_max_position_embeddings=32, pad_token_id=0
    ),
    "(dynamic)": lambda: tiny("llama", rope_parameters={"rope_type": "dynamic", "factor": 2.0}),
    "attention that padding would change": lambda: tiny("deepseek_v32", index_topk=16, **LATENT),
    "a generation step": lambda: tiny("phi3", original_max_position_embeddings=32, pad_token_id=0),
    "an adapter": prompt_tuned,
    "tensor parallelism": tensor_parallel,
    "change with padding": late_change,
}
PADDED = {
    "cannot be replaced|fails on rows packed": lambda: tiny("bloom"),
    "a cap": lambda: tiny("gemma2", head_dim=16, attn_implementation="eager"),
    "recurrent": lambda: tiny("mamba"),
    "encoder-decoder": lambda: tiny("t5", AutoModelForSeq2SeqLM, **T5),
    "latent cache": lambda: tiny("deepseek_v3", **LATENT),
}


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(DISTILGPT2)


def generate(backend, is_settled=None):
    """The replies, and the most rows in a batch."""
    options = {"until": [], "max_gen_toks": 12}
    options |= {} if backend.backend == "causal" else {"max_length": 13}  # as the tasks send it
    requests = [to_instance(Request(prompt, options, is_settled=is_settled)) for prompt in PROMPTS]
    rows, stock = [], backend.tok_batch_encode
    backend.tok_batch_encode = lambda texts, **options: (
        rows.append(len(texts)) or stock(texts, **options)
    )
    return backend.generate_until(requests), max(rows)


@pytest.mark.parametrize("reason", ONE_ROW)
def test_a_model_whose_result_depends_on_its_batch_goes_row_by_row(tokenizer, logged, reason):
    model = ONE_ROW[reason]()
    options = {"tokenizer": tokenizer, "max_length": 128}
    expected = generate(HFLM(model, **options))
    assert generate(FastHFLM(model, **options)) == expected and len(set(expected[0])) > 2
    [message] = logged.having("one row at a time")
    assert reason in message


def test_a_size_that_the_user_gives_holds_with_a_warning(tokenizer, logged):
    replies, rows = generate(FastHFLM(late_change(), tokenizer=tokenizer, batch_size=8))
    assert rows == 8 and replies != generate(HFLM(late_change(), tokenizer=tokenizer))[0]
    assert logged.having("At --batch_size 8, replies may differ")


@pytest.mark.parametrize("reason", PADDED)
def test_where_padding_changes_nothing_it_batches_and_stops_early(tokenizer, logged, reason):
    model = PADDED[reason]()
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    whole, _ = generate(HFLM(model, tokenizer=tokenizer))
    fast = FastHFLM(model, tokenizer=tokenizer)
    assert generate(fast) == (whole, 8) and fast._batch_limit.tokens > 32_768
    short, _ = generate(fast, lambda reply: len(reply) > 3)
    assert short != whole and all(b.startswith(a) for a, b in zip(short, whole, strict=True))
    [message] = logged.having("hf-fast")
    assert any(words in message for words in reason.split("|"))


def test_a_reply_length_that_hf_takes_from_the_longest_prompt(tokenizer):
    model = tiny("t5", AutoModelForSeq2SeqLM, **T5)
    requests = [
        Instance("generate_until", {}, (prompt, {"max_gen_toks": 2}), 0) for prompt in PROMPTS[:3]
    ]
    stock, fast = (
        backend(model, tokenizer=tokenizer).generate_until(requests) for backend in (HFLM, FastHFLM)
    )
    assert fast == stock and len(set(map(len, stock))) > 1


def test_a_model_that_is_split_over_devices(tmp_path, tokenizer, logged):
    expected, _ = generate(HFLM(tiny("llama"), tokenizer=tokenizer))
    places = dict.fromkeys(
        ["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu"
    )
    model = dispatch_model(tiny("llama"), places | {"model.layers.1": "disk"}, offload_dir=tmp_path)
    assert generate(FastHFLM(model, tokenizer=tokenizer))[0] == expected
    assert logged.having("split over devices")
