from copy import deepcopy

import peft
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.models.huggingface import HFLM
from transformers import AutoModelForCausalLM, AutoTokenizer

from seekqa import line_has_ended
from seekqa.adapter.instances import request_behind, to_instance
from seekqa.fast import decoder, reading
from seekqa.fast.costs import ACCELERATOR, CPU
from seekqa.fast.drafts import as_characters, draft
from seekqa.fast.lanes import Row, fill_lanes, stacks_of
from seekqa.fast.memory import BatchLimit
from seekqa.fast.model import FastHFLM
from seekqa.fast.stack import Stack
from seekqa.records.request import Request
from support.models import tiny
from support.running import (
    DISTILGPT2,
    LAX,
    TASKS,
    Scripted,
    evaluate,
    load_task,
    scores,
    write_variant,
)

STORY = "The red fox ran to the old mill and the red fox ran home. "
PROMPTS = [STORY + "Then", STORY * 2 + "The red fox", "Other", STORY + "Then", STORY + "Then it"]
LINES = (STORY.strip() + "\n") * 6 + "The red fox ran to the old mill and the red fox"
SIZES = pytest.mark.parametrize("size", [1, 3, "auto"])


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(DISTILGPT2)


@pytest.fixture(scope="module")
def gpt2():
    return AutoModelForCausalLM.from_pretrained(DISTILGPT2)


def requests_for(prompts, is_settled=None, **options):
    options = {"until": [], "max_gen_toks": 12} | options
    if is_settled is None:  # as any other task's
        return [Instance("generate_until", {}, (prompt, options), 0) for prompt in prompts]
    return [to_instance(Request(prompt, options, is_settled=is_settled)) for prompt in prompts]


def counting(backend, work):
    """The work's result, and how many tokens each forward pass was given."""
    fed = []
    embeddings = backend.model.get_decoder().get_input_embeddings()
    hook = embeddings.register_forward_hook(lambda _, inputs, __: fed.append(inputs[0].numel()))
    torch.manual_seed(0)
    try:
        return work(), fed
    finally:
        hook.remove()


def generate(backend, prompts=PROMPTS, **options):
    return counting(backend, lambda: backend.generate_until(requests_for(prompts, **options)))


def both(model, tokenizer, size=1, **arguments):
    stock = HFLM(model, tokenizer=tokenizer, **arguments)
    return stock, FastHFLM(model, tokenizer=tokenizer, batch_size=size, **arguments)


@pytest.mark.slow
def test_answers_equal_hfs_on_every_task(gpt2, tokenizer):
    stock, fast = (
        evaluate(",".join(TASKS), backend, limit=2, gen_kwargs="max_gen_toks=12")
        for backend in both(gpt2, tokenizer, "auto")
    )
    answers = []
    for task in TASKS:
        assert scores(fast, task) == scores(stock, task)
        answer_of = load_task(task).scoring.answer
        ours, theirs = (
            [answer_of(row["resps"][0][0]) for row in run["samples"][task]] for run in (fast, stock)
        )
        assert ours == theirs
        answers += ours
    assert len(set(answers)) > 8 and scores(stock, "quac_all_turns")["f1"] > 0


def lora():
    config = peft.LoraConfig(
        target_modules=["q_proj", "v_proj"], init_lora_weights=False, task_type="CAUSAL_LM"
    )
    return peft.get_peft_model(tiny("llama"), config)


SHARING = {
    "llama": lambda: tiny("llama", num_key_value_heads=1),
    "gpt_neox": lambda: tiny("gpt_neox"),
    "qwen2": lambda: tiny("qwen2"),
    "opt": lambda: tiny("opt"),
    "sliding window": lambda: tiny("mistral", sliding_window=8),
    "some layers slide": lambda: tiny(
        "gemma3_text",
        sliding_window=8,
        head_dim=16,
        layer_types=["sliding_attention", "full_attention"],
    ),
    "lora": lora,
}


