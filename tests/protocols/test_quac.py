import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from seekqa.protocols import quac
from seekqa.protocols import quac_helm as helm
from support.records import load

VALIDATION, TRAIN = (load("quac", split, "sample")[0] for split in ("validation", "train"))


@given(st.text(), st.integers(3, 40), st.integers())
def test_the_stop_leaves_two_pairs_and_a_question(dialogue_id, turns, seed):
    assert 2 <= quac.stopping_point(dialogue_id, turns, seed) < turns


def test_the_stop_is_uniform_and_independent_between_seeds():
    draws = Counter(
        (quac.stopping_point(f"C_{i}", 7, 0), quac.stopping_point(f"C_{i}", 7, 1))
        for i in range(5000)
    )
    assert len(draws) == 25
    assert chisquare(list(draws.values())).pvalue > 0.01


def test_the_stop_is_the_documented_hash():
    # `printf 0:abc | sha256sum` gives the digest.
    digest = 0xAF933B62650D045F4DF869152E91BAEED9BDA67FE73E026167FF1AD5B66BBF6F
    assert quac.stopping_point("abc", 1002, 0) == 2 + digest % 1000


@given(st.permutations(VALIDATION), st.integers(1, 5), st.integers(0, 9))
def test_a_doc_does_not_depend_on_the_other_dialogues(shuffled, keep, seed):
    everything = quac.one_turn_each([row | {"stop_seed": seed} for row in VALIDATION])
    for doc in quac.one_turn_each([row | {"stop_seed": seed} for row in shuffled[:keep]]):
        assert doc in everything
        assert len(doc["history"]) == doc["turn"]


def test_a_short_dialogue_is_skipped_with_a_count(logged):
    assert len(quac.one_turn_each([row | {"stop_seed": 0} for row in VALIDATION])) == 4
    [warning] = logged.having("Skipped 1 of 5 dialogues")
    assert "sample-short" in warning
    assert len(quac.every_turn(VALIDATION)) == 19


def test_history_shows_the_original_answer():
    doc = quac.every_turn(VALIDATION)[1]
    assert doc["history"] == [{"question": "When did work begin?", "answer": "in 1871."}]
    assert doc["context"].endswith("burned paraffin.")


def test_helm_omits_the_last_turn_and_pads_cannotanswer():
    [doc] = helm.helm_turns([VALIDATION[0] | {"stop": 2}])
    assert [pair["question"] for pair in doc["history"]] == ["When did work begin?"]
    assert doc["question"] == "How much did it cost?"
    assert doc["answers"] == [
        "CANNOTANSWER",
        "Not enough information",
        "Cannot answer",
        "Do not know",
    ]


def test_helm_orders_every_shot_and_leaves_the_global_stream_alone():
    state = random.getstate()
    train, _ = helm.draw_stops(TRAIN, VALIDATION)
    order = helm.helm_shot_order(train)
    assert random.getstate() == state
    assert sorted(doc["dialogue_id"] for doc in order) == sorted(row["id"] for row in TRAIN)
    assert order[0]["answers"][0] == order[-1]["answers"][0] == "CANNOTANSWER"
