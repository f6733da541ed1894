"""Rows to train on, and runs from inside a training loop."""

import random
import re

import numpy
import pytest
import torch
from datasets import load_dataset
from transformers import AutoTokenizer
from trl import SFTConfig, SFTTrainer

import seekqa
from seekqa.cli import main
from support.models import tiny
from support.running import DISTILGPT2, SMOLLM2, Scripted, evaluate, prompts


@pytest.mark.parametrize("task", ["quac", "quac_all_turns"])
def test_a_training_row_is_a_shot(tmp_path, task):
    path = tmp_path / "rows.jsonl"
    seekqa.export(task, "sample", split="train", targets=True, output_path=path)
    rows = load_dataset("json", data_files=str(path), cache_dir=str(tmp_path))["train"]
    prompt, *_ = prompts(evaluate(task, num_fewshot=1), task).values()
    assert any(prompt.startswith(f"{row['prompt']}{row['completion']}\n\nTitle:") for row in rows)


@pytest.mark.parametrize("task", ["qasper_full", "qasper_evidence", "qaspercut"])
def test_a_model_that_learns_the_rows_scores_in_full(task):
    rows = seekqa.export(task, "sample", targets=True)
    learnt = {row["id"]: row["completion"] for row in rows}
    assert seekqa.table(evaluate(task, Scripted(lambda doc: learnt[doc["id"]]))).score[0] > 0.97
    assert all(len(row["passage_sections"]) == len(row["passages"]) for row in rows)
    assert all(
        f"[1] {row['items'][0]}" in row["prompt"] for row in rows if task == "qasper_evidence"
    )


def test_evaluations_change_no_loss_and_make_a_curve(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2)

    def losses(evaluates):
        model = tiny("llama", max_position_embeddings=512, attention_dropout=0.5).train()
        model.model.layers[0].eval()
        optimizer, found = torch.optim.SGD(model.parameters(), 0.1), []
        random.seed(5)
        numpy.random.seed(5)
        for step in range(3):
            if evaluates:
                options = {"data": "sample", "gen_kwargs": "max_gen_toks=2", "model_name": "m"}
                figures = seekqa.evaluate(
                    model, tokenizer, "quac", step=step, output_path=tmp_path, **options
                )
                assert 0 <= figures["quac"]["f1"] <= 1
            batch = torch.randint(99, (1, random.randint(5, 9))) + numpy.random.randint(99)
            (loss := model(batch, labels=batch).loss).backward()
            optimizer.step()
            found.append(loss.item())
        return found

    assert losses(True) == losses(False)
    table = seekqa.table(tmp_path, by="step")
    assert (list(table.by), set(table.model)) == (["0", "1", "2"], {"m"})


def test_any_model_of_lm_evals_can_be_evaluated(tmp_path):
    assert seekqa.evaluate(Scripted(), data="sample", output_path=tmp_path)["quac"]["f1"] == 1


def test_an_evaluation_outside_a_repository_is_quiet(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)
    model = tiny("llama", max_position_embeddings=512)
    tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2)
    seekqa.evaluate(model, tokenizer, "quac", data="sample", limit=1)
    assert "fatal" not in capfd.readouterr().err
    assert not [record for record in caplog.records if "huggingface" in record.name]


@pytest.mark.parametrize("task, window", [("qasper_full", 320), ("quac_all_turns", 260)])
@pytest.mark.parametrize("is_chat", [False, True])
def test_trl_trains_on_the_tokens_that_a_run_with_that_window_sends(
    tmp_path, task, window, is_chat
):
    path = tmp_path / "rows.jsonl"
    window += 30 * is_chat  # for the template
    form = {"targets": True, "apply_chat_template": is_chat, "output_path": path}
    rows = seekqa.export(task, "sample", tokenizer=SMOLLM2, window=window, **form)
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    model = tiny("llama", vocab_size=len(tokenizer), max_position_embeddings=2048)
    trainer = SFTTrainer(
        model,
        SFTConfig(str(tmp_path), max_length=window, bf16=False, shuffle_dataset=False),
        train_dataset=load_dataset("json", data_files=str(path), cache_dir=str(tmp_path))["train"],
        processing_class=tokenizer,
    )

    class Reader(Scripted):
        def apply_chat_template(self, messages, add_generation_prompt=True):
            return tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True
            )

    settings = {"tokenizer": SMOLLM2, "max_length": 2048, "window": window}
    run = evaluate(task, Reader(), settings, apply_chat_template=is_chat)
    assert run["results"][task]["trimmed,none"] > 0
    for row, trained in zip(rows, trainer.train_dataset, strict=True):
        sent = tokenizer.encode(prompts(run, task)[row["id"]])
        assert trained["input_ids"][: len(sent)] == sent
        assert row["answers"][0] in tokenizer.decode(trained["input_ids"][len(sent) :])


def test_the_export_counts_the_answers_that_the_window_hides(capsys):
    settings = {"tokenizer": DISTILGPT2, "window": 300}
    whole, fitted = (
        evaluate("qasper_full", settings=own | {"max_length": 9000})["samples"]["qasper_full"]
        for own in ({"tokenizer": DISTILGPT2}, settings)
    )
    lost = sum(
        (before["answer_visible"], after["answer_visible"]) == (1, 0)
        for before, after in zip(whole, fitted, strict=True)
    )
    seekqa.export("qasper_full", "sample", targets=True, **settings)
    assert 0 < lost <= int(re.search(r"In (\d+) of them", capsys.readouterr().err)[1]) <= lost + 2


def test_a_row_whose_own_target_is_trimmed_away_counts_though_another_reference_stays(capsys):
    options = {"targets": True, "tokenizer": DISTILGPT2, "window": 175, "history_turns": 0}
    rows = seekqa.export("quac_all_turns", "sample", **options)
    lost = 0
    for row in rows:
        shown = row["prompt"].partition("Context: ")[2].partition("\n\nQuestion:")[0]
        lost += row["answers"][0] in row["passage"] and row["answers"][0] not in shown
    assert lost and f"In {lost} of them the answer is no longer" in capsys.readouterr().err


def test_the_window_that_is_advised_for_long_completions_makes_them_fit(capsys):
    options = {"targets": True, "tokenizer": DISTILGPT2, "gen_kwargs": {"max_gen_toks": 2}}
    seekqa.export("qasper_full", "sample", window=200, **options)
    advised = int(re.search(r"--window (\d+)", capsys.readouterr().err)[1])
    tokenizer = AutoTokenizer.from_pretrained(DISTILGPT2)
    for row in seekqa.export("qasper_full", "sample", window=advised, **options):
        assert len(tokenizer.encode(row["prompt"] + row["completion"])) < 200


def test_a_batch_cannot_have_targets():
    with pytest.raises(seekqa.SeekqaError, match="only one of"):
        seekqa.export("quac", "sample", targets=True, openai_batch="m")


def test_a_window_needs_a_tokenizer(capsys):
    assert main(["export", "--task", "quac", "--data", "sample", "--window", "300"]) == 1
    assert "--tokenizer" in capsys.readouterr().err