@SIZES
@pytest.mark.parametrize("kind", SHARING)
def test_whole_replies_are_equal_with_fewer_tokens_fed(tokenizer, logged, kind, size):
    stock, fast = both(SHARING[kind](), tokenizer, size)
    (expected, stock_fed), (replies, fed) = generate(stock), generate(fast)
    assert replies == expected and len(set(replies)) > 2
    assert sum(generate(fast, max_gen_toks=1)[1]) <= 38 < sum(generate(stock, max_gen_toks=1)[1])
    assert len(fed) <= len(stock_fed)
    assert not logged.having("hf-fast")


@pytest.fixture(scope="module")
def forgetful(tokenizer):
    return both(tiny("mistral", sliding_window=6), tokenizer, "auto")


@settings(max_examples=25)
@given(
    st.lists(
        st.lists(st.sampled_from(["a!" * 6, "b?" * 2, "#"]), min_size=1, max_size=4).map("".join),
        min_size=1,
        max_size=7,
    ),
    st.integers(1, 200),
    st.integers(1, 20),
)
def test_any_tree_of_prompts_in_any_budget(forgetful, prompts, budget, read_tokens):
    stock, fast = forgetful
    fast._batch_limit = BatchLimit(budget)
    fast._decoder._costs = CPU._replace(read_tokens=read_tokens, attend_tokens=7)
    assert generate(fast, prompts, max_gen_toks=5)[0] == generate(stock, prompts, max_gen_toks=5)[0]


def test_a_lane_that_ends_first_leaves_its_place_to_another(tokenizer):
    stock, fast = both(tiny("llama"), tokenizer, "auto")
    prompts = {f"First {STORY * 4} and so on and on and on": 2, f"Second {STORY * 4}": 8}
    requests = [requests_for([text], max_gen_toks=length)[0] for text, length in prompts.items()]
    assert fast.generate_until(requests) == stock.generate_until(requests)


@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_shares_prefixes_too(tokenizer, logged, autocast):
    model = AutoModelForCausalLM.from_pretrained(
        DISTILGPT2, dtype=torch.float32 if autocast else torch.bfloat16
    )
    arguments = {"mixed_precision_dtype": "bfloat16"} if autocast else {}
    fast = FastHFLM(model, tokenizer=tokenizer, batch_size="auto", **arguments)
    prompts = [STORY * 3 + "The red fox ran", STORY * 3 + "The red fox ran to the"]
    assert generate(fast, prompts, max_gen_toks=2)[0] == [" to the", " old mill"]
    assert not logged.having("hf-fast")


@pytest.mark.parametrize(
    "options",
    [
        {"until": ["mill"]},
        {"max_gen_toks": 1},
        {"max_length": 60},
        {"repetition_penalty": 1.3, "no_repeat_ngram_size": 3, "min_new_tokens": 3},
    ],
)
def test_stops_limits_and_penalties_apply_inside_a_draft(gpt2, tokenizer, options):
    stock, fast = both(gpt2, tokenizer, "auto")
    prompts = [STORY * 3 + "The red fox ran", STORY * 3 + "The red hen"]
    assert generate(fast, prompts, **options)[0] == generate(stock, prompts, **options)[0]


def test_a_prompt_that_overfills_the_window(tokenizer):
    stock, fast = both(tiny("gpt2"), tokenizer)
    assert generate(fast, [STORY * 20])[0] == generate(stock, [STORY * 20])[0]


@SIZES
def test_each_distinct_prefix_is_read_once_and_no_padding(tokenizer, size):
    prompts = [STORY * 4 + "A", "Something else", STORY * 4 + "B and more"]
    _, fed = generate(
        FastHFLM(tiny("llama"), tokenizer=tokenizer, batch_size=size), prompts, max_gen_toks=1
    )
    assert sum(fed) == 2 + len(tokenizer.encode(prompts[0])) + 3


def test_a_dialogue_is_not_read_again_in_each_wave(tokenizer):
    fast = FastHFLM(
        tiny("llama", max_position_embeddings=512), tokenizer=tokenizer, batch_size="auto"
    )
    results, fed = counting(
        fast, lambda: evaluate("quac_own_history", fast, LAX, gen_kwargs="max_gen_toks=1")
    )
    last = {
        row["doc"]["dialogue_id"]: row["arguments"][0][0]
        for row in results["samples"]["quac_own_history"]
    }
    assert sum(fed) <= sum(len(tokenizer.encode(prompt)) for prompt in last.values())
    assert fast._decoder.prefixes.conversation_tokens() == 0


