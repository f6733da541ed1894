"""The rules of hf-fast's parts, which a comparison of ordinary replies with hf's does not reach."""

import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from transformers import AutoTokenizer

from seekqa.fast.attention import attending_in_lanes
from seekqa.fast.costs import CPU
from seekqa.fast.decoder import Decoder
from seekqa.fast.endings import EndRule
from seekqa.fast.lanes import Lane, Row, fill_lanes
from seekqa.fast.model import FastHFLM
from seekqa.fast.padding_probe import PaddingProbe
from seekqa.fast.stack import Stack, visibility
from seekqa.fast.support import examine
from support.models import tiny
from support.running import DISTILGPT2


class Conversation:
    """Any object that can be referred to weakly stands for a conversation."""


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(DISTILGPT2)


def row_of(prompt, limit=2, **options):
    return Row(list(prompt), limit, is_finished=lambda reply: False, **options)


def test_the_lane_in_the_packages_docstring():
    lane = Lane(row_of(b"ABC"))
    lane.add(row_of(b"ABDE"), shared=2)
    assert bytes(lane.tokens) == b"ABCDE"
    labels = Stack([lane]).labels[:, 0]
    first_row, last_row, position = labels[:, : lane.size].tolist()
    assert first_row == [0, 0, 0, 1, 1, 0, 1, 0, 1]
    assert last_row == [1, 1, 0, 1, 1, 0, 1, 0, 1]
    assert position == [0, 1, 2, 2, 3, 3, 4, 4, 5]

    for window, slots in ((None, [0, 1, 3, 4, 6]), (2, [4, 6])):
        [is_visible] = visibility(labels, torch.tensor([1]), torch.tensor([4]), window)
        assert is_visible.nonzero().flatten().tolist() == slots


def test_only_rows_that_share_much_share_a_lane():
    passage = list(range(100))
    rows = [row_of([*passage, 1]), row_of([*passage, 2]), row_of(range(200, 300))]
    lanes = fill_lanes(rows, 10_000, CPU, starts_lane=lambda row: False)
    assert [lane.rows for lane in lanes] == [rows[:2], rows[2:]]


def test_waiting_conversations_take_at_most_half_of_the_room():
    model = tiny("llama")
    decoder = Decoder(model)
    rows = [row_of([token] * 40, conversation=Conversation(), goes_on=True) for token in (5, 6, 7)]
    with torch.no_grad(), attending_in_lanes(model):
        decoder.decode([Lane(row) for row in rows], None, room=200, finish=lambda row: None)
    assert [decoder.prefixes.has_earlier_turn(row) for row in rows] == [True, True, False]


def test_a_reply_with_special_tokens_is_never_taken_for_settled(tokenizer):
    lm = HFLM(tiny("llama"), tokenizer=tokenizer)
    rule = EndRule(lm.tok_decode, end_tokens=[], stops=[], is_settled=lambda text: True)
    reply = tokenizer.encode("Yes\n")
    assert rule.is_finished(reply)
    assert not rule.is_finished([tokenizer.bos_token_id, *reply])


def test_a_processor_that_counts_from_the_prompts_end_is_not_shared(tokenizer):
    model = tiny("llama")
    options = {"until": [], "max_gen_toks": 6}
    long_prompt = "The red fox ran to the old mill and then ran home"
    plain = Instance("generate_until", {}, (long_prompt, options), 0)
    [unsuppressed] = HFLM(model, tokenizer=tokenizer).generate_until([plain])

    # This forbids a token only as a reply's first, which it knows by the prompt's length.
    context = torch.tensor([tokenizer.encode(long_prompt)])
    first_token = int(model(context).logits[0, -1].argmax())
    options = options | {"begin_suppress_tokens": [first_token]}
    requests = [Instance("generate_until", {}, (text, options), 0) for text in ("A", long_prompt)]
    expected = HFLM(model, tokenizer=tokenizer).generate_until(requests)
    assert expected[1] != unsuppressed
    assert FastHFLM(model, tokenizer=tokenizer).generate_until(requests) == expected


def test_padding_is_probed_again_for_a_longer_batch(tokenizer):
    def change_beyond_40_tokens(module, inputs, output):
        return -output if inputs[0].shape[1] > 40 else output

    model = tiny("bloom")
    model.get_input_embeddings().register_forward_hook(change_beyond_40_tokens)
    lm = HFLM(model, tokenizer=tokenizer)
    probe = PaddingProbe(known_obstacle=None)
    probe.check(lm, [7, 8], list(range(10, 20)), reply_tokens=4)
    assert probe.obstacle is None
    probe.check(lm, [7, 8], list(range(10, 60)), reply_tokens=4)
    assert probe.obstacle == "results that change with padding"


def test_a_model_that_mixes_tokens_outside_attention_gets_no_lanes():
    def add_previous_token(module, inputs, output):
        return output + output.roll(1, dims=1)

    model = tiny("llama")
    model.get_input_embeddings().register_forward_hook(add_previous_token)
    support = examine(model, is_causal=True)
    assert support.sharing_obstacle == "other results when rows are packed together"
