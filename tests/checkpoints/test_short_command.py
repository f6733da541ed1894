"""`seekqa run MODEL`."""

import shlex
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import seekqa
from seekqa import SeekqaError, first_line
from seekqa.cli import main
from seekqa.harness.local_flags import local_flags
from seekqa.harness.short_command import Flags, checkpoints_in
from support import checkpoints
from support.checkpoints import SOUND, llama, new_tokenizer, plain_reply, save, train
from support.running import (
    DISTILGPT2,
    FLAN_T5,
    SMOLLM2,
    evaluate,
    read_lines,
    samples_file,
    saved_results,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # peft's advice on tiny models
BRIEF = ["--tasks", "quac", "--limit", "2", "--gen_kwargs", "max_gen_toks=8"]
BRIEF += ["--metadata", "data=sample"]
CHATML = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>\n{% endfor %}"


def run(*words, status=0):
    assert main(["run", *map(str, words)]) == status


def chosen(checkpoint, *words):
    return local_flags(str(checkpoint), Flags.parsed(words))


@pytest.mark.parametrize(
    ("name", "auto_class", "is_chat"),
    [
        (FLAN_T5, AutoModelForSeq2SeqLM, False),
        (DISTILGPT2, AutoModelForCausalLM, False),
        (SMOLLM2, AutoModelForCausalLM, True),
    ],
)
def test_a_real_model_gives_plain_generates_answers(tmp_path, name, auto_class, is_chat):
    run(name, *BRIEF, "--output_path", tmp_path)
    model = auto_class.from_pretrained(name, dtype=torch.float32)
    for row in read_lines(samples_file(tmp_path, "quac")):
        prompt = row["arguments"]["gen_args_0"]["arg_0"]
        expected = plain_reply(model, AutoTokenizer.from_pretrained(name), prompt, 8)
        assert first_line(row["resps"][0][0]) == first_line(expected) != ""
        assert prompt.startswith("<|im_start|>") == is_chat


@pytest.mark.parametrize("folder", ["plain", "lr=1e-4, it's 2"])
def test_the_printed_command_gives_the_same_run(tmp_path, capsys, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    checkpoint = SOUND["LoRA with its own template"](tmp_path / folder)
    capsys.readouterr()
    run(checkpoint, *BRIEF, "--output_path", "short")
    seekqa_run, *words = shlex.split(
        capsys.readouterr().out.splitlines()[0].replace("short", "long")
    )
    assert main(words) == 0 and seekqa_run == "seekqa"
    short, long = (saved_results(tmp_path / name) for name in ("short", "long"))
    assert short["configs"]["quac"]["metadata"] == long["configs"]["quac"]["metadata"]
    assert short["results"] == long["results"] and short["config"]["model"] == "hf-fast"


def test_a_users_flag_overrides_a_choice(tmp_path):
    checkpoint = SOUND["a chat model"](tmp_path)
    assert chosen(checkpoint).command() == (
        f"seekqa run --model hf-fast --model_args pretrained={checkpoint},dtype=float32 "
        "--device cpu --apply_chat_template"
    )
    words = ["--model", "hf", "-a", "dtype=bfloat16,token=hf_SECRET0", "--device", "mps"]
    assert chosen(checkpoint, *words, "--apply_chat_template", "false", "-L", "3").command() == (
        f"seekqa run --model hf --model_args pretrained={checkpoint},dtype=bfloat16,"
        "token=[hidden] --device mps -L 3"
    )


@pytest.mark.parametrize(
    ("saved", "has_bfloat16", "dtype"),
    [("bfloat16", True, "auto"), ("bfloat16", False, "float32"), ("float16", False, "auto")],
)
def test_a_gpu_gets_the_saved_dtype_if_it_has_it(tmp_path, monkeypatch, saved, has_bfloat16, dtype):
    save(tmp_path, llama().to(getattr(torch, saved)))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    flags = chosen(tmp_path)
    assert (flags.device, flags.model_args["dtype"]) == ("cuda", dtype)


@pytest.mark.parametrize(
    ("name", "stops_at_turn", "is_chat"),
    [("Tiny", False, False), ("Tiny", True, True), ("Tiny-Instruct", False, True)],
)
def test_a_base_model_that_comes_with_a_template(tmp_path, capsys, name, stops_at_turn, is_chat):
    model, tokenizer = llama(), new_tokenizer(CHATML, ["<|im_start|>", "<|im_end|>"])
    if stops_at_turn:
        model.generation_config.eos_token_id = tokenizer.encode("<|im_end|>")
    assert chosen(save(tmp_path / name, model, tokenizer)).apply_chat_template == is_chat
    assert ("taken for a base model" in capsys.readouterr().err) != is_chat


def test_a_folder_of_checkpoints_is_a_curve(tmp_path, capsys):
    train(tmp_path / "sft", llama(), tokenizer=None, steps=3)
    (tmp_path / "sft" / "checkpoint-3").rename(tmp_path / "sft" / "checkpoint-10")
    new_tokenizer().save_pretrained(tmp_path / "sft")  # only once, above the checkpoints
    run(tmp_path / "sft", *BRIEF, "--output_path", tmp_path / "out")
    table = seekqa.table(tmp_path / "out", by="step")
    assert (list(table.by), set(table.model)) == (["1", "2", "10"], {"sft"})

    save(tmp_path / "sft", llama())
    assert checkpoints_in(str(tmp_path / "sft")) == [str(tmp_path / "sft")]
    assert "sft/checkpoint-*" in capsys.readouterr().err


def last_line(capsys):
    said = capsys.readouterr().err
    assert "Traceback" not in said
    return said.splitlines()[-1]


@pytest.mark.parametrize("backend", ["hf", "hf-fast"])
def test_an_adapter_may_be_given_as_pretrained(tmp_path, backend):
    checkpoint = SOUND["LoRA"](tmp_path)
    long = ["--model", backend, "--model_args", f"pretrained={checkpoint}", "--device", "cpu"]
    run(*long, *BRIEF, "--output_path", tmp_path / "long")
    run(checkpoint, *BRIEF, "--output_path", tmp_path / "short")
    answers = seekqa.questions(tmp_path / "long", tmp_path / "short").groupby("run").answer
    assert answers.agg(tuple).nunique() == 1


def truncated(folder):
    weights = save(folder, llama()) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:999])
    return folder


