import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seekqa
from seekqa.metrics.answer import first_line
from seekqa.metrics.lenient import is_settled, lenient_answer
from seekqa.protocols.qasper_evidence import (
    lenient_numbers,
    numbers_are_settled,
    score_qasper_evidence,
)
from support.records import REPLY_STYLES, styled
from support.running import Scripted, evaluate, gold, samples_file, save_run, saved_results, scores

NO = "CANNOTANSWER"
OTHER_STYLES = [
    "Certainly! Here's the answer:\n\n> {}",
    "### Answer\n{}",
    "A: {}",
    "Great question. The text states that {}",
    "In the provided context, *{}*",
    "Final answer: `{}`",
    "I\u2019d be happy to help!\n\nThe answer to your question is \u201c{}\u201d.",
    "<think>No.\nYes.</think>\n* {}\n\nHope this helps!",
    'Here is the result:\n```json\n{\n  "reason": "see above",\n  "Answer": "{}"\n}\n```',
    "So the final answer is $\\boxed{\\text{{}}}$.",
    "$$\n\\boxed{{}}\n$$",
    "The text has it. <answer>{}</answer> That is all.",
    '{"answer": ["{}"], "page": 2}',
    '{"answer": "{}',
]
OTHER_ABSTENTIONS = [
    "I don't know.",
    "Not enough information",
    "Unfortunately, the context provides no details about his childhood.",
    "That is not stated in the paper.",
    "This cannot be determined from the given text.",
    "There is no mention of awards in the passage. It only covers the tour.",
    "I\u2019m unable to find that information.",
    "The question is unanswerable.",
    "No answer",
    "N/A",
    "CANNOTANSWER (the context does not say)",
    "I apologize, but the provided context does not contain any information about her parents.",
    "The passage doesn't explicitly mention who won. However, it does discuss the final.",
    "Based on the information provided, I cannot determine when they met.",
    "I couldn't find any information about a sequel.",
    "There is not enough information to answer this question.",
    "It is not possible to determine his age from the passage.",
    "It is not specified how many annotators there were.",
    "Their names are not mentioned in the given excerpt.",
    "The provided documents contain no information on the batch size.",
    "The authors do not specify which tokenizer was used.",
    "None of the passages address this.",
    "No information about the venue is given in the text.",
    "I don't have enough information to say.",
    "Unanswerable. The paper reports only accuracy.",
    "This question cannot be answered from the abstract alone.",
    '{"answer": null}',
]
PLAIN = [
    "No, the paper does not report it",
    "The text does not name him, but he was her brother",
    "The paper did not report the story",
    "not very clearly",
    "Unknown Pleasures",
    "1999. He left",
    "Sure Shot",
    "He said:",
    "Here Comes the Sun",
    "None",
    "No information leaks between folds",
    "In 1986, she left",
    "The documents do not contain images",
    "The model cannot answer questions about the context",
    "It is not known why he left the band",
    "Questions are either answerable or unanswerable",
    "The text is not lowercased before the information is extracted",
    "unigrams and universal tags, not stated features",
    "The paper does not give a figure, but it implies about 300",
    "{a, b} is the set",
]


@pytest.mark.parametrize("style", REPLY_STYLES["answers"] + OTHER_STYLES)
def test_manners_are_dropped(style):
    for answer in ("a two-layer LSTM", "No", NO):
        assert lenient_answer(styled(style, answer), NO) == answer


@pytest.mark.parametrize("reply", REPLY_STYLES["abstentions"] + OTHER_ABSTENTIONS)
def test_abstentions(reply):
    assert lenient_answer(reply, "Unanswerable") == "Unanswerable"


@pytest.mark.parametrize("answer", REPLY_STYLES["not_abstentions"] + PLAIN)
def test_a_plain_answer_stays(answer):
    assert lenient_answer(answer, NO) == answer


@pytest.mark.parametrize(
    "reply",
    [
        *REPLY_STYLES["passages_3_4_5"],
        "Sure! Passages 3, 4 and 5.",
        "Here are the 3 passages:\n1. [3]\n2. [4]\n3. [5]\n\nUnlike these, 9 is off the topic.",
        "Passage 3 names 2 corpora, and passages 4 through 5 their sizes.",
        "[3] - 2014 corpus\n[4][5]",
        '{"answer": [3, 4, 5]}',
        "3-5\nQuestion: What is 7?",
    ],
)
def test_passage_numbers(reply):
    doc = {"items": list("abcdefghi"), "evidence": [list("cde")]}
    assert score_qasper_evidence(doc, [reply])["evidence_f1_lenient"] == 1


def test_the_numbers_of_a_list_of_sentences_name_no_passages():
    assert lenient_numbers("1. The F1 is 0.81.\n2. It beats 3 baselines.", "None") == ""
    assert lenient_numbers("3. The corpus\n4. Its size", "None") == "3, 4"


PIECES = ["3", " to 5", "\n", "- ", "Sure!", "None", ":", "```", "{", '"answer": ', '"a"', "}", ",",
          "<answer>", "</answer>", "word ", "\\boxed{x}", "[4]"]  # fmt: skip


@settings(max_examples=400)
@given(*[st.lists(st.sampled_from(PIECES), max_size=10).map("".join)] * 2)
def test_no_text_after_a_settled_reply_changes_an_answer(start, rest):
    start += "\n"
    for settled, read in ((is_settled, lenient_answer), (numbers_are_settled, lenient_numbers)):
        if settled(start):
            assert read(start + rest, NO) == read(start, NO)
            assert first_line(start + rest) == first_line(start)


def test_a_list_is_joined_and_is_settled_only_by_what_follows_it():
    reply = "They use:\n1. **Welsh**\n\n2. Norwegian\n"
    assert not is_settled(reply) and is_settled(f"{reply}That is all.\n")
    assert lenient_answer(f"{reply}That is all.\n- No", NO) == "Welsh, Norwegian"


@pytest.mark.parametrize(
    ("task", "headline", "advice"),
    [
        ("qaspercut", "f1", "qaspercut_instructed"),
        ("quac_all_turns", "official_f1", "quac_instructed"),
        ("qasper_full", "answer_f1", "already instructs"),
        ("qasper_evidence", "evidence_f1", "already instructs"),
    ],
)
def test_a_run_and_score_say_what_the_format_costs(tmp_path, logged, task, headline, advice):
    plain = scores(evaluate(task), task)
    assert not logged.having("to their format")
    save_run(tmp_path, task, Scripted(lambda doc: f"Of course!\n\n{gold(doc)}"))
    figures = scores(saved_results(tmp_path), task)
    assert figures[headline] < 0.1 < plain[headline] == figures[f"{headline}_lenient"]
    [warning] = logged.having("to their format")
    assert "One reads 'Of course!\\n\\n " in warning and advice in warning
    result = seekqa.score(samples_file(tmp_path, task), task, "sample")
    assert [f"{task}: {words}" for words in result["warnings"]] == [warning]


@pytest.mark.parametrize("swap", [False, True])
def test_typographic_characters_count_as_plain_only_in_the_lenient_score(swap):
    texts = ["state-of-the-art Ann's", "state\u2011of\u2011the\u2011art\u202fAnn\u2019s"]
    reference, reply = texts[::-1] if swap else texts
    found = seekqa.quac.score_quac({"answers": [reference]}, [reply])
    assert (found["f1"], found["f1_lenient"]) == (0, 1)