def test_copied_text_takes_few_passes(gpt2, tokenizer):
    [reply], fed = generate(FastHFLM(gpt2, tokenizer=tokenizer), [STORY * 4 + "The red fox"])
    assert reply.startswith(" ran to the old mill and the red fox ran home")
    assert len(fed) == 2


def test_a_row_stops_when_its_task_says_that_it_is_settled(gpt2, tokenizer):
    fast = FastHFLM(gpt2, tokenizer=tokenizer)
    settled = {"is_settled": line_has_ended}
    assert generate(fast, [LINES], **settled)[0] == [" ran home.\n"]
    assert generate(fast, [LINES])[0][0].startswith(" ran home.\nThe red")
    assert generate(fast, [LINES], until=["home.\nThe"], **settled)[0] == [" ran "]
    for token in ("home", tokenizer.encode(" home")[0]):
        stock, thinking = both(gpt2, tokenizer, think_end_token=token)
        assert generate(thinking, [LINES], **settled)[0] == generate(stock, [LINES])[0]


def test_a_finished_row_is_fed_no_more(tokenizer):
    fast = FastHFLM(tiny("llama"), tokenizer=tokenizer, batch_size=2)
    requests = requests_for(["One"], max_gen_toks=4) + requests_for(["Two"], lambda reply: True)
    assert counting(fast, lambda: fast.generate_until(requests))[1] == [2, 1, 1, 1]


@pytest.mark.parametrize(
    ("change", "stops_early"),
    [
        ("doc_to_text: '{{question}}'", True),
        ("filter_list: [{name: f, filter: [{function: take_first}]}]", False),
        ("process_results: !function own.plain\nmetric_list: [{metric: m}]", False),
        ("process_results: !function own.declared\nmetric_list: [{metric: m}]", True),
    ],
)
def test_a_variant_stops_early_only_if_its_scorer_allows(tmp_path, change, stops_early):
    (tmp_path / "own.py").write_text(
        "import seekqa\ndef plain(doc, replies): return {'m': 0}\n"
        "@seekqa.scorer(is_settled=seekqa.line_has_ended)\n"
        "def declared(doc, replies): return {'m': 0}"
    )
    model = Scripted()
    evaluate("mine", model, write_variant(tmp_path, "quac", change), limit=1)
    assert bool(request_behind(model.requests[0]).is_settled) == stops_early


@pytest.mark.parametrize("options", [{"do_sample": True, "temperature": 1.0}, {"num_beams": 2}])
def test_behaves_as_hf_when_not_greedy_and_says_so_once(tokenizer, logged, options):
    stock, fast = both(tiny("llama"), tokenizer, "auto")
    # Sampled replies depend on the order of prompts, so this also holds that order to hf's.
    assert generate(fast, **options) == generate(stock, **options)
    assert len(logged.having("behaves as hf")) == 1


@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_running_out_of_memory_shrinks_the_batch_and_loses_nothing(tokenizer, logged, kind):
    stock, fast = both(tiny(kind), tokenizer, "auto")
    prompts = [f"{word} {STORY}" for word in ("One", "Two", "Three", "Four", "Five", "Six")]
    expected, limit = generate(stock, prompts)[0], 40

    def allocate(_, inputs):
        if inputs[0].numel() > limit:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    fast.model.get_input_embeddings().register_forward_pre_hook(allocate)
    assert generate(fast, prompts)[0] == expected
    assert logged.having("ran out of memory")
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        generate(fast, prompts)
    assert fast.model.config._attn_implementation in ("sdpa", "eager")


def test_the_cache_stays_within_its_budget_of_tokens(tokenizer, monkeypatch):
    sizes, stock = [], decoder.stacks_of

    def recording(lanes, costs):
        stacks = stock(lanes, costs)
        sizes.append(sum(len(stack) * stack[0].size for stack in stacks))
        return stacks

    monkeypatch.setattr(decoder, "stacks_of", recording)
    fast = FastHFLM(tiny("llama"), tokenizer=tokenizer, batch_size="auto", max_batch_tokens=150)
    generate(fast, [f"{number} {STORY * (1 + number % 3)}" for number in range(12)])
    assert 1 < len(sizes) < 12 and max(sizes) <= 150


