import re

import pytest

import seekqa
from seekqa import SeekqaError
from support.records import TRAIN, VAL, data_folder, sample
from support.running import DISTILGPT2, Scripted, evaluate, manager, prompts, signature

TRAIN_TITLES = {entry["title"] for entry in sample(TRAIN)["data"]}


def titles(prompt):
    return re.findall(r"Title: (.*)", prompt)


@pytest.mark.parametrize("task", ["quac", "quac_all_turns", "quac_helm"])
def test_plain_shots_come_from_train_and_are_shared(task):
    bare = prompts(evaluate(task, num_fewshot=0), task)
    shown = prompts(evaluate(task, num_fewshot=2), task)
    [prefix] = {prompt.removesuffix(bare[key]) for key, prompt in shown.items()}
    assert len(set(titles(prefix)) & TRAIN_TITLES) == 2
    assert re.search(r"\nAnswer: \S[^\n]*\n\n$", prefix)


def test_chat_shots_put_answers_in_the_assistants_role():
    results = evaluate("quac", num_fewshot=2, apply_chat_template=True)
    answers = {
        turn["answers"][0]["text"]
        for entry in sample(TRAIN)["data"]
        for turn in entry["paragraphs"][0]["qas"]
    }
    for prompt in prompts(results, "quac").values():
        assert re.findall(r"\[(\w+)\]", prompt) == ["user", "assistant"] * 3
        assert set(re.findall(r"Answer:\[assistant\](.+?)\[user\]", prompt)) <= answers
    assert "|chat:multiturn|" in signature(results, "quac")


def test_shots_follow_the_seed_and_not_the_choice_of_docs():
    everything = prompts(evaluate("quac", num_fewshot=2), "quac")
    [(key, prompt)] = prompts(
        evaluate("quac", num_fewshot=2, samples={"quac": [2]}), "quac"
    ).items()
    assert prompt == everything[key]
    assert prompts(evaluate("quac", num_fewshot=2, fewshot_random_seed=7), "quac")[key] != prompt


@pytest.mark.parametrize("task", ["quac", "quac_all_turns", "quac_helm"])
def test_no_doc_is_its_own_shot_even_if_train_holds_it_under_another_id(tmp_path, task):
    train = sample(VAL)
    train["data"][0]["paragraphs"][0]["id"] = "renamed"
    results = evaluate(
        task, settings={"data": data_folder(tmp_path / "d", {TRAIN: train})}, num_fewshot=4
    )
    for prompt in prompts(results, task).values():
        *shots, own = titles(prompt)
        assert len(shots) >= 3 and own not in shots


def test_qasper_tasks_stay_zero_shot_and_say_so(logged):
    results = evaluate("qaspercut,quac", num_fewshot=3)
    assert results["n-shot"] == {"qaspercut": 0, "quac": 3}
    assert prompts(results, "qaspercut") == prompts(evaluate("qaspercut"), "qaspercut")
    assert logged.having("qaspercut is zero-shot")


def test_a_task_asked_directly_for_a_prompt_gives_its_shots():
    task = manager().load(["quac_helm"])["tasks"]["quac_helm"]
    doc = task.eval_docs[0]
    assert task.fewshot_context(doc, 5) == prompts(evaluate("quac_helm"), "quac_helm")[doc["id"]]


def test_more_shots_than_train_has(logged):
    with pytest.raises(SeekqaError, match="train has 6"):
        evaluate("quac", num_fewshot=7)
    assert evaluate("quac_helm", num_fewshot=7)["n-shot"]["quac_helm"] == 6
    assert logged.having("as HELM does")


def test_dropped_examples_mark_the_score_wherever_it_stands():
    results = evaluate("quac_helm", settings={"pretrained": DISTILGPT2, "window": 400})
    assert "[4 of 4 prompts lost few-shot examples]" in results["results"]["quac_helm"]["alias"]
    assert seekqa.table(results).cautions[0] == "100% of prompts lost few-shot examples"
    assert set(seekqa.questions(results).states.sum()) == {"shots_dropped"}
    results["configs"]["quac_helm"]["metadata"]["findings"] = []  # as earlier releases saved it
    shown = results["results"]["quac_helm"]["shots_shown,none"]
    assert seekqa.table(results).cautions[0].startswith(f"only {shown:.1f} of 5 few-shot")
    assert seekqa.table(evaluate("quac_helm")).cautions[0] == ""


@pytest.mark.parametrize("task", ["quac", "quac_own_history"])
def test_a_run_in_which_no_example_fits_stops(task):
    model, settings = Scripted(), {"pretrained": DISTILGPT2, "window": 250}
    with pytest.raises(SeekqaError, match=r"None of the 2 .*window of 250.*--num_fewshot 0"):
        evaluate(task, model, settings, num_fewshot=2, limit=3)
    assert not model.requests
