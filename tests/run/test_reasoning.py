from collections import defaultdict

import pytest
from lm_eval.models.huggingface import HFLM
from transformers import AutoTokenizer

import seekqa
from seekqa import SeekqaError
from seekqa.harness.command import run
from seekqa.harness.fast import FastHFLM
from seekqa.saved.reading import read_runs
from support.models import tiny
from support.records import REPLY_STYLES
from support.running import (
    DISTILGPT2,
    LAX,
    SMOLLM2,
    Scripted,
    evaluate,
    fields,
    gold,
    load_task,
    saved_replies,
    scores,
)
from support.servers import recording_api


def test_a_closed_thought_is_not_the_answer(logged):
    model = Scripted(lambda doc: f"<think>\nQuestion: hm\n</think>\n\n{gold(doc)}")
    results = evaluate("qaspercut,quac", model)
    assert scores(results, "qaspercut")["f1"] == scores(results, "quac")["f1"] == 1
    assert scores(results, "qaspercut")["opencompass_acc"] == 1
    signed = fields(results, "quac")  # to skip such a block is part of the protocol
    assert (signed["think_end_token"], signed["corrected"]) == ("none", "reasoning")


ENDS = ["[/THINK]", "assistantfinal", "<|channel|>final<|message|>", "<channel|>"]
STYLES = dict(zip(REPLY_STYLES["reasoning"], ENDS, strict=True)) | {
    "<scratch>\nLine two has it.\n</scratch>\n{}": "</scratch>",
    "<|START_THINKING|>Line two has it.\n<|END_THINKING|>{}": "<|END_THINKING|>",
    "<unused94>plan\nLine two has it.<unused95>{}": "<unused95>",
    "The template opened this.\n[/THINK]{}": "[/THINK]",
}


@pytest.mark.parametrize("style", STYLES)
def test_finished_reasoning_is_set_apart_and_signed_as_its_token_would_be(style):
    model = Scripted(lambda doc: style.format(gold(doc)))
    found, given = (
        evaluate("quac", model, own) for own in ({}, {"think_end_token": STYLES[style]})
    )
    assert scores(found, "quac")["f1"] == scores(given, "quac")["f1"] == 1
    assert seekqa.diff(found, given).comparisons[0].same_protocol


@pytest.mark.parametrize("style", REPLY_STYLES["reasoning"])
def test_saved_replies_lose_their_reasoning_too(style):
    rows = [
        {"id": doc["id"], "reply": style.format(gold(doc))} for doc in load_task("quac").eval_docs
    ]
    assert seekqa.score(rows, "quac", "sample")["scores"]["f1"] == 1


@pytest.mark.parametrize("style", ["<think>Let me see", *REPLY_STYLES["reasoning"]])
def test_reasoning_that_is_cut_off_stops_the_run_or_marks_it(logged, style):
    model = Scripted(lambda doc: style[:32])
    with pytest.raises(SeekqaError, match=r"end inside their reasoning.*max_gen_toks=4096"):
        evaluate("quac", model)
    assert len(model.requests) == 3
    alias = evaluate("quac", model, LAX)["results"]["quac"]["alias"]
    assert "[4 of 4 replies were cut off in their reasoning]" in alias


@pytest.mark.parametrize(
    "style",
    ["<answer>{}</answer> Done.", "<b>{}</b>", "[1] {} [2] more", "{}\n<reason>So.</reason> Done."],
)
def test_a_tag_around_the_answer_is_not_reasoning(logged, style):
    results = evaluate("quac", Scripted(lambda doc: style.format(gold(doc))))
    assert fields(results, "quac")["corrected"] == "none"


@pytest.mark.parametrize("backend", ["local-chat-completions", "local-completions"])
@pytest.mark.parametrize("concurrent", [1, 2])
def test_replies_that_lack_the_token_are_counted_also_from_the_cache(
    tmp_path, logged, backend, concurrent
):
    replies = ["Let me see", "Hm.</think>granite", "Hm", "Hm.</think>1871"]
    given = defaultdict(replies.pop)
    with recording_api(lambda body: given[str(body.get("messages") or body["prompt"])]) as server:
        args = {"model": SMOLLM2, "base_url": server.url, "think_end_token": "</think>"}
        flags = {"model_args": args | {"num_concurrent": concurrent}, "apply_chat_template": True}
        for _ in range(2):
            results = evaluate("quac", backend, LAX, use_cache=str(tmp_path / "cache"), **flags)
            assert scores(results, "quac")["reasoning_cut_off"] == 0.5
    warnings = logged.having("2 of 4 replies were cut off")
    assert len(warnings) == 2
    assert [(finding.kind, finding.share) for finding in read_runs(results)["quac"].findings] == [
        ("cut_off", 0.5)
    ]
    assert b"Fresh" not in (tmp_path / "cache_rank0.db").read_bytes()


@pytest.mark.parametrize("backend", [HFLM, FastHFLM])
@pytest.mark.parametrize("by_id", [False, True])
def test_a_local_backend_that_drops_the_reasoning_itself(backend, by_id):
    model, tokenizer = (
        tiny("llama", max_position_embeddings=512),
        AutoTokenizer.from_pretrained(DISTILGPT2),
    )

    def run(**args):
        return evaluate(
            "quac", backend(model, tokenizer=tokenizer, **args), LAX, gen_kwargs="max_gen_toks=4"
        )

    replies = [row["resps"][0][0] for row in run()["samples"]["quac"]]
    token = tokenizer.encode(replies[0])[1]
    word = tokenizer.decode(token)
    rows = run(think_end_token=token if by_id else word)["samples"]["quac"]
    assert [row["reasoning_cut_off"] for row in rows] == [word not in reply for reply in replies]
    assert {row["reasoning_cut_off"] for row in rows} == {0, 1}


def test_a_template_that_opens_a_thought(logged):
    model = Scripted()
    model.apply_chat_template = lambda messages, **_: messages[-1]["content"] + "<think>\n"
    with pytest.raises(SeekqaError, match="end inside their reasoning"):
        evaluate("quac", model, apply_chat_template=True)
    model.reply = lambda doc: f"Okay, the user\nasks.</think>\n{gold(doc)}"
    results = evaluate("quac", model, apply_chat_template=True)
    assert (
        scores(results, "quac")["f1"] == 1 and fields(results, "quac")["think_end_token"] != "none"
    )


def think_then_answer(request):
    """A server's rules for stops and length, with a word for a token."""
    text = "<think>\n" + "hm " * 500 + "\nQuestion: what?</think>\n\nCANNOTANSWER"
    for stop in request["stop"]:
        text = text.partition(stop)[0]
    return " ".join(text.split(" ")[: request["max_tokens"]])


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
        with pytest.raises(SeekqaError) as error:
            run([*common, "--output_path", str(tmp_path / "cramped")])
        roomy = ["--gen_kwargs", str(error.value).split("'")[1]]
        run([*common, *roomy, "--output_path", str(tmp_path / "roomy")])
    for task in ("quac", "quac_helm"):
        assert saved_replies(tmp_path / "roomy", task) == ["CANNOTANSWER"] * 4
