"""Rows to train on, and runs from inside a training loop."""

import random

import numpy
import pytest
import torch
from datasets import load_dataset
from transformers import AutoTokenizer

import seekqa
from support.models import tiny
from support.running import DISTILGPT2, Scripted, evaluate, prompts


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