def moved_base(folder):
    checkpoint = SOUND["LoRA"](folder)
    (folder / "base").rename(folder / "elsewhere")
    return checkpoint


@pytest.mark.parametrize(
    ("make", "more", "words"),
    [
        (lambda at: checkpoints.without_tokenizer(at, llama()), [], "tokenizer=NAME"),
        (lambda at: save(at, llama()), ["--apply_chat_template"], "Leave out --apply_chat"),
        (lambda at: save(at, llama()) / "config.json", [], "is a file"),
        (lambda at: at / "nowhere", [], "Check its name"),
        (truncated, [], "files are whole"),
        (moved_base, [], "pretrained=NAME"),
    ],
)
def test_what_cannot_be_loaded_is_said_in_one_line(tmp_path, capsys, make, more, words):
    run(make(tmp_path / "saved"), *BRIEF, *more, "--output_path", tmp_path, status=1)
    assert words in last_line(capsys)


def test_a_model_class_without_templates():
    with pytest.raises(SeekqaError, match="GGUFLM cannot apply a chat template"):
        args = {"base_url": "http://127.0.0.1:1"}
        evaluate("quac", "gguf", model_args=args, apply_chat_template=True)


def test_a_missing_extra_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "seekqa.harness.local_flags")
    run(DISTILGPT2, *BRIEF, "--output_path", tmp_path, status=1)
    assert last_line(capsys).endswith("pip install 'lm-eval[hf]'")