def test_the_budget_also_holds_with_mixed_reply_lengths():
    rows = [Row([*range(300), number], 1000 if number == 5 else 10, bool) for number in range(40)]
    for costs in (CPU, ACCELERATOR):
        stacks = [
            Stack(lanes)
            for lanes in stacks_of(fill_lanes(rows, 3000, costs, lambda _: False), costs)
        ]
        assert 1300 < sum(len(stack.lanes) * stack.size for stack in stacks) <= 3000


def test_the_budget_grows_back_ever_more_slowly():
    budget, waits = BatchLimit(1000), []
    for _ in range(3):
        budget.shrink(1000)
        assert budget.tokens == 500
        waits.append(
            next(n for n in range(1, 99) if budget.note_success() or budget.tokens == 1000)
        )
    assert waits == [2, 4, 8]


def test_a_prompt_that_shares_nothing_is_read_without_a_mask(tokenizer, monkeypatch):
    fast, masks = FastHFLM(tiny("llama", max_position_embeddings=2048), tokenizer=tokenizer), []
    stock = reading.scaled_dot_product_attention

    def recording(query, keys, values, mask, **options):
        masks.append(mask)
        return stock(query, keys, values, mask, **options)

    monkeypatch.setattr(reading, "scaled_dot_product_attention", recording)
    generate(fast, [f"Title: {number} {STORY * 80}" for number in range(3)], max_gen_toks=1)
    assert masks == [None] * 6


def test_use_cache_keeps_each_reply_as_it_is_finished(tmp_path, tokenizer):
    stock, fast = both(tiny("llama"), tokenizer, "auto")
    cached, calls = CachingLM(fast, str(tmp_path / "cache.db")), []

    def killed(reply):
        calls.append(reply)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return False

    requests = requests_for(["One"], max_gen_toks=2) + requests_for(["Two"], killed)
    with pytest.raises(KeyboardInterrupt):
        cached.generate_until(requests)
    assert len(cached.dbdict) == 1
    assert cached.generate_until(requests) == stock.generate_until(requests)


def test_draft_follows_the_longest_and_then_the_latest_match():
    assert draft(as_characters([0, 1, 2, 3, 7, 9, 1, 2, 3, 8, 0, 1, 2, 3]), limit=2) == [7, 9]
    assert draft(as_characters([1, 2, 0xD800, 7, 1, 2, 0xD800, 8, 1, 2, 0xD800]), limit=1) == [8]
    assert draft(as_characters([2, 3, 7, 1, 2, 3]), limit=5) == []


@pytest.mark.parametrize(("task", "batches"), [("quac_all_turns", 2), ("quac", 1)])
def test_the_trial_reads_no_text_a_second_time(tokenizer, task, batches):
    model = tiny("llama", max_position_embeddings=1024)
    fast, calls = FastHFLM(model, tokenizer=tokenizer), []
    fast.generate_until = lambda requests: (
        calls.append({request.doc["dialogue_id"] for request in requests})
        or FastHFLM.generate_until(fast, requests)
    )
    evaluate(task, fast, LAX, gen_kwargs="max_gen_toks=1")
    assert len(calls) == batches and sum(map(len, calls)) == len(set().union(*calls))


@pytest.mark.parametrize("backend", [HFLM, FastHFLM])
@pytest.mark.parametrize(("added_token", "is_probed"), [("<pad>", False), ("</think>", True)])
def test_a_local_reply_gets_room_to_finish_only_if_the_model_has_a_tag_for_reasoning(
    tokenizer, backend, added_token, is_probed
):
    tokenizer = deepcopy(tokenizer)
    tokenizer.add_tokens([added_token])
    lm, asked = backend(tiny("llama", max_position_embeddings=1024), tokenizer=tokenizer), []
    lm.generate_until = lambda requests: (
        asked.extend(requests) or backend.generate_until(lm, requests)
    )
    evaluate("quac_all_turns", lm, gen_kwargs="max_gen_toks=2")
    assert len(asked) == 19 + is_probed
    tried = [request.doc["id"] for request in asked[:3]]
    assert tried == ["sample-short_q#0", "sample-short_q#1", "sample-moth_q#0"]
