import lm_eval
import pytest

import seekqa
from seekqa.harness.launcher import run
from support.records import REPLY_STYLES
from support.running import Scripted, evaluate, gold, samples_file, save_run, saved_replies, scores
from support.servers import recording_api


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        ("<think>Let me see", "cut off by max_gen_toks=50"),
        ("\n", "--apply_chat_template"),
        ("Let me see</think>\nLSTM", "think_end_token"),
    ],
)
@pytest.mark.parametrize("affected", [2, 3])
def test_warns_when_over_a_fifth_of_the_answers_are_lost(logged, reply, warning, affected):
    replies = iter([reply] * affected + ["LSTM"] * (10 - affected))
    evaluate("qaspercut", Scripted(lambda doc: next(replies)))
    assert len(logged.having(warning)) == (affected == 3)


def test_a_closed_thought_is_not_the_answer(logged):
    model = Scripted(lambda doc: f"<think>\nQuestion: hm\n</think>\n\n{gold(doc)}")
    results = evaluate("qaspercut,quac", model)
    assert scores(results, "qaspercut")["f1"] == scores(results, "quac")["f1"] == 1
    assert not logged.having("empty")


@pytest.mark.parametrize(
    ("style", "token"),
    list(
        zip(
            REPLY_STYLES["reasoning"],
            ["[/THINK]", "assistantfinal", "<|channel|>final<|message|>"],
            strict=True,
        )
    ),
)
def test_other_forms_of_reasoning_get_the_token_that_fixes_them(tmp_path, logged, style, token):
    model = Scripted(lambda doc: style.format(gold(doc)))
    path = samples_file(save_run(tmp_path, "quac", model), "quac")
    [warning] = logged.having(f"think_end_token='{token}'")
    scored = seekqa.score(path, "quac", "sample")
    assert scored["scores"]["f1"] < 0.5 and warning.removeprefix("quac: ") in scored["warnings"]
    assert scores(evaluate("quac", model, {"think_end_token": token}), "quac")["f1"] == 1
    assert seekqa.score(path, "quac", "sample", think_end_token=token)["scores"]["f1"] == 1
    evaluate("quac", Scripted(lambda doc: style[:32]))  # cut off before its end
    assert len(logged.having(f"think_end_token='{token}'")) == 2


def test_a_template_that_opens_a_thought(logged):
    model = Scripted()
    model.apply_chat_template = lambda messages, **_: messages[-1]["content"] + "<think>\n"
    evaluate("quac", model, {"think_end_token": "</think>"}, apply_chat_template=True)
    assert not logged.having("opens a <think>")
    evaluate("quac", model, apply_chat_template=True)
    assert logged.having("opens a <think>")


def think_then_answer(request):
    """A server's rules for stops and length, with a word for a token."""
    text = "<think>\n" + "hm " * 500 + "\nQuestion: what?</think>\n\nCANNOTANSWER"
    for stop in request["stop"]:
        text = text.partition(stop)[0]
    return " ".join(text.split(" ")[: request["max_tokens"]])


@pytest.mark.skipif(lm_eval.__version__ == "0.4.12", reason="its chat API lacks think_end_token")
def test_the_documented_flags_give_a_reasoning_model_room(tmp_path, logged):
    with recording_api(think_then_answer) as server:
        args = f"model=/closed/model,base_url={server.url}/v1/chat/completions"
        common = ["--model", "local-chat-completions", "--apply_chat_template", "--log_samples"]
        common += [
            "--tasks",
            "quac,quac_helm",
            "--metadata",
            '{"data": "sample"}',
            "--model_args",
            args,
        ]
        run([*common, "--output_path", str(tmp_path / "cramped")])
        assert len(logged.having("4 of them an unclosed <think>")) == 2
        roomy = ["think_end_token=</think>", "--gen_kwargs", "max_gen_toks=2048,until=[]"]
        run([*common, *roomy, "--output_path", str(tmp_path / "roomy")])
    for task in ("quac", "quac_helm"):
        assert saved_replies(tmp_path / "roomy", task) == ["CANNOTANSWER"] * 4
