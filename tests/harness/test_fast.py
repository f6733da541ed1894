import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from seekqa.harness.fast import FastHFLM
from seekqa.harness.lookup_decoding import draft
from support.running import DISTILGPT2, SMOLLM2, TASKS, evaluate, scores

TINY = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 50257,
    "max_position_embeddings": 128,
    "initializer_range": 0.3,
}
STORY = "The red fox ran to the old mill and the red fox ran home. "
PROMPTS = [STORY + "Then", STORY * 2 + "The red fox", "Other", STORY + "Then", STORY + "Then it"]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(DISTILGPT2)


@pytest.fixture(scope="module")
def gpt2():
    return AutoModelForCausalLM.from_pretrained(DISTILGPT2)


def tiny(kind, auto_class=AutoModelForCausalLM, **options):
    torch.manual_seed(0)
    return auto_class.from_config(AutoConfig.for_model(kind, **TINY | options))


def generate(backend, prompts=PROMPTS, task="another_task", **options):
    """The replies, and how many tokens each forward pass was given."""
    options = {"until": [], "max_gen_toks": 12} | options
    requests = [Instance("generate_until", {}, (p, options), 0, (task, 0, 1)) for p in prompts]
    fed = []
    embeddings = backend.model.get_input_embeddings()
    hook = embeddings.register_forward_hook(lambda _, inputs, __: fed.append(inputs[0].numel()))
    torch.manual_seed(0)
    try:
        return backend.generate_until(requests), fed
    finally:
        hook.remove()


def both(model, tokenizer, **arguments):
    return [backend(model, tokenizer=tokenizer, **arguments) for backend in (HFLM, FastHFLM)]


@pytest.mark.parametrize("name", [DISTILGPT2, SMOLLM2])
def test_answers_equal_hfs_on_every_task(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    stock, fast = (
        evaluate(
            ",".join(TASKS), backend, {"pretrained": name}, limit=2, gen_kwargs="max_gen_toks=20"
        )
        for backend in both(model, name)
    )
    for task, info in TASKS.items():
        assert scores(fast, task) == scores(stock, task)
        for ours, theirs in zip(fast["samples"][task], stock["samples"][task], strict=True):
            [short], [long] = ours["filtered_resps"], theirs["filtered_resps"]
            assert info.answer_of(short) == info.answer_of(long)


@pytest.mark.parametrize("kind", ["gpt_neox", "qwen2", "opt", "bloom"])
def test_whole_replies_are_equal_on_other_architectures(tokenizer, logged, kind):
    (expected, stock_fed), (replies, fed) = map(generate, both(tiny(kind), tokenizer))
    assert replies == expected
    assert fed != stock_fed
    assert not logged.having("behaves as hf")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"until": ["mill"]},
        {"max_gen_toks": 1},
        {"repetition_penalty": 1.3},
        {"no_repeat_ngram_size": 3},
    ],
)
def test_stops_limits_and_penalties_apply_inside_a_draft(gpt2, tokenizer, options):
    stock, fast = both(gpt2, tokenizer)
    prompts = [*PROMPTS, STORY * 3 + "The red fox ran"]
    assert generate(fast, prompts, **options)[0] == generate(stock, prompts, **options)[0]


def test_a_prompt_that_fills_the_window(gpt2, tokenizer):
    stock, fast = both(gpt2, tokenizer)
    assert generate(fast, [STORY * 80])[0] == generate(stock, [STORY * 80])[0]


def test_a_shared_prefix_is_read_once_whatever_the_order(gpt2, tokenizer):
    prompts = [STORY * 4 + "A", "Something else", STORY * 4 + "B and more"]
    _, fed = generate(FastHFLM(gpt2, tokenizer=tokenizer), prompts, max_gen_toks=1)
    assert fed == [2, len(tokenizer.encode(prompts[0])), 3]


def test_a_short_shared_prefix_is_read_again(gpt2, tokenizer):
    prompts = ["The red fox ran far", "The red hen sat on a wall all day long"]
    _, fed = generate(FastHFLM(gpt2, tokenizer=tokenizer), prompts, max_gen_toks=1)
    assert fed == [5, 10]


def test_copied_text_takes_few_passes(gpt2, tokenizer):
    [reply], fed = generate(FastHFLM(gpt2, tokenizer=tokenizer), [STORY * 4 + "The red fox"])
    assert reply.startswith(" ran to the old mill and the red fox ran home")
    assert len(fed) == 1


def test_only_the_packs_tasks_stop_after_the_answers_line(gpt2, tokenizer):
    prompts = [(STORY.strip() + "\n") * 6 + "The red fox ran to the old mill and the red fox"]
    fast = FastHFLM(gpt2, tokenizer=tokenizer)
    assert generate(fast, prompts, "qaspercut")[0] == [" ran home.\n"]
    assert generate(fast, prompts)[0][0].startswith(" ran home.\nThe red")
    assert generate(fast, prompts, "qaspercut", until=["home.\nThe"])[0] == [" ran "]
    thinking = FastHFLM(gpt2, tokenizer=tokenizer, think_end_token="</think>")
    assert generate(thinking, prompts, "qaspercut")[0][0].startswith("ran home.\nThe red")


DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
T5 = {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "decoder_start_token_id": 0}


@pytest.mark.parametrize(
    ("model", "arguments", "options", "reason"),
    [
        (lambda: tiny("llama"), {}, {"do_sample": True, "temperature": 1.0}, "sampling"),
        (lambda: tiny("llama"), {}, {"num_beams": 2}, "another decoding method"),
        (lambda: tiny("llama"), {"batch_size": 2}, {}, "batches"),
        (lambda: tiny("llama", rope_parameters=DYNAMIC_ROPE), {}, {}, "position encodings"),
        (lambda: tiny("mistral", sliding_window=8), {}, {}, "sliding-window"),
        (lambda: tiny("mamba"), {}, {}, "recurrent"),
        (lambda: tiny("rwkv"), {}, {}, "recurrent"),
        (lambda: tiny("t5", AutoModelForSeq2SeqLM, **T5), {}, {}, "encoder-decoder"),
    ],
)
def test_behaves_as_hf_where_unsafe_and_says_so_once(
    tokenizer, logged, model, arguments, options, reason
):
    stock, fast = both(model(), tokenizer, **arguments)
    # Sampled replies depend on the order of prompts, so this also holds that order to hf's.
    assert generate(fast, **options) == generate(stock, **options)
    [message] = logged.having("behaves as hf")
    assert reason in message


def test_draft_follows_the_longest_and_then_the_latest_match():
    assert draft([0, 1, 2, 3, 7, 9, 1, 2, 3, 8, 0, 1, 2, 3], limit=2) == [7, 9]
    assert draft([1, 2, 3, 7, 1, 2, 3, 8, 1, 2, 3], limit=1) == [8]
    assert draft([2, 3, 7, 1, 2, 3], limit=5) == []
