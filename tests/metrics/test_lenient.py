import pytest

import seekqa
from seekqa.metrics.lenient import is_settled, lenient_answer
from support.records import REPLY_STYLES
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
]


@pytest.mark.parametrize("style", REPLY_STYLES["answers"] + OTHER_STYLES)
def test_manners_are_dropped(style):
    for answer in ("a two-layer LSTM", "No", NO):
        assert lenient_answer(style.format(answer), NO) == answer


@pytest.mark.parametrize("reply", REPLY_STYLES["abstentions"] + OTHER_ABSTENTIONS)
def test_abstentions(reply):
    assert lenient_answer(reply, "Unanswerable") == "Unanswerable"


@pytest.mark.parametrize("answer", REPLY_STYLES["not_abstentions"] + PLAIN)
def test_a_plain_answer_stays(answer):
    assert lenient_answer(answer, NO) == answer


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
    ],
)
def test_a_run_and_score_say_what_the_format_costs(tmp_path, logged, task, headline, advice):
    plain = scores(evaluate(task), task)
    assert not logged.having("_lenient is")
    save_run(tmp_path, task, Scripted(lambda doc: f"Of course!\n\n{gold(doc)}"))
    figures = scores(saved_results(tmp_path), task)
    assert figures[headline] < 0.1 < plain[headline] == figures[f"{headline}_lenient"]
    [warning] = logged.having(f"{headline}_lenient is")
    assert "One reads 'Of course!\\n\\n " in warning and advice in warning
    result = seekqa.score(samples_file(tmp_path, task), task, "sample")
    assert [f"{task}: {each}" for each in result["warnings"]] == [warning]
