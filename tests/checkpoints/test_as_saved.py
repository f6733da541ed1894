"""Each way to run a checkpoint gives the replies of plain `generate`, or stops in one line."""

import peft
import pytest
import torch
from lm_eval.models.huggingface import HFLM

import seekqa
from seekqa import SeekqaError, first_line
from seekqa.cli import main
from seekqa.harness.fast import FastHFLM
from support import checkpoints
from support.checkpoints import BROKEN, SOUND, is_adapter, loaded_plainly, plain_reply
from support.running import LAX, evaluate, fields, read_lines, samples_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # peft's advice on tiny models
BRIEF = {"limit": 2, "gen_kwargs": "max_gen_toks=4"}
FLAGS = ["--tasks", "quac", "--limit", "2", "--gen_kwargs", "max_gen_toks=4"]
FLAGS += ["--metadata", "data=sample"]


def saved(folder):
    rows = read_lines(samples_file(folder, "quac"))
    return {row["arguments"]["gen_args_0"]["arg_0"]: row["resps"][0][0] for row in rows}


def by_short_command(checkpoint, out):
    assert main(["run", str(checkpoint), *FLAGS, "--output_path", str(out)]) == 0
    return saved(out)


def lm_evals_args(checkpoint):
    if not is_adapter(checkpoint):
        return {"pretrained": str(checkpoint), "dtype": "float32"}
    base = peft.PeftConfig.from_pretrained(checkpoint).base_model_name_or_path
    return {"pretrained": base, "peft": str(checkpoint), "dtype": "float32"}


def by_lm_eval(checkpoint, is_chat=False, settings=None, **more):
    flags = {"model_args": lm_evals_args(checkpoint) | more, "apply_chat_template": is_chat}
    return evaluate("quac", "hf", settings, device="cpu", **flags, **BRIEF)


def replies(results):
    return {row["arguments"][0][0]: row["resps"][0][0] for row in results["samples"]["quac"]}


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_checkpoint_gives_the_replies_of_plain_generate(tmp_path, kind):
    checkpoint = SOUND[kind](tmp_path / "saved")
    model, tokenizer = loaded_plainly(checkpoint)
    is_chat = bool(tokenizer.chat_template)
    found = [by_short_command(checkpoint, tmp_path / "short")]
    expected = {prompt: plain_reply(model, tokenizer, prompt, 4) for prompt in found[0]}
    assert all(prompt.endswith("<|reply|>") == is_chat for prompt in expected)

    options = {"data": "sample", "apply_chat_template": is_chat, **BRIEF}
    seekqa.evaluate(model, tokenizer, output_path=tmp_path / "live", **options)
    found.append(saved(tmp_path / "live"))
    # With added tokens, lm-eval fails before any task is loaded unless it is told the tokenizer.
    more = {"tokenizer": str(checkpoint)} if len(tokenizer) > 50257 else {}
    if kind != "LoRA with trained embeddings":  # on which it fails in any case
        found.append(replies(by_lm_eval(checkpoint, is_chat, **more)))
    if not is_adapter(checkpoint):
        lm = HFLM(**lm_evals_args(checkpoint), device="cpu")
        found.append(replies(evaluate("quac", lm, apply_chat_template=is_chat, **BRIEF)))
    for by_prompt in found:
        answers = {prompt: first_line(reply) for prompt, reply in by_prompt.items()}
        assert answers == {prompt: first_line(reply) for prompt, reply in expected.items()}
    assert any(expected.values())


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_checkpoint_stops_the_run_in_one_line(tmp_path, capsys, kind):
    make, words = BROKEN[kind]
    checkpoint = make(tmp_path / "saved")
    with pytest.raises(SeekqaError, match=words) as error:
        by_lm_eval(checkpoint)
    assert "\n" not in str(error.value)
    assert main(["run", str(checkpoint), *FLAGS, "--output_path", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == f"seekqa: error: {error.value}"
    if not is_adapter(checkpoint):
        with pytest.raises(SeekqaError, match=words):
            evaluate("quac", HFLM(str(checkpoint), device="cpu"), **BRIEF)


def test_missing_weights_can_be_scored_under_a_mark(tmp_path):
    checkpoint = BROKEN["no head"][0](tmp_path)
    assert fields(by_lm_eval(checkpoint, settings=LAX), "quac")["faults"].startswith("weights_")


@pytest.mark.parametrize(
    ("kind", "words"),
    [("LoRA on T5 with its own head", "output layer"), ("LoRA with its own template", "tokenizer")],
)
def test_an_object_that_lm_eval_has_loaded_wrongly_is_refused(tmp_path, kind, words):
    args = lm_evals_args(SOUND[kind](tmp_path)) | {"device": "cpu"}
    with pytest.raises(SeekqaError, match=f"HFLM has .*{words}.*FastHFLM"):
        evaluate("quac", HFLM(**args), **BRIEF)
    assert len(replies(evaluate("quac", FastHFLM(**args), **BRIEF))) == 2


def test_a_sound_model_is_not_loaded_twice(tmp_path, logged):
    by_lm_eval(SOUND["shards"](tmp_path))
    assert not logged.having("again") and not logged.having("cannot be checked")


def test_embeddings_that_were_padded_in_training_are_loaded_at_that_size(tmp_path):
    checkpoint = checkpoints.adapter_with_added_tokens(tmp_path, rows=50304)
    lm = FastHFLM(str(checkpoint), device="cpu")
    assert lm.model.get_input_embeddings().weight.shape[0] == 50304 > len(lm.tokenizer)


def test_a_compiled_live_model(tmp_path):
    model, tokenizer = checkpoints.llama(), checkpoints.new_tokenizer()
    for name, given in (("plain", model), ("compiled", torch.compile(model))):
        seekqa.evaluate(given, tokenizer, data="sample", output_path=tmp_path / name, **BRIEF)
    assert saved(tmp_path / "plain") == saved(tmp_path / "compiled")


def test_a_cache_does_not_serve_new_weights_in_a_subfolder(tmp_path):
    found = []
    for options in ({}, {"initializer_range": 0.2}):
        checkpoints.save(tmp_path / "model" / "best", checkpoints.llama(**options))
        args = {"pretrained": str(tmp_path / "model"), "subfolder": "best"}
        flags = {"model_args": args, "use_cache": str(tmp_path / "cache"), "device": "cpu"}
        found.append(replies(evaluate("quac", "hf", **flags, **BRIEF)))
    assert found[0] != found[1]


def test_a_cache_does_not_serve_a_model_whose_adapter_is_off(tmp_path):
    model = peft.get_peft_model(checkpoints.llama(), checkpoints.lora(lora_alpha=64))
    lm = FastHFLM(model, tokenizer=checkpoints.new_tokenizer())
    flags = BRIEF | {"use_cache": str(tmp_path / "cache")}
    with_adapter = replies(evaluate("quac", lm, **flags))
    with model.disable_adapter():
        cached, fresh = (replies(evaluate("quac", lm, **own)) for own in (flags, BRIEF))
    assert cached == fresh != with_adapter
