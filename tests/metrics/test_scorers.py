import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from seekqa.metrics.answer import first_line
from seekqa.metrics.formulas import (
    best_f1,
    human_f1,
    opencompass_acc,
    squad_tokens,
    system_f1,
    token_f1,
    triviaqa_tokens,
)
from seekqa.protocols.qaspercut import score_qasper
from seekqa.protocols.quac import score_quac
from seekqa.protocols.quac_helm import score_helm
from seekqa.protocols.scoring import packs_scorers, scoring_of

NO = "CANNOTANSWER"
PIECES = ["cat", "Dog", "the", " ", "\n", ".", "<think>", "</think>", "<th", "ink>", "a:", NO]
PIECES += ["- ", "1. ", ":", "Sure!", "**"]
replies = st.lists(st.sampled_from([*PIECES, "Question:"]), max_size=9).map("".join)
references = st.lists(replies, min_size=1, max_size=4)
words = st.lists(st.sampled_from("xyz"), max_size=6)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("\n \n first \r\nsecond", "first"),
        ("<think>a\nb</think>\n\nParis\nmore", "Paris"),
        ("<think>a</think>Paris<think>b</think>", "Paris"),
        ("<think>Paris\nParis", ""),
        ("Paris\n<think>hm", "Paris"),
        (" \n", ""),
    ],
)
def test_first_line(reply, answer):
    assert first_line(reply) == answer


@pytest.mark.parametrize("scorer", packs_scorers().values())
@given(replies, replies, references)
def test_nothing_after_a_settled_reply_changes_any_metric(scorer, start, rest, answers):
    start += "\n"
    assume(scoring_of(scorer).is_settled(start))
    doc = {"answers": answers, "dialogue_id": "d", "num_turns": 1}
    doc |= {"annotator_answers": answers, "answer_types": ["extractive"] * len(answers)}
    doc |= {"items": answers, "evidence": [answers]}
    assert scorer(doc, [start]) == scorer(doc, [start + rest])


def test_thousands_of_unclosed_thoughts():
    assert first_line("<think>x</think>Paris" + "<think>" * 100_000) == "Paris"


@given(words, words)
def test_f1_is_the_dice_coefficient(first, second):
    shared = sum(min(first.count(word), second.count(word)) for word in "xyz")
    assert token_f1(first, second) == pytest.approx(2 * shared / (len(first + second) or 1))
    assert token_f1(first, second) == token_f1(second, first)


@given(replies, references)
def test_leaving_a_reference_out_never_helps(reply, answers):
    answers = [answer for answer in answers if answer != NO] or ["cat"]
    assert 0 <= system_f1(reply, answers) <= best_f1(reply, answers, squad_tokens) + 1e-12


def test_the_two_normalisations():
    text = "The F-1 score, an expert\u2019s"
    assert triviaqa_tokens(text) == ["f", "1", "score", "expert", "s"]
    assert squad_tokens(text) == ["f1", "score", "expert\u2019s"]


def test_qasper_takes_the_best_span():
    scores = score_qasper({"answers": ["CNN", "a two-layer LSTM"]}, ["\nThe two layer GRU\nLSTM"])
    assert scores == {
        "f1": pytest.approx(2 / 3),
        "em": 0,
        "opencompass_acc": 0,
        "f1_lenient": scores["f1"],
    }


@pytest.mark.parametrize("scorer", [score_qasper, score_quac, score_helm])
def test_an_empty_answer_matches_nothing(scorer):
    scores = scorer({"answers": ["the"]}, [" "])
    assert {value for name, value in scores.items() if name != "opencompass_acc"} == {0}


@pytest.mark.parametrize(
    ("reply", "span", "expected"),
    [
        ("10", "0.95", 1),
        ("anything", "A.L.I.C.E.", 1),
        ("Well, BERT", "BERT", 0),
        ("Well, the answer is BERT", "the BERT", 1),
        ("\n\nRoBERTa\nother", "bert", 1),
        ("other\nBERT", "BERT", 0),
    ],
)
def test_opencompass_oddities(reply, span, expected):
    assert opencompass_acc(reply, [span]) == expected


def test_a_stop_string_left_in_the_reply_still_ends_it():
    assert score_quac({"answers": ["question why"]}, ["\nQuestion: why"])["f1"] == 0
    assert score_helm({"answers": ["cat"]}, ["\ncat"])["helm_f1"] == 0


def test_helm_counts_sets_of_tokens():
    scores = score_helm({"answers": ["cat dog"]}, [" Cat cat dog "])
    assert scores == {"helm_f1": 1, "helm_em": 0, "helm_quasi_em": 0}


def test_the_cannotanswer_rule():
    assert (system_f1(NO, [NO, "cat"]), system_f1("cat", [NO, "cat"])) == (1, 0)
    assert system_f1("cannotanswer", [NO]) == 0
    assert system_f1(NO, [NO, "cat", "dog"]) == 0
    assert system_f1("cat", [NO, "cat", "dog"]) == 0.5
    assert human_f1([NO, "cat", "cat", "dog"]) == pytest.approx(2 / 3)
    assert human_f1([NO, NO, "cat", "dog"]) == 1
